"""The flags that several commands share. They stay text here: the suite's schema validates them."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from vecbench.errors import InputError

_AXES, _ENV, _MEASURING = "Axes (repeat the flag, or give a comma list)", "For each env given", "Measuring"


def _option(flag: str, metavar: str, text: str, panel: str | None) -> Any:
    return typer.Option(flag, metavar=metavar, help=text, rich_help_panel=panel, show_default=False)


Many = list[str] | None
One = str | None
ENV_FORMS = "A Gymnasium id, synthetic, module:EnvId, module:callable or file.py:callable."

Env = Annotated[Many, _option("--env", "E", ENV_FORMS, _AXES)]
Backend = Annotated[Many, _option("--backend", "B", "See `vecbench list`. The first is the reference.", _AXES)]
NumEnvs = Annotated[Many, _option("--num-envs", "N", "Envs stepped together.", _AXES)]
Workers = Annotated[Many, _option("--workers", "W", "Threads or processes, where the backend has a choice.", _AXES)]
EnvsPerWorker = Annotated[Many, _option("--envs-per-worker", "K", "Instead of --workers.", _AXES)]
StartMethod = Annotated[Many, _option("--start-method", "M", "fork, forkserver (default) or spawn.", _AXES)]
PolicyMs = Annotated[Many, _option("--policy-ms", "X", "CPU time spent between calls, as inference would.", _AXES)]
EnvKwargs = Annotated[One, _option("--env-kwargs", "JSON", """Such as '{"size": 64}'.""", _ENV)]
Wrapper = Annotated[Many, _option("--wrapper", "module:Class", "Repeat for several, innermost first.", _ENV)]
Actions = Annotated[
    One,
    _option("--actions", "A", "random (default), mask:INFO_KEY, mask-method:NAME or module:callable.", _ENV),
]
BackendKwargs = Annotated[
    One, _option("--backend-kwargs", "JSON", """Such as '{"gym-async": {"copy": false}}'.""", _MEASURING)
]
Seconds = Annotated[One, _option("--seconds", "S", "Timed seconds a trial (default 1).", _MEASURING)]
Rounds = Annotated[One, _option("--rounds", "R", "Fresh trials of each case (default 5).", _MEASURING)]
Timeout = Annotated[One, _option("--timeout", "S", "Seconds that one phase may take (default 120).", _MEASURING)]
Seed = Annotated[One, _option("--seed", "K", "For envs, actions and the order of turns (default 0).", _MEASURING)]
Threads = Annotated[One, _option("--threads", "T", "BLAS and OpenMP threads a process (default 1).", _MEASURING)]
Out = Annotated[Path | None, _option("--out", "DIR", "The run's folder (default: a new one in results/).", None)]


def _json_object(flag: str, text: str | None) -> Any:
    if text is None:
        return None
    try:
        value = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"""{flag} is not JSON ({error}). Quote it like this: '{{"key": 1}}'.""") from None
    if not isinstance(value, dict):
        raise InputError(f"""{flag} must be a JSON object, such as '{{"key": 1}}'.""")
    return value


def settings(*, env_kwargs: One = None, backend_kwargs: One = None, **others: Any) -> dict[str, Any]:
    """The flags that were given, as a suite's keys."""
    others["kwargs"] = _json_object("--env-kwargs", env_kwargs)
    others["backend_kwargs"] = _json_object("--backend-kwargs", backend_kwargs)
    return {key: value for key, value in others.items() if value is not None and value != []}
