"""Temporary folders that the next command clears, if the one that made them was killed."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from vecbench.host.systems import host

_PREFIX, _MARK = "vecbench-", ".vecbench-scratch"
"""A user's own folder may have the prefix, but not the mark."""


def remove(folder: Path) -> None:
    """An overlay leaves folders that even their owner may not enter. Links are not followed."""
    with suppress(OSError):  # A kill halfway may leave it without the mark inside, so its name gets one.
        folder = folder.rename(folder.with_suffix(_MARK))
    for parent, names, _ in os.walk(folder):
        for name in names:
            if not (path := Path(parent, name)).is_symlink():
                with suppress(OSError):
                    path.chmod(0o700)
    shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def folder() -> Iterator[Path]:
    """Only this user can enter it. It is locked for as long as this process or a fork of it lives."""
    path = Path(tempfile.mkdtemp(prefix=_PREFIX)).resolve()
    try:
        lock = host.lock_folder(path)
        try:
            if _is_locked(path):  # Where the file system has no locks, it could be taken for abandoned.
                (path / _MARK).touch()
            yield path
        finally:
            os.close(lock)
    finally:
        remove(path)


def _is_locked(path: Path) -> bool:
    try:
        os.close(host.lock_folder(path))
    except BlockingIOError:
        return True
    return False


def clear_abandoned() -> None:
    for path in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        with suppress(OSError):
            is_ours = not path.is_symlink() and (os.name == "nt" or path.stat().st_uid == os.getuid())
            if is_ours and (path.suffix == _MARK or (path / _MARK).exists()) and not _is_locked(path):
                remove(path)
