"""Whether a script should change its backend, and the evidence."""

from pathlib import Path

from vecbench.errors import Exit
from vecbench.model import Case, Run, command_line, counted
from vecbench.model.scripts import Change, Coverage, Script
from vecbench.report import scripts as sentences
from vecbench.report.document import Block, Bullets, Code, Heading, Paragraph, Table, Tone
from vecbench.report.wording import with_interval
from vecbench.stats import scripts

DIFF = "change.diff"


def _name(run: Run, case: Case) -> str:
    kind = (run.record(case).measured_class or case.backend).rpartition(".")[2]
    return f"{kind} with {counted(case.workers, 'worker')}" if case.start_method else kind


def _verdict_on(run: Run, script: Script, change: Change) -> list[str]:
    name = _name(run, next(case for case in run.plan.cases if case.case_id == change.case_id))
    predicted, gain = f"{change.predicted_gain:.2f}x", scripts.measured_gain(script)
    if change.failure:
        return [f"Keep the script as it is. {name} promised {predicted}, but with that change {change.failure}."]
    if change.predicted_gain <= scripts.WORTHWHILE:
        return [f"No backend is worth the change. The fastest, {name}, would make the script {predicted} as fast."]
    if script.watches[0].coverage is Coverage.NO_CYCLE:
        return [f"No change is advised, since no learning was seen. {name} would collect steps {predicted} as fast."]
    if gain is None:
        lead = f"Try {name}" if scripts.is_advised(script) else f"No change is advised. {name} is fastest"
        return [f"{lead}: it should make the script {predicted} as fast.", "No run has confirmed that. Raise --budget."]
    before, after = scripts.compared(script)
    evidence = (
        f"That is from {counted(len(after), 'run')} of the script with the change and {len(before)} without, in turn. "
        f"From the backends' own times and the script's stepping share, {predicted} was predicted."
    )
    measured = f"the script trained {with_interval(gain, ratio=True)} as fast"
    if scripts.is_confirmed(script):
        return [f"Use {name}: {measured}.", evidence]
    if scripts.is_advised(script):
        return [f"Try {name}: {measured}, which is too uncertain to call it confirmed. Raise --budget.", evidence]
    return [f"No backend was shown to be worth the change. With the fastest, {name}, {measured}.", evidence]


def _has_nothing_to_gain(run: Run, script: Script) -> bool:
    """One env in the script's own process can't be stepped in a cheaper way."""
    own, most = run.plan.cases[0], scripts.most_gain(script.watches[0])
    return (own.num_envs == 1 and not own.start_method) or (most.high or most.value) <= scripts.WORTHWHILE


def _verdict(run: Run, script: Script) -> list[str]:
    if script.change:
        return _verdict_on(run, script, script.change)
    kind = script.watches[0].envs[0].kind
    if script.obstacle is None:
        return [f"No backend is worth the change: none that was tried is clearly faster than the script's {kind}."]
    if _has_nothing_to_gain(run, script):
        return [f"No backend is worth the change: the script's {kind} leaves nothing to gain."]
    return [f"No other backend could be tried, since {script.obstacle}."]


def exit_code(run: Run, script: Script) -> Exit:
    return Exit.BAD_INPUT if script.obstacle and not _has_nothing_to_gain(run, script) else Exit.FINE


def _runs_table(script: Script) -> Table:
    rows = [
        [
            str(number),
            watch.envs[0].kind,
            f"{watch.cycles:,}",
            with_interval(scripts.rate(watch)),
            "" if scripts.is_too_uncertain(watch) else f"{scripts.stepping_share(watch).value:.0%}",
        ]
        for number, watch in enumerate(script.watches, 1)
    ]
    return Table(["run", "vector env", "cycles", "steps/s", "stepping"], rows if len(rows) > 1 else [])


def _edit(folder: Path, script: Script) -> list[Block]:
    if script.change and script.change.instruction:
        return [Heading("The change"), Paragraph(script.change.instruction)]
    if not (path := folder / DIFF).is_file():
        return []
    how = f"to make it: git apply {command_line([path])}"
    return [Heading("The change", note=how), Code(path.read_bytes().decode(errors="replace"), "diff")]


def blocks(folder: Path, run: Run, script: Script) -> list[Block]:
    watch, (headline, *evidence) = script.watches[0], _verdict(run, script)
    main = watch.envs[0]
    size = f"It trains on {counted(main.num_envs, 'env')}, in the {main.kind} at {main.place}."
    kept = "The number of envs is a hyperparameter, and was left as it is."
    facts = [f"{size} {kept}", sentences.stepping(watch), *sentences.vector_wrappers(watch), sentences.coverage(watch)]
    return [
        Heading("Your script", note=run.plan.cases[0].env),
        Paragraph(headline, Tone.LEAD),
        Bullets([*evidence, *facts]),
        _runs_table(script),
        *_edit(folder, script),
    ]
