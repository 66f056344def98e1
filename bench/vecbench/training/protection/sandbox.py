"""Where one run of a script writes instead of to the user's files, and how it is made to."""

import builtins
import errno
import importlib
import json
import os
import shlex
import sys
import tempfile
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import StrEnum, auto
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

from vecbench.errors import InputError
from vecbench.training.protection import landlock, overlay, replacing, trackers
from vecbench.training.protection.diversion import Diversion
from vecbench.training.protection.replacing import Function
from vecbench.training.protection.shadow import Shadow

VARIABLE = "VECBENCH_SANDBOX"


class Means(StrEnum):
    """The strongest comes first."""

    OVERLAY = auto()
    LANDLOCK = auto()
    """The copy, and the kernel refuses any write outside it."""
    COPY = auto()


@dataclass(frozen=True)
class Sandbox:
    means: Means
    folder: Path
    """A scratch folder. A later process that enters the same one sees the earlier one's writes."""
    sockets: str = ""
    """The folder in which multiprocessing has its own."""

    @property
    def messages(self) -> Path:
        """The one folder in which the runner sees what the script writes."""
        return self.folder / "messages"

    @property
    def _temporary(self) -> Path:
        return self.folder / "t"  # A socket's path may have only 103 letters.

    @property
    def _shadow(self) -> Shadow:
        return Shadow(str(self.folder))

    def real_path(self, path: str) -> str:
        """The user's name for a file that the script knows by its copy's."""
        return self._shadow.real_of(path)

    def real_paths_in(self, text: str) -> str:
        return text.replace(self._shadow.root + os.sep * (os.name == "nt"), "")

    @property
    def undiverted_write(self) -> str | None:
        """The path because of which the script has to stop."""
        path = self.messages / "undiverted"
        return os.fsdecode(path.read_bytes().partition(b"\0")[0]) if path.exists() else None

    def variables(self) -> dict[str, str]:
        found = {
            VARIABLE: json.dumps([self.means, str(self.folder), self.sockets]),
            **trackers.variables(self._temporary),
        }
        if self.means is not Means.OVERLAY:
            found |= dict.fromkeys(["TMPDIR", "TEMP", "TMP"], str(self._temporary))
            found |= {"PYTHONDONTWRITEBYTECODE": "1", "GIT_OPTIONAL_LOCKS": "0"}
            found["TRITON_CACHE_DIR"] = str(self._temporary / "triton")  # C code loads what Python writes there.
            root = shlex.quote(self._shadow.root)  # bash takes a function from here, which keeps `cd` in the copy.
            found["BASH_FUNC_cd%%"] = f'() {{ builtin cd "$@" && {{ builtin cd {root}"$PWD" 2>/dev/null || :; }}; }}'
        return found

    @classmethod
    def inherited(cls) -> "Sandbox | None":
        if VARIABLE not in os.environ:
            return None
        means, folder, sockets = json.loads(os.environ[VARIABLE])
        return cls(Means(means), Path(folder), sockets)

    def move_in(self, working_folder: str) -> None:
        """For this process, which has one thread, and all that it starts. An overlay takes one such at a time."""
        import multiprocessing.util  # Only now, since every Python of a script imports this module.

        try:
            self.enter(working_folder, multiprocessing.util.get_temp_dir())
        except OSError as error:
            raise InputError(error.strerror or str(error)) from None

    def enter(self, working_folder: str, sockets: str) -> None:
        for folder in (self.messages, self._temporary, self.folder / "gone"):
            folder.mkdir(exist_ok=True)
        if self.means is Means.OVERLAY:
            overlay.enter(self.folder, Path.cwd(), self.messages)
            os.chdir(working_folder)
        else:
            if self.means is Means.LANDLOCK:
                landlock.allow_writes_only_to([str(self.folder), sockets, "/dev", "/proc", "/proc/self/fd/1"])
            os.chdir(self._shadow.to_work_in(self._shadow.name(working_folder)))
            sys.dont_write_bytecode = True
        entered = replace(self, sockets=sockets)
        os.environ.update(entered.variables())
        tempfile.tempdir = None
        importlib.invalidate_caches()
        entered.guard()

    def guard(self) -> None:
        """What each Python process in it does first."""
        trackers.overrule_arguments(self._temporary)
        if self.means is Means.OVERLAY:
            writers = [(builtins, "open"), *((os, name) for name in ("open", "mkdir", "remove", "unlink", "rmdir"))]
            renamers = dict.fromkeys([(os, "rename"), (os, "replace")], partial(self._notice, self._rename))
            replacing.replace({**dict.fromkeys(writers, self._notice), **renamers})
        else:
            with suppress(OSError):  # A shell script may have gone to a real folder.
                os.chdir(self._shadow.to_work_in(self._shadow.name(os.curdir)))
            Diversion(self._shadow, [str(self.folder), *filter(None, [self.sockets])], self._stop).install()

    def _stop(self, path: str) -> NoReturn:
        with replacing.directly(), (self.messages / "undiverted").open("ab") as file:  # Several processes may stop.
            file.write(os.fsencode(path) + b"\0")
        raise PermissionError(errno.EACCES, "vecbench can't divert this write", path)

    @staticmethod
    def _rename(function: Function, source: Any, target: Any, **keywords: Any) -> None:
        replacing.rename_or_move(partial(function, source, target, **keywords), source, target)

    def _notice(self, function: Function, /, *arguments: Any, **keywords: Any) -> Any:
        """An overlay can't take another user's or group's files, and what it doesn't cover is read-only."""
        try:
            return function(*arguments, **keywords)
        except OSError as error:
            if error.errno in (errno.EOVERFLOW, errno.EROFS) and isinstance(error.filename, str | bytes | os.PathLike):
                self._stop(os.path.abspath(os.fsdecode(error.filename2 or error.filename)))
            raise
