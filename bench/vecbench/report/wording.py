"""Numbers, lists and settings as every report writes them."""

from collections.abc import Sequence

from vecbench.model import Case, counted
from vecbench.stats.intervals import Estimate


def number(value: float) -> str:
    """Three significant digits: the measurements support no more."""
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}" if rounded >= 100 else f"{rounded:g}"


def _bounds(estimate: Estimate, *, ratio: bool) -> str:
    if estimate.low is None or estimate.high is None:
        return ""
    if ratio:
        return f" ({estimate.low:.2f} to {estimate.high:.2f})"
    return f" ({number(estimate.low)} to {number(estimate.high)})"


def with_interval(estimate: Estimate, *, ratio: bool = False) -> str:
    value = f"{estimate.value:.2f}x" if ratio else number(estimate.value)
    return value + _bounds(estimate, ratio=ratio)


def times(ratio: Estimate, name: str) -> str:
    """Such as "2.03x dummy (1.95 to 2.11)"."""
    return f"{ratio.value:.2f}x {name}{_bounds(ratio, ratio=True)}"


def listed(items: Sequence[str]) -> str:
    return f"{', '.join(items[:-1])} and {items[-1]}" if len(items) > 1 else "".join(items)


def setting(case: Case) -> str:
    return f"{counted(case.num_envs, 'env')} on {counted(case.workers, 'worker')}"


def first_few(items: Sequence[str], count: int) -> str:
    more = f"; and {len(items) - count} more" if len(items) > count else ""
    return "; ".join(items[:count]) + more


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(1, round(seconds))} s"
    return f"{round(seconds / 60)} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
