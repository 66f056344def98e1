"""The pipeline of `vecbench explain -- SCRIPT`."""

from pathlib import Path

from vecbench.measure import runner
from vecbench.measure.harness import Harness
from vecbench.measure.progress import Progress
from vecbench.model.scripts import Coverage, Watch
from vecbench.training import figures, launching, runs
from vecbench.training.watch.messages import Orders

BUDGET_S = 90.0
_ENOUGH_SHARE_OF_BUDGET, _ENOUGH_CYCLES, _ENOUGH_WIDTH = 0.25, 4, 0.05


def explain(request: runs.Request, progress: Progress) -> Path:
    def is_enough(watch: Watch) -> bool:
        is_long = watch.wall_s > _ENOUGH_SHARE_OF_BUDGET * request.budget_s and watch.cycles >= _ENOUGH_CYCLES
        return watch.coverage is Coverage.CYCLES and is_long and figures.share_width(watch) < _ENOUGH_WIDTH

    with runs.scratch_and_warnings() as (scratch, warnings):
        progress.begin("Watching the script")
        with launching.running(request.command, Orders(), scratch, progress, request.means) as script:
            watch, output = script.watch(request.ends_s, is_enough), script.output()
    run = runs.plan_as_it_is(request, "explain", script.main.build)
    runs.note_watch(run, request, script, watch, warnings)
    with Harness(run) as harness, runner.recording(harness, request.out, request.started_s) as folder:
        harness.logs[runs.LOG] = output
    return folder.path
