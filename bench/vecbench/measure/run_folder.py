"""A run's folder while the run is writing to it."""

import fcntl
import os
import time
from contextlib import suppress
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import Self

from vecbench.errors import InputError
from vecbench.model.run import Run
from vecbench.storage import store
from vecbench.storage.folders import LATEST, PROFILES, RESULTS

_MOST_SAVING_SHARE = 0.02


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
