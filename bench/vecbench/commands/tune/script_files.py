"""What `tune` leaves for a script's author to use: diffs, a snippet and recommendation.json."""

import json
import re
from dataclasses import asdict
from pathlib import Path
from typing import Any

from vecbench.model import Case, slug
from vecbench.stats.intervals import Estimate
from vecbench.stats.rows import bounds, columns, make_rows
from vecbench.storage import store
from vecbench.training import figures, gains, runs
from vecbench.training.changes import kinds, vector_env
from vecbench.training.changes.change import Seen
from vecbench.training.changes.edits import NoEditError
from vecbench.training.records import DIFF, OFFERS, Backend, Contender, Phase, Script, ScriptRun
from vecbench.training.referee import Referee
from vecbench.training.watch.messages import Build

_DIFF_NAME = re.compile(rf"({OFFERS}/)?[\w.-]+\.diff")


def _offer_name(advice: Contender | None, offer: Contender) -> str:
    own = [name for name in offer.changes if not advice or name not in advice.changes] or offer.changes
    return f"{OFFERS}/{slug(own[-1])}.diff"


def write_diffs(folder: Path, run: ScriptRun, referee: Referee, build: Build, stored: list[str]) -> None:
    """`stored` are those that the run had before it was resumed. More heats may have overturned them."""
    script, advice = run.script, gains.advice(run.script)
    for name in filter(_DIFF_NAME.fullmatch, stored):
        (folder / name).unlink(missing_ok=True)
    for contender in script.finalists:
        contender.diff = None
    for contender in filter(None, [advice, *gains.offers(script)]):
        edits = kinds.applied(referee.combination(contender))
        try:
            content = edits.diff()
        except NoEditError as error:
            contender.why_no_diff = str(error)
            continue
        name = DIFF if contender is advice else _offer_name(advice, contender)
        is_taken = any(own.diff == name for own in script.finalists)
        contender.diff = f"{OFFERS}/{slug(contender.key)}.diff" if is_taken else name
        store.write_atomically(folder / contender.diff, lambda draft: draft.write_bytes(content))  # noqa: B023
        if b"+from vecbackends " in content and not build.process.has_backends:
            run.warn("The change needs vecenv-bench in the script's own environment. Install it there first.")


def _backend(script: Script, advice: Contender | None) -> Backend | None:
    return next(filter(None, (script.changes[name].backend for name in advice.changes)), None) if advice else None


def _figures(script: Script, advice: Contender | None, own: Case) -> dict[str, Any]:
    """The rate and the speed-up are those of stepping, within the script."""
    speedup = 1 / gains.measured_ratios(script, advice).get(Phase.ENV, 1) if advice else 1.0
    best = advice or next(iter(script.finalists), None)
    return {
        "status": "ok",
        "reason": "",
        "reference": own.case_id,
        **bounds("steps_per_s", Estimate(speedup / figures.step_s(script.watches[0], Phase.ENV))),
        **bounds("speedup", Estimate(speedup)),
        "is_change": advice is not None,
        "changes": advice.changes if advice else [],
        "predicted_gain": best.predicted_gain if best else None,
        **bounds("measured_gain", gains.measured_gain(script, best) if best else None),
        "proof": asdict(best.proof) if best and best.proof else None,
        "offers": [
            {"changes": own.changes, "diff": own.diff, "outcome": own.proof and own.proof.outcome}
            | bounds("measured_gain", gains.measured_gain(script, own))
            for own in gains.offers(script)
        ],
    }


def write_recommendation(folder: Path, seen: Seen) -> None:
    stored = store.read_as(ScriptRun, folder)  # Without secrets.
    script, (row,) = stored.script, make_rows(stored)
    advice = gains.advice(script)
    backend = _backend(script, advice) or Backend(row.case.backend, row.case.workers, row.case.start_method)
    found = columns(stored, row) | _figures(script, advice, row.case)
    if _backend(script, advice):
        found |= {"backend": backend.name, "workers": backend.workers, "start_method": backend.start_method or ""}
        found["case_id"] = f"{slug(row.case.env)}_{slug(backend.name)}_n{row.case.num_envs}_w{backend.workers}"
    store.write_text(folder / "recommendation.json", json.dumps(found, indent=2) + "\n")
    if seen.build.kind in runs.BACKENDS:
        new = vector_env.constructor(backend, seen)
        store.write_text(folder / "snippet.py", vector_env.snippet(new, seen.build.num_envs))
