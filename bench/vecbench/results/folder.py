"""A run's folder while the run is writing to it."""

import fcntl
import os
import shutil
import time
from contextlib import suppress
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import Self

from vecbench.errors import InputError
from vecbench.model.records import Run
from vecbench.results import store

RESULTS = Path("results")
PROFILES = Path("profiles")
LATEST = RESULTS / "latest"
_OUR_FILES = (
    "summary.csv",
    "report.html",
    "report.md",
    "overview.png",
    "snippet.py",
    "recommendation.json",
    "gate.json",
    "gate.md",
    "breakdown.csv",
    "explain.csv",
)
_LEAST_FREE_MB = 20
_MOST_SAVING_SHARE = 0.02


def require_usable(out: Path | None, *, resume: bool) -> None:
    """Refuse, before any work, a folder that can't take a run or holds something that a run would replace."""
    try:
        if out is not None and not (resume and (out / store.RUN_FILE).exists()):
            if (out / store.RUN_FILE).exists():
                raise InputError(
                    f"{out} holds a run already. Choose another --out. An interrupted `vecbench run` takes --resume."
                )
            if taken := [name for name in _OUR_FILES if (out / name).exists()]:
                raise InputError(f"{out} holds a {taken[0]}, which the run would replace. Choose another --out.")
        path = (out or RESULTS).absolute()
        nearest = next(folder for folder in (path, *path.parents) if folder.exists())
        if not nearest.is_dir():
            raise InputError(f"Can't write to {out or RESULTS}: {nearest} is not a folder.")
        if not os.access(nearest, os.W_OK | os.X_OK):
            raise InputError(f"Can't write to {out or RESULTS}: {nearest} is read-only. Choose another --out.")
        if (free_mb := shutil.disk_usage(nearest).free / 2**20) < _LEAST_FREE_MB:
            raise InputError(
                f"Can't write to {out or RESULTS}: its disk is full ({free_mb:.1f} MB free, and a run needs "
                f"{_LEAST_FREE_MB}). Free some space, or choose another --out."
            )
    except OSError as error:
        raise InputError(f"Can't write to {out or RESULTS}: {error.strerror}.") from None


def derived_folder(folder: Path) -> Path:
    """Make a folder for files that can be derived again, and so may be replaced. A run's own is refused."""
    if (folder / store.RUN_FILE).exists():
        raise InputError(f"{folder} holds a run. Choose another --out.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Can't write to {folder}: {error.strerror}.") from None
    return folder


def _new_folder(parent: Path) -> Path:
    parent.mkdir(exist_ok=True)
    stamp = datetime.now().strftime("%Y-%m-%d_%H-%M-%S")
    for attempt in count(1):
        with suppress(FileExistsError):
            (path := parent / (stamp if attempt == 1 else f"{stamp}_{attempt}")).mkdir()
            break
    # Some file systems have no links, and a real folder named latest is the user's.
    with suppress(OSError):
        if (latest := parent / LATEST.name).is_symlink():
            latest.unlink()
        latest.symlink_to(path.name)
    return path


class RunFolder:
    """Creates `out`, or a new folder in results/, and keeps other runs out of it."""

    def __init__(self, out: Path | None, run: Run, logs: dict[str, str]) -> None:
        self._run, self._logs = run, logs
        self._next_save_s = 0.0
        try:
            self.path = out or _new_folder(PROFILES if run.command == "profile" else RESULTS)
            self.path.mkdir(parents=True, exist_ok=True)
            self._lock = os.open(self.path, os.O_RDONLY)
        except OSError as error:
            raise InputError(f"Can't write to {out or RESULTS}: {error.strerror}.") from None
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(self._lock)
            raise InputError(f"Another run is writing to {self.path}.") from None
        except OSError:
            pass  # Some network file systems have no locks.

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self._lock)

    def checkpoint(self, always: bool = True) -> None:
        """Save the run. Optional saves get rarer as it grows, so their total cost stays linear."""
        start_s = time.monotonic()
        if not always and start_s < self._next_save_s:
            return
        for name in list(self._logs):
            with suppress(OSError):  # Writing the file then says what is wrong.
                (self.path / name).parent.mkdir(exist_ok=True)
            store.write_text(self.path / name, store.hide_home(self._logs.pop(name)))
        store.save(self._run, self.path)
        self._next_save_s = start_s + (time.monotonic() - start_s) / _MOST_SAVING_SHARE
