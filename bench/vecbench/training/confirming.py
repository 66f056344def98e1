"""Runs a script with a change and without, in turn, each time from the same files and seeds."""

import time
from functools import partial
from itertools import cycle, islice

from vecbench.host import scratch
from vecbench.measure.harness import Harness
from vecbench.training import figures, launching, runs
from vecbench.training.proof import Evidence
from vecbench.training.records import Coverage, Script, Watch
from vecbench.training.runs import FirstRun
from vecbench.training.watch.messages import Orders, Replacement

_ENOUGH_SHARE = 0.035
"""Of the budget: enough cycles in one run."""
_MOST_FURTHER_RUNS, _PRECISE, _LEAST_RUN_S = 7, 0.1, 4.0


def is_enough(request: runs.Request, watch: Watch) -> bool:
    return watch.coverage is Coverage.CYCLES and watch.cycles > 1 and watch.wall_s > _ENOUGH_SHARE * request.budget_s


def confirm(harness: Harness, script: Script, first: FirstRun, new: Replacement, evidence: Evidence) -> None:
    """Each run adds a watch to `script`, and its transcript to `evidence`."""
    assert script.change is not None
    request, first_s = first.request, first.took_s
    took_s = {False: first_s, True: _LEAST_RUN_S}  # Even a short first run with the change may prove it.
    for number, is_changed in enumerate(islice(cycle([True, False]), _MOST_FURTHER_RUNS)):
        gain, start_s = figures.measured_gain(script), time.monotonic()
        is_settled = number >= 3 and gain and gain.reach is not None and gain.reach < _PRECISE
        if (is_settled and figures.is_confirmed(script)) or start_s + 0.8 * took_s[is_changed] > request.ends_s:
            return
        harness.progress.begin(f"Running the script {'with' if is_changed else 'without'} the change")
        orders = Orders(swap=(first.build.site, new) if is_changed else None, transcribes=True)
        ends_s = min(request.ends_s, start_s + 2 * first_s + 30)
        try:
            with (
                scratch.folder() as folder,
                request.running(orders, folder, harness.progress, evidence.transcripts) as running,
            ):
                try:
                    script.watches.append(running.watch(ends_s, partial(is_enough, request)))
                finally:
                    evidence.add(running.envs, new.name if is_changed else None)
        except launching.ScriptError as error:
            harness.logs[log := f"logs/script-{number + 2}.log"] = error.output
            if is_changed and error.has_failed:
                script.change.failure = f"it {error.reason} Its last line was: {error.last_line} (see {log})"
            else:
                harness.run.warn(f"In a later run, the script {error.reason} See {log}.")
            return
        took_s[is_changed] = time.monotonic() - start_s
