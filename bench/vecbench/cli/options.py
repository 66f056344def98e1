"""The flags that several commands share. They stay text here: the suite's schema validates them."""

import json
import shlex
import time
from pathlib import Path
from typing import Annotated, Any

import psutil
import typer

from vecbench.errors import InputError
from vecbench.model import limits

_AXES, _ENV, _MEASURING = "Axes (repeat the flag, or give a comma list)", "For each env given", "Measuring"
_LONGEST_START_S = 10.0
"""A process that is older than this was not started for the command."""


def option(flag: str, metavar: str, text: str, panel: str | None) -> Any:
    return typer.Option(flag, metavar=metavar, help=text, rich_help_panel=panel, show_default=False)


def seconds_option(default: float) -> Any:
    return option("--seconds", "S", f"Timed seconds a trial (default {default:g}).", _MEASURING)


def rounds_option(default: int) -> Any:
    return option("--rounds", "R", f"Fresh trials of each case (default {default}).", _MEASURING)


Many = list[str] | None
One = str | None
ENV_FORMS = "A Gymnasium id, synthetic, module:EnvId, module:callable or file.py:callable."

Suite = Annotated[One, typer.Argument(help="A built-in suite (see `vecbench list`) or a TOML file.")]
Env = Annotated[Many, option("--env", "E", ENV_FORMS, _AXES)]
Backend = Annotated[Many, option("--backend", "B", "See `vecbench list`. The first is the reference.", _AXES)]
NumEnvs = Annotated[Many, option("--num-envs", "N", "Envs stepped together.", _AXES)]
Workers = Annotated[Many, option("--workers", "W", "Threads or processes, where the backend has a choice.", _AXES)]
EnvsPerWorker = Annotated[Many, option("--envs-per-worker", "K", "Instead of --workers.", _AXES)]
BatchSize = Annotated[Many, option("--batch-size", "N", "Envs a call, for envpool-async.", _AXES)]
StartMethod = Annotated[Many, option("--start-method", "M", "fork, forkserver (default) or spawn.", _AXES)]
PolicyMs = Annotated[Many, option("--policy-ms", "X", "CPU time spent between calls, as inference would.", _AXES)]
EnvKwargs = Annotated[One, option("--env-kwargs", "JSON", """Such as '{"size": 64}'.""", _ENV)]
Wrapper = Annotated[Many, option("--wrapper", "module:Class", "Repeat for several, innermost first.", _ENV)]
Actions = Annotated[
    One,
    option("--actions", "A", "random (default), mask:INFO_KEY, mask-method:NAME or module:callable.", _ENV),
]
BackendKwargs = Annotated[
    One, option("--backend-kwargs", "JSON", """Such as '{"gym-async": {"copy": false}}'.""", _MEASURING)
]
Seconds = Annotated[One, option("--seconds", "S", "Timed seconds a trial (1 if you give --rounds).", _MEASURING)]
Rounds = Annotated[One, option("--rounds", "R", "Fresh trials of each case (5 if you give --seconds).", _MEASURING)]
Timeout = Annotated[One, option("--timeout", "S", "Seconds that one phase may take (default 120).", _MEASURING)]
Seed = Annotated[One, option("--seed", "K", "For envs, actions and the order of turns (default 0).", _MEASURING)]
Threads = Annotated[One, option("--threads", "T", "BLAS and OpenMP threads a process (default 1).", _MEASURING)]
Out = Annotated[Path | None, option("--out", "DIR", "The run's folder (default: a new one in results/).", None)]
Budget = Annotated[float, typer.Option(metavar="SECONDS", help="For the whole command.")]

_AS_NAMED = ("num_envs", "workers", "envs_per_worker", "batch_size", "start_method", "policy_ms", "actions")
_SUITE_KEYS = {"env": "envs", "backend": "backends", "wrapper": "wrappers"} | {
    name: name for name in (*_AS_NAMED, "seconds", "rounds", "timeout", "seed", "threads")
}


def json_object(flag: str, text: str | None) -> Any:
    if text is None:
        return None
    try:
        value = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"""{flag} is not JSON ({error}). Quote it like this: '{{"key": 1}}'.""") from None
    if not isinstance(value, dict):
        raise InputError(f"""{flag} must be a JSON object, such as '{{"key": 1}}'.""")
    return value


def settings(context: typer.Context) -> dict[str, Any]:
    """Those of the command's flags that are a suite's settings and were given, under the suite's keys."""
    given = {key: context.params.get(flag) for flag, key in _SUITE_KEYS.items()}
    given["kwargs"] = json_object("--env-kwargs", context.params.get("env_kwargs"))
    given["backend_kwargs"] = json_object("--backend-kwargs", context.params.get("backend_kwargs"))
    return {key: value for key, value in given.items() if value is not None and value not in ([], ())}


def budget_start_s(budget_s: float) -> float:
    """When this command began, on the monotonic clock. Raises `InputError` for a budget out of range."""
    if not 0 < budget_s <= limits.MAX_TIMEOUT_S:
        raise InputError(f"--budget must be above 0 and at most {limits.MAX_TIMEOUT_S:,} seconds.")
    return command_start_s()


def command_start_s() -> float:
    """When this command began, on the monotonic clock."""
    return time.monotonic() - min(_LONGEST_START_S, time.time() - psutil.Process().create_time())


def invocation(context: typer.Context) -> str:
    """The command line that does the same again, into a new folder."""
    words = ["vecbench", context.info_name or ""]
    for parameter in context.command.params:
        value = context.params.get(parameter.name or "")
        if parameter.name == "out" or value in (None, False, parameter.default):
            continue
        flag = [parameter.opts[0]] if parameter.opts[0].startswith("-") else []
        for each in value if isinstance(value, list | tuple) else [value]:
            words += flag if each is True else [*flag, str(each)]
    return shlex.join(words)
