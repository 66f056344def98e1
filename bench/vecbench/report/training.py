"""What every command says about a script that it has watched."""

from vecbench.model import counted
from vecbench.report.document import Table
from vecbench.report.wording import milliseconds, number, wrapper_costs
from vecbench.training import figures
from vecbench.training.records import Coverage, Phase, Role, Watch

_MOST_ROWS, _LARGEST_BOUND = 12, 3.0
"""A higher bound on a gain says nothing, since the CPUs set a lower one."""


def coverage(watch: Watch) -> str:
    if watch.coverage is Coverage.CYCLES:
        cycles = f"{counted(watch.cycles, 'whole cycle')} of collecting and learning"
        return f"The figures cover {cycles}, {watch.wall_s:.0f} s in all, after the first."
    if watch.coverage is Coverage.FIRST_CYCLE:
        return "The figures cover only the first cycle of collecting and learning, with its warm-up. Raise --budget."
    return (
        f"No whole cycle of collecting and learning was seen in {watch.wall_s:.0f} s of stepping. If the script learns "
        "at every step without torch, the figures hold. If it starts to learn later, raise --budget."
    )


def stepping(watch: Watch) -> str:
    share, gain = figures.stepping_share(watch), figures.most_gain(watch)
    if figures.is_too_uncertain(watch):
        return "The share of time spent stepping varied too much between cycles to state. Raise --budget."
    has_interval = len(watch.stretches) >= figures.FEWEST_STRETCHES and figures.share_width(watch) >= 0.01
    bounds = f" ({share.low:.0%} to {share.high:.0%})" if has_interval else ""
    time = "the time so far" if watch.coverage is Coverage.NO_CYCLE else "the training time"
    start = f"Stepping the envs is {'' if bounds else 'about '}{share.value:.0%}{bounds} of {time}"
    if gain.value > _LARGEST_BOUND:
        return f"{start}, so the envs and their backend decide the speed."
    return f"{start}, so no backend alone can make the script more than {gain.value:.2f}x as fast."


def pace(watch: Watch) -> str:
    call_s = watch.spent_s(Phase.ENV) / watch.calls
    usually, on_average = watch.between_calls_s, watch.wall_s / watch.calls - call_s
    return (
        f"A call takes {milliseconds(call_s)}. Between two calls the script usually takes {milliseconds(usually)}, and "
        f"{milliseconds(on_average)} on average. That makes {number(figures.rate(watch).value)} steps/s."
    )


def vector_wrappers(watch: Watch) -> list[str]:
    costs_s = watch.envs[0].wrappers_s
    return [wrapper_costs("each call", costs_s, "all training", watch.wall_s / watch.calls)] if costs_s else []


def evaluation(watch: Watch) -> list[str]:
    if share := figures.share(watch, Phase.EVALUATION):
        return [f"Evaluation took {share:.0%} of the time, and is not counted as stepping."]
    has_others = any(env.role is Role.EVALUATION for env in watch.envs)
    return ["No evaluation fell into those cycles, so the figures leave it out."] if has_others else []


def envs_table(watch: Watch) -> Table:
    rows = [
        [
            str(env.role),
            env.kind,
            env.place,
            f"{env.num_envs:,}",
            f"{env.calls:,}",
            number(1000 * env.spent_s / env.calls),
        ]
        for env in watch.envs[:_MOST_ROWS]
        if env.calls
    ]
    return Table(["used for", "env", "at", "envs", "calls", "ms a call"], rows, 3)
