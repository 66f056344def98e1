"""`vecbench run --dry-run`: the plan, with its estimated time and memory."""

from vecbench.commands.run import pipeline
from vecbench.measure import cold, scheduler
from vecbench.model import Run, counted, grouped
from vecbench.plan import estimates
from vecbench.report import notes
from vecbench.report.document import Document, Paragraph, Table
from vecbench.report.wording import duration, number


def peak_memory_mb(run: Run) -> float:
    """The larger of the largest group with its launchers, and one cold start."""
    by_env = grouped(run.live(run.plan.cases), lambda case: case.env).values()
    groups = [group for cases in by_env for group in scheduler.groups_of(run, cases, cases)]
    together = [sum(estimates.memory_mb(run, case, warm=True) for case in group) for group in groups]
    launchers_mb = sum({footprint.total_mb for footprint in run.footprints.values()})
    alone = [estimates.memory_mb(run, case) for case in cold.due(run)]
    return min(max([launchers_mb + max(together, default=0), *alone]), run.machine.budget.memory_mb)


def describe_plan(run: Run) -> Document:
    rows, live = [], run.live(run.plan.cases)
    for case in live:
        time_s = run.plan.workloads[case.env].rounds * estimates.trials_s(run, [case])
        time_text = "as needed" if run.plan.adapts else duration(time_s)
        axes = [case.env, case.entry, str(case.num_envs), str(case.workers), case.start_method or ""]
        rows.append([*axes, f"{case.policy_ms:g}", time_text, number(estimates.memory_mb(run, case))])
    headings = ["env", "backend", "envs", "workers", "start", "policy ms", "time", "MB in your script"]
    totals = Paragraph(
        f"{counted(len(live), 'case')} to measure, {len(run.plan.cases) - len(live):,} left out. Estimated time: "
        f"{duration(pipeline.estimate_s(run))}. Estimated peak memory: {number(peak_memory_mb(run))} MB of "
        f"{run.machine.budget.memory_mb:,.0f} MB (trials share their imports). Nothing was measured or written."
    )
    return Document([Table(headings, rows), notes.left_out(run), totals], exit_code=notes.exit_code(run, bool(live)))
