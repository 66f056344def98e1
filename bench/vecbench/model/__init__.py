"""Settings, cases, samples and the stored run. It holds data only.

`settings` is imported by its own name, since it needs pydantic, which a measured process must not load.
"""

from vecbench.model.cases import Case, Plan, Workload
from vecbench.model.env import ENV_FORMS, SYNTHETIC, EnvDefinition, EnvFacts, Match
from vecbench.model.grouping import grouped
from vecbench.model.machine import DISTURBING_STEAL_SHARE, Budget, Interpreter, Machine, is_busy
from vecbench.model.profiles import COLOURS, Activity, Breakdown, Profile, ThreadTime
from vecbench.model.run import FORMAT, NOT_REPEATABLE, CaseRecord, Failure, Footprint, Interface, Run, Status
from vecbench.model.samples import BINS_PER_E, MOST_BLOCKS, ColdStart, EpisodeEnds, Slices, Trial, bin_ms
from vecbench.model.text import command_line, counted, digest, slug
