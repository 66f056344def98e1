"""What a script should change. A terminal gets the answer on one screen, and the page all the evidence."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from vecbench.commands.tune import script_sentences as sentences
from vecbench.errors import Exit
from vecbench.model import command_line, counted
from vecbench.report import training
from vecbench.report.answer import answer
from vecbench.report.document import Block, Bullets, Code, Document, Heading, Paragraph, Table, TerminalOnly, Tone
from vecbench.report.notes import machine_line, run_warnings
from vecbench.report.pages import write_pages
from vecbench.report.ranking_report import publish_rankings
from vecbench.report.style import Output
from vecbench.stats.rows import make_rows
from vecbench.storage import store
from vecbench.storage.summary import write_csv
from vecbench.training import gains
from vecbench.training.records import Contender, Script, ScriptRun


def _own_gain(script: Script, contender: Contender) -> str:
    gain = None if contender.failure else gains.own_gain(script, contender)
    return f"{gain:.2f}x" if gain else "none"


def _part_in_advice(script: Script, name: str) -> str:
    """Threads may be advised only for the workers' sake, and noise may hide what a switch saves."""
    found = (gains.own_gain(script, own) for own in script.survey if own.changes[-1] == name)
    gain = next(found, None)
    return f"{gain:.2f}x" if gain and round(gain, 2) > 1 else "too little to see alone"


def _edit(folder: Path, script: Script, contender: Contender) -> list[Block]:
    if contender.diff and (path := folder / contender.diff).is_file():
        how = Paragraph(f"git apply {command_line([path])}", Tone.LEAD)
        return [Code(path.read_bytes().decode(errors="replace"), "diff"), how]
    why = f"There is no diff, since {contender.why_no_diff}." if contender.why_no_diff else ""
    return [Paragraph(why), Bullets([script.changes[name].instruction for name in contender.changes])]


def _advice(folder: Path, script: Script, advice: Contender, doubts: list[str]) -> list[Block]:
    rows = [[script.changes[name].title, _part_in_advice(script, name)] for name in advice.changes]
    shown = [
        *sentences.what_was_shown(script, advice),
        *sentences.shortfall(script, advice),
        *sentences.caveats(script, [advice]),
        *doubts,
    ]
    what = Table(["change", "gains about"], rows, 1) if len(rows) > 1 else Bullets([f"{rows[0][0]}."])
    return [what, Bullets(shown), *_edit(folder, script, advice)]


def _offers(folder: Path, script: Script, advice: Contender | None) -> list[Block]:
    if not (offers := gains.offers(script)):
        return []
    lines = []
    for offer in offers:
        added = [name for name in offer.changes if not advice or name not in advice.changes] or offer.changes
        how = (
            f"git apply {command_line([folder / offer.diff])}"
            if offer.diff
            else " ".join(script.changes[name].instruction for name in offer.changes)
        )
        lines.append(
            f"{sentences.speed(script, offer)} with {sentences.title(script, added)}: {sentences.label(offer)}. {how}"
        )
    known = sentences.caveats(script, [advice] if advice else [])
    lines += [text for text in sentences.caveats(script, offers) if text not in known]
    return [
        Heading(
            "Faster, with other results",
            note="each in place of the diff above, which git apply -R undoes" if advice else "",
        ),
        Bullets(lines),
    ]


def _summary(folder: Path, run: ScriptRun) -> list[Block]:
    script, advice = run.script, gains.advice(run.script)
    reasons = [*sentences.why_nothing(script), sentences.stepping(script)]
    reasons += [f"No other backend was tried, since {script.obstacle}."] if script.obstacle else []
    reasons += sentences.failures(script, script.survey)[:1]
    reasons += [] if script.survey else [f"{text}." for text in script.refusals]
    doubts = [
        *sentences.withheld(script),
        *([] if advice else sentences.failures(script, script.finalists)),
        *sentences.what_would_settle_it(folder, run),
    ]
    return [
        Heading("Your script", note=run.plan.cases[0].env),
        Paragraph(sentences.headline(script), Tone.LEAD),
        *(_advice(folder, script, advice, doubts) if advice else [Bullets([*reasons, *doubts])]),
        *_offers(folder, script, advice),
    ]


def _survey(script: Script) -> list[Block]:
    rows = []
    for own in script.survey:
        beside = sentences.title(script, own.changes[:-1]) or "nothing"
        rows.append([script.changes[own.changes[-1]].title, beside, sentences.label(own), _own_gain(script, own)])
    reasons = [
        f"With {sentences.title(script, own.changes[-1:])}, {own.proof.objections[0].reason}."
        for own in script.survey
        if own.proof and own.proof.objections and not own.failure
    ]
    notes = [
        *reasons,
        *sentences.failures(script, [*script.survey, *script.finalists]),
        *(f"Not tried. {text}." for text in script.refusals),
    ]
    note = "one short heat, so each gain may be off by a few percent"
    return (
        [Heading("Each change", note=note), Table(["change", "on top of", "results", "gain"], rows, 3), Bullets(notes)]
        if rows
        else []
    )


def _finals(script: Script) -> list[Block]:
    costs_s = gains.costs_s(script)
    rows = [["nothing", "as they are", *(f"{1000 * costs_s[phase]:.3g}" for phase in gains.TIMED), "1.00x"]]
    for own in script.finalists:
        if not own.failure and (ratios := gains.measured_ratios(script, own)):
            times = [f"{1000 * costs_s[phase] * ratios.get(phase, 1):.3g}" for phase in gains.TIMED]
            rows.append(
                [sentences.title(script, own.changes), sentences.label(own), *times, sentences.speed(script, own)]
            )
    heats = [heat for heat in script.heats if heat.is_final]
    how = "took turns" if all(heat.is_interleaved for heat in heats) else "ran one after another"
    note = f"seconds for 1,000 steps, from {counted(len(heats), 'heat')} of new runs that {how}"
    table = Table(["changed", "results", *sentences.PHASES.values(), "speed"], rows)
    return [Heading("The finals", note=note), table] if len(rows) > 1 else []


def _details(script: Script) -> list[Block]:
    watch = script.watches[0]
    first = Bullets([training.stepping(watch), *training.vector_wrappers(watch)])
    return [*_finals(script), *_survey(script), Heading("The first run"), first, training.envs_table(watch)]


def publish_selection(folder: Path, backends: Sequence[str] | None, out: Output) -> Document:
    run = store.read_as(ScriptRun, folder)
    summary, details = _summary(folder, run), _details(run.script)
    if any(
        record.trials or record.failure for record in run.records.values()
    ):  # Format 2 also ranked the backends alone.
        document = publish_rankings(folder, backends, out, answer, verdict=[*summary, *details])
        return replace(document, exit_code=Exit.FAULT if document.exit_code is Exit.FAULT else Exit.FINE)
    write_csv(out.folder, run, make_rows(run))
    page = TerminalOnly([Paragraph(f"All that was tried: {out.folder / 'report.html'}", Tone.QUIET)])
    document = Document([Heading("A faster script", 1, machine_line(run)), *summary, *run_warnings(run), page], details)
    write_pages(document, "report", out.folder)
    return document


def publish(folder: Path) -> Document:
    return publish_selection(folder, None, Output(folder))
