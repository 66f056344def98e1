"""The pipeline of `vecbench explain -- SCRIPT`."""

from pathlib import Path

from vecbench.host import scratch
from vecbench.measure.harness import Harness
from vecbench.measure.progress import Progress
from vecbench.training import figures, runs
from vecbench.training.records import Coverage, Watch
from vecbench.training.watch.messages import Orders

BUDGET_S = 90.0
_ENOUGH_SHARE_OF_BUDGET, _ENOUGH_CYCLES, _ENOUGH_WIDTH = 0.25, 4, 0.05


def explain(request: runs.Request, progress: Progress) -> Path:
    def is_enough(watch: Watch) -> bool:
        is_long = watch.wall_s > _ENOUGH_SHARE_OF_BUDGET * request.budget_s and watch.cycles >= _ENOUGH_CYCLES
        return watch.coverage is Coverage.CYCLES and is_long and figures.share_width(watch) < _ENOUGH_WIDTH

    with scratch.folder() as own:
        first = runs.FirstRun(request, own, progress)
        first.watch_and_stop(Orders(), request.ends_s, is_enough)
    with first.recording(Harness(first.stored_in(first.own_case("explain")))) as folder:
        return folder.path
