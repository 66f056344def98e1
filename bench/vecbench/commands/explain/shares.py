"""A watched training's shares of time, as columns of explain.csv and as bars."""

from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.axes import Axes

from vecbench.model import Case
from vecbench.report import style
from vecbench.stats.rows import bounds
from vecbench.training import figures
from vecbench.training.records import Phase, Watch

_COLOURS = dict(zip(Phase, ("#009E73", "#CC79A7", "#56B4E9", "#E69F00", "#BBBBBB"), strict=True))


def columns(case: Case, watch: Watch) -> dict[str, Any]:
    """The empty ones need a learner that we know, or a second backend."""
    return {
        **case.axes,
        "algo": "",
        "torch_threads": None,
        **bounds("steps_per_s", figures.rate(watch)),
        **{f"{name}_share": spent_s / watch.wall_s for name, spent_s in figures.parts_s(watch).items()},
        **bounds("speedup", None),
        "max_speedup": figures.most_gain(watch).value,
        "stepping_steps_per_s": 1 / figures.step_s(watch, Phase.ENV),
        "predicted_steps_per_s": None,
        "policy_ms": figures.policy_ms(watch),
        "note": "",
    }


def draw(axes: Axes, watches: Sequence[Watch], labels: Mapping[Phase, str]) -> None:
    """Seconds for 1,000 steps."""
    lengths = {
        (label, _COLOURS[phase]): [1000 * figures.step_s(watch, phase) for watch in watches]
        for phase, label in labels.items()
    }
    style.stacked_bars(axes, {look: own for look, own in lengths.items() if any(own)})
