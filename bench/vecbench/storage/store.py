"""Reads and writes run.json."""

import json
import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from vecbench import privacy
from vecbench.errors import InputError
from vecbench.model import FORMAT, Run, migrations
from vecbench.storage import sharing

RUN_FILE = "run.json"
_schema: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)
AnyRun = TypeVar("AnyRun", bound=Run)


def write_atomically(path: Path, write: Callable[[Path], object]) -> None:
    """Have `write` fill a file beside `path`, which then takes its place. A failure leaves the old one."""
    draft = path.with_name(f".{path.name}.draft")
    try:
        path.parent.mkdir(exist_ok=True)
        write(draft)
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise InputError(f"Can't write {path}: {error.strerror or error}. Earlier files are intact.") from None
    finally:
        with suppress(OSError):
            draft.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    write_atomically(
        path, lambda draft: draft.write_text(text, encoding="utf-8", errors="backslashreplace", newline="")
    )


def to_text(run: Run) -> str:
    whole = _schema(type(run)).dump_python(run)
    stored = sharing.shareable(whole, privacy.hide)
    if run.command == "run" and not run.finished and privacy.HIDDEN in str(stored["suite"]):
        stored["sealed"] = sharing.sealed(whole)
    return json.dumps(stored, separators=(",", ":")) + "\n"


def from_text(text: str, origin: Path, kind: type[AnyRun], *, to_resume: bool = False) -> AnyRun:
    try:
        data = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{origin} is not valid JSON: {error}.") from None
    version = data.get("format") if isinstance(data, dict) else None
    if type(version) is not int or version < 1:
        raise InputError(f"{origin} is not a vecbench run.")
    if version > FORMAT:
        raise InputError(f"{origin} has format {version}, and this vecbench reads up to {FORMAT}. Upgrade it.")
    try:
        if version == 1:
            migrations.from_format_1(data)
        if version == 2:
            migrations.from_format_2(data)
        run: AnyRun = _schema(kind).validate_python(sharing.restored(data) if to_resume else data)
        # An earlier release stored secrets as they were given.
        if not to_resume and (hidden := sharing.shareable(data, privacy.hide_by_position)) != data:
            run = _schema(kind).validate_python(hidden)
    except ValidationError as error:
        problem = error.errors()[0]
        raise InputError(
            f"{origin} is damaged at {'.'.join(map(str, problem['loc'])) or 'its top'}: {problem['msg']}."
        ) from None
    except (LookupError, TypeError, AttributeError) as error:
        raise InputError(f"{origin} is damaged: it lacks a part of format {version} ({error}).") from None
    if flaw := _inconsistency(run):
        raise InputError(f"{origin} is damaged: {flaw}.")
    return run


def _inconsistency(run: Run) -> str | None:
    for case in run.plan.cases:
        if case.case_id not in run.records or case.env not in run.plan.workloads:
            return f"case {case.case_id} has no record or no env"
        for trial in run.record(case).trials:
            sane = sum(trial.slices.steps) > 0 and 0 < sum(trial.slices.elapsed_s) < float("inf")
            sane = sane and 1 <= trial.blocks <= len(trial.slices.steps) == len(trial.slices.elapsed_s)
            if not (sane and trial.latency_bins and case.env in run.facts):
                return f"case {case.case_id} has a trial without steps, time or facts, or with one that is not a number"
    return None


def folder_of(path: Path) -> Path:
    """A run's folder, given that or its run.json. `latest` works even where no link of that name could be made."""
    path = path.expanduser()
    if path.name == "latest" and not os.path.lexists(path):
        return max((file.parent for file in path.parent.glob(f"????-??-??_??-??-??*/{RUN_FILE}")), default=path)
    return path.parent if path.name == RUN_FILE and path.is_file() else path


def save(run: Run, folder: Path) -> None:
    write_text(folder / RUN_FILE, to_text(run))


def read(folder: Path) -> Run:
    """The part of a run that all commands share."""
    return read_as(Run, folder)


def has_part(folder: Path, key: str) -> bool:
    """Whether the run, which has been read before, holds more than the shared part under that key."""
    return json.loads((folder / RUN_FILE).read_text(encoding="utf-8-sig", errors="replace")).get(key) is not None


def read_as(kind: type[AnyRun], folder: Path, *, to_resume: bool = False) -> AnyRun:
    """`to_resume` gives back what was hidden, for measuring more."""
    path = folder / RUN_FILE
    try:
        text = path.read_text(encoding="utf-8-sig", errors="replace")
    except (FileNotFoundError, NotADirectoryError):
        raise InputError(f"{folder} holds no {RUN_FILE}. Give a run's folder, such as results/latest.") from None
    except OSError as error:
        raise InputError(f"Can't read {path}: {error.strerror}.") from None
    return from_text(text, path, kind, to_resume=to_resume)
