"""A run's charts, each drawn on a matplotlib `ax` of your own, or on a new figure. Each returns its axes.

`env` may be left out if the run has one. `backends` chooses some, of which the first in the run is the reference.
"""

from collections.abc import Callable, Sequence
from functools import partial

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.transforms import ScaledTranslation

from vecbench.api import Results
from vecbench.errors import InputError, unknown
from vecbench.model import Run
from vecbench.report import cost_charts, env_charts, overview, style
from vecbench.report.sections import Section, make_sections, only_backends
from vecbench.stats.rows import make_rows
from vecbench.storage import store

__all__ = ["fastest", "latency", "memory", "scaling", "speedup", "start_up", "throughput"]

Backends = Sequence[str] | None


def _plot(
    paint: Callable[[Axes, Section, Run], object],
    results: Results,
    env: str | None,
    ax: Axes | None,
    backends: Backends,
) -> Axes:
    run = only_backends(store.read(results.folder), backends)
    sections = {section.title: section for section in make_sections(run, make_rows(run)) if section.measured}
    if env is None and len(sections) != 1:
        raise InputError(f"Name the env. The run has figures for: {', '.join(sections) or 'none'}.")
    if env is not None and env not in sections:
        raise unknown("env", env, sections)
    section = sections[env or next(iter(sections))]
    with mpl.rc_context(style.SETTINGS):
        if ax is None:
            from matplotlib import pyplot

            ax = pyplot.subplots(layout="constrained")[1]
        paint(ax, section, run)
        ax.set_title(section.title)
        if ax.get_legend_handles_labels()[0]:
            # Under the axes, where it covers nothing.
            under = ax.transAxes + ScaledTranslation(0, -0.5, ax.figure.dpi_scale_trans)
            ax.legend(fontsize="small", loc="upper center", bbox_to_anchor=(0.5, 0), bbox_transform=under, ncols=2)
    return ax


def fastest(results: Results, env: str | None = None, *, ax: Axes | None = None, backends: Backends = None) -> Axes:
    """Each backend at its fastest."""
    return _plot(lambda axes, section, _: overview.paint(axes, section), results, env, ax, backends)


def throughput(results: Results, env: str | None = None, *, ax: Axes | None = None, backends: Backends = None) -> Axes:
    """fps against the number of envs."""
    return _plot(lambda axes, section, _: env_charts.paint_by_envs(axes, section), results, env, ax, backends)


def scaling(
    results: Results,
    env: str | None = None,
    *,
    ax: Axes | None = None,
    backends: Backends = None,
    num_envs: int | None = None,
) -> Axes:
    """fps against the number of workers, with the ceiling, at `num_envs` or else the largest size."""

    def paint(axes: Axes, section: Section, run: Run) -> None:
        sizes = sorted({row.case.num_envs for row in section.measured})
        if num_envs not in (None, *sizes):
            raise unknown("num_envs", str(num_envs), map(str, sizes))
        env_charts.paint_by_workers(axes, section, num_envs or sizes[-1], run.machine.budget.cpus)

    return _plot(paint, results, env, ax, backends)


def speedup(results: Results, env: str | None = None, *, ax: Axes | None = None, backends: Backends = None) -> Axes:
    """Each case's rate over the reference's, with 95% intervals."""
    return _plot(lambda axes, section, _: env_charts.paint_speedups(axes, section), results, env, ax, backends)


def latency(results: Results, env: str | None = None, *, ax: Axes | None = None, backends: Backends = None) -> Axes:
    """The median and 99th percentile of a call, at the size that was started cold."""
    return _plot(lambda axes, section, _: cost_charts.paint_latency(axes, section), results, env, ax, backends)


def memory(results: Results, env: str | None = None, *, ax: Axes | None = None, backends: Backends = None) -> Axes:
    """The memory of all of each backend's processes, at the size that was started cold."""
    return _plot(partial(cost_charts.paint_cold_alone, name="memory_mb"), results, env, ax, backends)


def start_up(results: Results, env: str | None = None, *, ax: Axes | None = None, backends: Backends = None) -> Axes:
    """Seconds from a new interpreter to the first step, at the size that was started cold."""
    return _plot(partial(cost_charts.paint_cold_alone, name="setup_s"), results, env, ax, backends)
