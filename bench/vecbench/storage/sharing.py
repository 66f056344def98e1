"""Takes what is private out of a run's JSON, and puts it back for the user who resumes the run."""

import base64
import json
import os
from collections.abc import Callable
from contextlib import suppress
from enum import Enum
from pathlib import Path
from typing import Any

from vecbench import privacy, sealing

Json = dict[str, Any]
_USERS_VALUES = ("kwargs", "backend_kwargs", "backend_options", "options", "check_options", "command")
"""The keys under which the user chooses the names, so that one may be `password`."""


def shareable(run: Json, hide: Callable[[str], str]) -> Json:
    """Names by which its parts refer to each other stay alike, and apart."""
    envs = list(run["plan"]["workloads"])
    names = {name: name for name in (*run["records"], *run.get("interfaces", ()), run["command"])}
    names |= dict(zip(envs, privacy.distinct(map(privacy.hide_by_position, envs)), strict=True))

    def visit(value: Any) -> Any:
        if isinstance(value, dict):
            return {
                names.get(key, key): visit(privacy.hide_values(own) if key in _USERS_VALUES else own)
                for key, own in value.items()
            }
        if isinstance(value, list | tuple):
            return [own if isinstance(own, int | float) else visit(own) for own in value]
        return names.get(value) or hide(value) if isinstance(value, str) and not isinstance(value, Enum) else value

    return dict(visit(run))


def _key_file() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state", "vecbench", "resume-key")


def sealed(run: Json) -> str | None:
    """The whole run, under a key that stays with the user. None if there is no place for one."""
    path = _key_file()
    try:
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        with (
            suppress(FileExistsError),
            os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file,
        ):
            file.write(sealing.new_key())
        return base64.b64encode(sealing.seal(json.dumps(run).encode(), path.read_text())).decode()
    except OSError:
        return None


def restored(run: Json) -> Json:
    """It has the home folder's path again, and its secrets if this user has sealed them."""
    with suppress(KeyError, TypeError, OSError, ValueError):
        run = json.loads(sealing.unseal(base64.b64decode(run["sealed"]), _key_file().read_text()))
    return dict(json.loads(json.dumps(run).replace(privacy.HOME, privacy.home_in_json())))
