"""Whether a script should change its backend, and the evidence."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from vecbench.commands.tune.findings import background_reset
from vecbench.errors import Exit
from vecbench.model import Case, Run, command_line, counted
from vecbench.report import training as sentences
from vecbench.report.answer import answer
from vecbench.report.document import Block, Bullets, Code, Document, Heading, Paragraph, Table, Tone
from vecbench.report.notes import machine_line, run_warnings
from vecbench.report.pages import write_pages
from vecbench.report.ranking_report import publish_rankings
from vecbench.report.sections import Section
from vecbench.report.style import Output
from vecbench.report.wording import listed, with_interval
from vecbench.stats.rows import make_rows
from vecbench.storage import store
from vecbench.storage.summary import write_csv
from vecbench.training import figures
from vecbench.training.records import DIFF, Change, Coverage, Outcome, Proof, Script, ScriptRun

_DOUBTS = {Outcome.TIED: "its results might change later on", Outcome.DIFFERENT: "its results changed"}


def _name(run: Run, case: Case) -> str:
    kind = (run.record(case).measured_class or case.backend).rpartition(".")[2]
    return f"{kind} on {counted(case.workers, 'worker')}" if case.start_method else kind


def _objections(change: Change) -> list[str]:
    return [f"At {own.place}, {own.reason}." for own in change.proof.objections] if change.proof else []


def _warnings(change: Change) -> list[str]:
    """For a change that is not advised anyway, lest it be made by hand."""
    proof = change.proof
    return _objections(change) if proof and proof.outcome is not Outcome.UNTESTED else []


def _what_was_shown(proof: Proof | None) -> list[str]:
    if proof is None:
        return ["This run did not compare the script's results. Run tune again before you make the change."]
    infos = (
        f"infos (but for {listed(proof.ignored_infos)}, which no two runs share)" if proof.ignored_infos else "infos"
    )
    actions = (
        "The script chose the same actions too."
        if proof.has_same_actions
        else ("The script doesn't repeat its own actions, so the envs were given those of its first run.")
    )
    return [
        f"From the same seeds, the envs returned the same observations, rewards, episode ends and {infos} in all "
        f"{counted(proof.steps, 'step')} that were compared, with {counted(proof.episodes, 'episode')}. {actions}",
        "Nothing was found in your code that ties the envs to the script or to one another, or needs the old class.",
    ]


def _evidence_of_gain(script: Script, predicted: str) -> str:
    before, after = figures.compared(script)
    if not after:
        return "No run has confirmed the gain. Raise --budget."
    policy = "the script's own policy" if script.has_policy_calls else "a busy loop for the policy"
    return (
        f"The gain is from {counted(len(after), 'run')} of the script with the change and {len(before)} without, in "
        f"turn. From the backends' times beside {policy}, {predicted} was predicted."
    )


def _verdict_on(run: Run, script: Script, change: Change) -> list[str]:
    name = _name(run, next(case for case in run.plan.cases if case.case_id == change.case_id))
    predicted, gain = f"{change.predicted_gain:.2f}x", figures.measured_gain(script)
    if change.failure:
        return [
            f"Keep the script as it is. {name} promised {predicted}, but with that change {change.failure}.",
            *_warnings(change),
        ]
    if change.predicted_gain <= figures.WORTHWHILE:
        return [f"No backend is worth the change. The fastest, {name}, would make the script {predicted} as fast."]
    if script.watches[0].coverage is Coverage.NO_CYCLE:
        return [f"No change is advised, since no learning was seen. {name} would collect steps {predicted} as fast."]
    speed = (
        f"the script trained {with_interval(gain, ratio=True)} as fast"
        if gain
        else f"the script should train {predicted} as fast"
    )
    evidence = _evidence_of_gain(script, predicted)
    if not figures.is_faster(script):
        return [
            f"No backend was shown to be worth the change. With the fastest, {name}, {speed}.",
            *_warnings(change),
            evidence,
        ]
    if change.proof and not figures.is_advised(script):
        doubt = _DOUBTS.get(change.proof.outcome, "equal results could not be shown")
        return [f"No diff: with {name}, {speed}, but {doubt}.", *_objections(change), evidence]
    shown, same = _what_was_shown(change.proof), ", with identical results" if change.proof else ""
    if figures.is_confirmed(script):
        return [f"Use {name}: {speed}{same}.", *shown, evidence]
    doubt = " The gain is too uncertain to call it confirmed. Raise --budget." if gain else ""
    return [f"Try {name}: {speed}{same}.{doubt}", *shown, evidence]


def _has_nothing_to_gain(run: Run, script: Script) -> bool:
    """One env in the script's own process can't be stepped in a cheaper way."""
    own, most = run.plan.cases[0], figures.most_gain(script.watches[0])
    return (own.num_envs == 1 and not own.start_method) or (most.high or most.value) <= figures.WORTHWHILE


def _verdict(run: Run, script: Script) -> list[str]:
    if script.change:
        return [*_verdict_on(run, script, script.change), *filter(None, [script.change.passed_over])]
    kind = script.watches[0].envs[0].kind
    if script.obstacle is None:
        return [f"No backend is worth the change: none that was tried is clearly faster than the script's {kind}."]
    if _has_nothing_to_gain(run, script):
        return [f"No backend is worth the change: the script's {kind} leaves nothing to gain."]
    return [f"No other backend could be tried, since {script.obstacle}."]


def _exit_code(run: Run, script: Script) -> Exit:
    return Exit.BAD_INPUT if script.obstacle and not _has_nothing_to_gain(run, script) else Exit.FINE


def _runs_table(script: Script) -> Table:
    rows = [
        [
            str(number),
            watch.envs[0].kind,
            f"{watch.cycles:,}",
            with_interval(figures.rate(watch)),
            "" if figures.is_too_uncertain(watch) else f"{figures.stepping_share(watch).value:.0%}",
        ]
        for number, watch in enumerate(script.watches, 1)
    ]
    return Table(["run", "vector env", "cycles", "steps/s", "stepping"], rows if len(rows) > 1 else [])


def _edit(folder: Path, script: Script) -> list[Block]:
    if script.change and script.change.instruction:
        title = "The change" if figures.is_advised(script) else "To make the change anyway"
        return [Heading(title), Paragraph(script.change.instruction)]
    if not (path := folder / DIFF).is_file():
        return []
    how = f"to make it: git apply {command_line([path])}"
    return [Heading("The change", note=how), Code(path.read_bytes().decode(errors="replace"), "diff")]


def _blocks(folder: Path, run: Run, script: Script) -> list[Block]:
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


def _conclusion(run: Run, section: Section) -> list[str]:
    headline, *gaps = answer(run, section)
    pick = [] if section.ranking is None else background_reset(run, section, section.ranking.pick.case)
    return [f"Without the learner: {headline[0].lower()}{headline[1:]}", *gaps, *pick]


def publish_selection(folder: Path, backends: Sequence[str] | None, out: Output) -> Document:
    run = store.read_as(ScriptRun, folder)
    ours = _blocks(folder, run, run.script)
    if any(record.trials or record.failure for record in run.records.values()):
        document = publish_rankings(folder, backends, out, _conclusion, verdict=ours)
    else:
        write_csv(out.folder, run, make_rows(run))
        document = Document([Heading("Vector env throughput", 1, machine_line(run)), *ours, *run_warnings(run)])
        write_pages(document, "report", out.folder)
    is_faulty = document.exit_code is Exit.FAULT
    return replace(document, exit_code=Exit.FAULT if is_faulty else _exit_code(run, run.script))


def publish(folder: Path) -> Document:
    return publish_selection(folder, None, Output(folder))
