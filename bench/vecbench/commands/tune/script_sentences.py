"""What `tune` says about the changes that it tried on a script."""

import math
from pathlib import Path

from vecbench.model import command_line, counted
from vecbench.report import training
from vecbench.report.wording import listed, with_interval
from vecbench.training import figures, gains
from vecbench.training.records import Contender, Coverage, Outcome, Phase, Proof, Script, ScriptRun

LABELS = {
    Outcome.IDENTICAL: "identical results",
    Outcome.SAME_TASK: "same task, different rounding or random numbers",
    Outcome.OTHER_LEARNING: "changes what is learned",
    Outcome.TIED: "its results might change later on",
    Outcome.DIFFERENT: "its results changed",
    Outcome.NOT_REPEATABLE: "equal results could not be shown",
    Outcome.UNTESTED: "no time was left to compare its results",
}
PHASES = {Phase.ENV: "stepping", Phase.COLLECTING: "the policy", Phase.LEARNING: "learning"}
_WORTH_A_MENTION = 1.05


def title(script: Script, names: list[str]) -> str:
    """Within a sentence."""
    titles = [script.changes[name].title for name in names]
    return listed(
        [
            own if script.changes[name].backend else own[0].lower() + own[1:]
            for name, own in zip(names, titles, strict=True)
        ]
    )


def label(contender: Contender) -> str:
    return (
        "the script failed"
        if contender.failure
        else LABELS[contender.proof.outcome]
        if contender.proof
        else "not compared"
    )


def speed(script: Script, contender: Contender) -> str:
    gain = gains.measured_gain(script, contender)
    return with_interval(gain, ratio=True) if gain else "not measured"


def what_was_shown(script: Script, advice: Contender) -> list[str]:
    proof: Proof | None = advice.proof
    if proof is None:
        return ["This run did not compare the script's results. Run tune again before you make the change."]
    same = [f"the envs returned the same in {counted(proof.steps, 'step')}"]
    if proof.ignored_infos:
        same[0] += f" (but for {listed(proof.ignored_infos)}, which no two runs share)"
    same += ["the script chose the same actions"] if proof.has_same_actions else []
    same += [f"the weights were the same after {counted(proof.updates, 'update')}"] if proof.updates else []
    text = f"From the same seeds, {listed(same)}."
    if not proof.has_same_actions:
        text += " The script doesn't repeat its own actions, so the envs were given those of its first run."
    return [text]


def caveats(script: Script, contenders: list[Contender]) -> list[str]:
    return list(
        dict.fromkeys(filter(None, (script.changes[name].caveat for own in contenders for name in own.changes)))
    )


def shortfall(script: Script, contender: Contender) -> list[str]:
    if (found := gains.shortfall(script, contender)) is None:
        return []
    phase, predicted, measured = found
    return [
        f"A first, shorter try had promised {contender.predicted_gain:.2f}x. The difference is mostly in "
        f"{PHASES[phase]}, which took {measured:.0%} of its old time rather than {predicted:.0%}."
    ]


def withheld(script: Script) -> list[str]:
    """About a faster contender that gets no diff, lest someone make its change by hand."""
    judged = [(gains.own_gain(script, own) or 0, own.changes[-1:], own) for own in script.survey]
    judged += [(gains.value(script, own), own.changes, own) for own in script.finalists]
    doubtful = [own for own in judged if own[2].proof and not own[2].proof.outcome.has_diff and not own[2].failure]
    gain, names, contender = max(doubtful, key=lambda own: own[0], default=(0, [], None))
    if not (contender and contender.proof and gain > _WORTH_A_MENTION):
        return []
    is_untested = contender.proof.outcome is Outcome.UNTESTED
    objections = [] if is_untested else [f"At {own.place}, {own.reason}." for own in contender.proof.objections]
    return [f"No diff for {title(script, names)}: it gained about {gain:.2f}x, but {label(contender)}.", *objections]


def failures(script: Script, contenders: list[Contender]) -> list[str]:
    names = [(own.changes[-1:] if own in script.survey else own.changes, own.failure) for own in contenders]
    return [f"With {title(script, own)}, {failure}." for own, failure in names if failure]


def why_nothing(script: Script) -> list[str]:
    """If no change with identical results is advised."""
    if script.watches[0].coverage is Coverage.NO_CYCLE:
        return [f"None was tried. {training.coverage(script.watches[0])}"]
    for own in script.finalists[:1]:
        is_identical = own.proof is None or own.proof.outcome is Outcome.IDENTICAL
        if is_identical and gains.measured_gain(script, own):
            return [
                f"With {title(script, own.changes)}, it trained {speed(script, own)} as fast.",
                *shortfall(script, own),
            ]
    surveyed = [own for own in script.survey if own.proof and own.proof.outcome is Outcome.IDENTICAL]
    tried = [(gain, own) for own in surveyed if not own.failure and (gain := gains.own_gain(script, own))]
    if not tried:
        return [] if script.survey else ["None of the changes that tune knows suits it."]
    gain, best = max(tried, key=lambda pair: pair[0])
    what = f"{counted(len(tried), 'such change')}, {title(script, best.changes[-1:])}"
    return [f"The best of {what}, gained about {gain:.2f}x."]


def what_would_settle_it(folder: Path, run: ScriptRun) -> list[str]:
    script = run.script
    factors = [gains.settling_factor(script, own) for own in script.finalists[:1] if own.proof]
    if not (script.untried or any(factors) or gains.lacks_proof(script)):
        return []
    budget_s = max([2.0, *filter(None, factors)]) * max(run.elapsed_s, 30)
    what = f"There was no time to try {title(script, script.untried)}." if script.untried else "That is still open."
    flags = ["--resume", "--out", str(folder), "--budget", str(60 * math.ceil(budget_s / 60))]
    return [f"{what} To settle it: vecbench tune {command_line(flags)}"]


def headline(script: Script) -> str:
    if (advice := gains.advice(script)) is None:
        return "No change with identical results was shown to be worth making."
    verb = "Use" if gains.is_confirmed(script, advice) else "Try"
    what = "this change" if len(advice.changes) == 1 else f"these {len(advice.changes)} changes"
    same = f", with {label(advice)}" if advice.proof else ""
    return f"{verb} {what}: the script trained {speed(script, advice)} as fast{same}."


def stepping(script: Script) -> str:
    watch = script.watches[0]
    main, share = watch.envs[0], figures.share(watch, Phase.ENV)
    envs = f"{counted(main.num_envs, 'env')} ({main.kind}, at {main.place})"
    return f"Stepping its {envs} takes about {share:.0%} of the time."
