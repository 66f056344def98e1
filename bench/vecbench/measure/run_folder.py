"""A run's folder while the run is writing to it."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import Self

from vecbench import privacy
from vecbench.errors import InputError
from vecbench.host.systems import host
from vecbench.model import Run
from vecbench.storage import store
from vecbench.storage.folders import LATEST, RESULTS, require_usable

_MOST_SAVING_SHARE = 0.02
_claimed: set[Path] = set()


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


def _lock(path: Path) -> int:
    try:
        path.mkdir(parents=True, exist_ok=True)
        return host.lock_folder(path)
    except BlockingIOError:
        raise InputError(f"Another run is writing to {path}. Choose another --out.") from None
    except OSError as error:
        raise InputError(f"Can't write to {path}: {error.strerror}.") from None


@contextmanager
def claimed(out: Path | None, *, resume: bool = False) -> Iterator[None]:
    """Refuse a folder that can't take a run, and keep other commands out of it from now on.

    If it has to be made, and no run gets stored in it, it is removed again.
    """
    require_usable(out, resume=resume)
    if out is None:
        yield
        return
    made = [folder for folder in (out, *out.parents) if not folder.exists()]
    lock = _lock(out)
    try:
        _claimed.add(out)
        require_usable(out, resume=resume)  # Another command may have ended just now.
        yield
    finally:
        _claimed.remove(out)
        os.close(lock)
        with suppress(OSError):
            for folder in made:
                folder.rmdir()


class RunFolder:
    """Creates `out`, or a new folder in `parent`, and keeps other runs out of it."""

    def __init__(self, out: Path | None, run: Run, logs: dict[str, str], parent: Path = RESULTS) -> None:
        self._run, self._logs = run, logs
        self._next_save_s = 0.0
        try:
            self.path = out or _new_folder(parent)
        except OSError as error:
            raise InputError(f"Can't write to {parent}: {error.strerror}.") from None
        self._lock = None if out in _claimed else _lock(self.path)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._lock is not None:
            os.close(self._lock)

    def checkpoint(self, always: bool = True) -> None:
        """Save the run. Optional saves get rarer as it grows, so their total cost stays linear."""
        start_s = time.monotonic()
        if not always and start_s < self._next_save_s:
            return
        for name in list(self._logs):
            store.write_text(self.path / name, privacy.hide(self._logs.pop(name)))
        store.save(self._run, self.path)
        self._next_save_s = start_s + (time.monotonic() - start_s) / _MOST_SAVING_SHARE
