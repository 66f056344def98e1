"""Numbers, lists and settings as every report writes them."""

from collections.abc import Sequence

from vecbench.model import Case, counted
from vecbench.stats.intervals import Estimate


def number(value: float) -> str:
    """Three significant digits: the measurements support no more."""
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}" if rounded >= 100 else f"{rounded:g}"


def milliseconds(seconds: float) -> str:
    return f"{number(1000 * seconds)} ms"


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


def wrapper_costs(call: str, costs_s: Sequence[tuple[str, float]], whole: str, whole_s: float) -> str:
    costs = [f"{name} takes {milliseconds(cost_s)} ({cost_s / whole_s:.1%} of {whole})" for name, cost_s in costs_s]
    return f"In {call}, {listed(costs)}. No backend can shorten that."


def setting(case: Case) -> str:
    text = f"{counted(case.num_envs, 'env')} on {counted(case.workers, 'worker')}"
    return f"{text}, {case.batch_size:,} a call" if case.batch_size else text


def first_few(items: Sequence[str], count: int) -> str:
    more = f"; and {len(items) - count} more" if len(items) > count else ""
    return "; ".join(items[:count]) + more


def time_left(seconds: float | None, *, is_limit: bool) -> str:
    return "" if seconds is None else f"{'at most' if is_limit else 'about'} {duration(seconds)} left"


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{max(1, round(seconds))} s"
    return f"{round(seconds / 60)} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
