"""A copy-on-write view of the file system, where the system has no overlay.

A changed file lies in the shadow, at its real path below `files`. A deleted one has a mark in `gone`. All state is on
disk, so the script's processes share one view. A *stand-in* is a link from the shadow to the real thing: it lets C code
read what was too large to copy, and Python never sees it.

Paths are plain strings here, since every `open` and `stat` of the script passes through.
"""

import errno
import hashlib
import os
import shutil
from contextlib import suppress
from itertools import islice
from os.path import basename, dirname, isdir, islink, join, lexists, realpath

_MOST_ENTRIES, _MOST_IN_A_FOLDER = 4000, 1000
_MOST_BYTES, _MOST_IN_A_FILE = 2**28, 2**26
_NEVER_COPIED = {"__pycache__", "node_modules"}
_IN_AN_INSTALLATION = {"pyvenv.cfg", "conda-meta"}


def is_below(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder + os.sep)


def error(number: int, path: str) -> OSError:
    return OSError(number, os.strerror(number), path)


def _resolved(path: str, follow: bool) -> str:
    return realpath(path) if follow else join(realpath(dirname(path)), basename(path))


def _first_entries(folder: str) -> list[os.DirEntry[str]]:
    """One more than a folder that is copied may have."""
    with suppress(OSError), os.scandir(folder) as entries:
        return list(islice(entries, _MOST_IN_A_FOLDER + 1))
    return []


class Shadow:
    def __init__(self, folder: str) -> None:
        self.root, self._gone = join(folder, "files"), join(folder, "gone")

    def copy_of(self, real: str) -> str:
        drive, rest = os.path.splitdrive(real)
        return os.path.normpath(join(self.root, drive.replace(":", "").replace("\\\\", "UNC\\"), rest.lstrip(os.sep)))

    def real_of(self, path: str) -> str:
        """The inverse of `copy_of`. Any other path stays as it is."""
        if not is_below(path, self.root):
            return path
        rest = path.removeprefix(self.root) or os.sep
        if os.name != "nt":
            return rest
        drive, _, rest = rest.lstrip("\\").partition("\\")
        return f"\\\\{rest}" if drive == "UNC" else f"{drive}:\\{rest}"

    def name(self, path: str, follow: bool = True) -> str:
        """Its real path, after the links in the shadow and then the real ones."""
        in_shadow = _resolved(self.copy_of(self.real_of(os.path.abspath(path))), follow)
        real = self.real_of(in_shadow)
        if real != in_shadow and lexists(in_shadow):
            return real
        resolved = self.real_of(_resolved(real, follow))
        return real if resolved == real else self.name(resolved, follow)

    def _mark(self, real: str) -> str:
        return join(self._gone, hashlib.sha256(os.fsencode(os.path.normcase(real))).hexdigest())

    def _stands_in(self, real: str) -> bool:
        return islink(copy := self.copy_of(real)) and os.readlink(copy).removeprefix("\\\\?\\") == real

    def has_copy(self, real: str) -> bool:
        copy = self.copy_of(real)
        return lexists(copy) and not self._stands_in(real) and realpath(dirname(copy)) == dirname(copy)

    def _has_original(self, real: str) -> bool:
        """In a folder that was filled, one without a copy or a stand-in has been deleted, as by a child process."""
        if not lexists(real) or lexists(self._mark(real)):
            return False
        return lexists(self.copy_of(real)) or not lexists(f"{self._mark(dirname(real))}.whole")

    def to_read(self, real: str) -> str:
        return self.copy_of(real) if self.has_copy(real) or not self._has_original(real) else real

    def to_write(self, real: str, *, keep: bool = True) -> str:
        """Its copy, which exists if the script has seen it exist. Without `keep`, that may be empty."""
        copy = self.copy_of(real)
        if self.has_copy(real):
            return copy
        if dirname(real) == real:
            os.makedirs(copy, exist_ok=True)
            return copy
        self.to_write(dirname(real))
        had_stand_in, has_original = self._stands_in(real), self._has_original(real)
        with suppress(FileExistsError):  # Another process of the script may be doing the same.
            if had_stand_in:
                with suppress(FileNotFoundError, IsADirectoryError):
                    os.unlink(copy)
            if not has_original:
                return copy
            if islink(real):
                os.symlink(os.readlink(real), copy)
            elif isdir(real):
                os.mkdir(copy)
                for entry in _first_entries(real) if had_stand_in else ():
                    self._stand_in(entry.path)
            elif keep:
                shutil.copy2(real, draft := f"{self._mark(real)}.{os.getpid()}")
                os.replace(draft, copy)
            else:
                open(copy, "x").close()
        return copy

    def forget(self, real: str) -> None:
        """Hide the original, once its copy has been deleted or renamed."""
        if lexists(real):
            open(self._mark(real), "w").close()

    def entries(self, real: str) -> list[os.DirEntry[str]]:
        if not self.has_copy(real):
            return list(os.scandir(self.to_read(real)))
        found = {own.name: own for own in os.scandir(self.copy_of(real)) if not self._stands_in(join(real, own.name))}
        originals = os.scandir(real) if self._has_original(real) and isdir(real) else ()
        return [*found.values(), *(own for own in originals if own.name not in found and self._has_original(own.path))]

    def to_remove(self, real: str, *, as_folder: bool) -> str:
        """Its copy may be empty, so whatever would keep that from being removed is raised now."""
        is_folder = isdir(seen := self.to_read(real)) and not islink(seen)
        if lexists(seen) and is_folder != as_folder:
            raise error(errno.EISDIR if is_folder else errno.ENOTDIR, real)
        if is_folder and self.entries(real):
            raise error(errno.ENOTEMPTY, real)
        return self.to_write(real, keep=False)

    def to_move(self, real: str) -> str:
        """A real folder can't be renamed, as on an overlay."""
        if self._has_original(real) and isdir(real) and not islink(real):
            raise error(errno.EXDEV, real)
        return self.to_write(real)

    def _stand_in(self, real: str) -> None:
        with suppress(OSError):  # Windows lets few users make links.
            if self._has_original(real):
                os.symlink(real, self.copy_of(real), isdir(real))

    def to_work_in(self, real: str) -> str:
        """A copy of the folder in which C code and child processes find their files too, and those above it."""
        is_new, copy = not lexists(filled := f"{self._mark(real)}.filled"), self.to_write(real)
        if is_new and isdir(copy):
            open(filled, "w").close()
            self._fill(real)
            while real != (real := dirname(real)):
                for entry in _first_entries(real):
                    if entry.name == ".git" and entry.is_dir() and not self.has_copy(entry.path):
                        self._fill(entry.path)
                    self._stand_in(entry.path)
        return copy

    def _borrow_objects(self, real: str) -> None:
        """git then reads the real ones, and adds its new ones to the copy."""
        os.makedirs(info := join(self.to_write(real), "info"), exist_ok=True)
        with open(join(info, "alternates"), "wb") as file:
            file.write(os.fsencode(real))

    def _fill(self, top: str) -> None:
        """The nearest folders and the smallest files are copied. The rest get stand-ins."""
        folders, files, entries_left, bytes_left = [top], list[tuple[int, str]](), _MOST_ENTRIES, _MOST_BYTES
        for folder in folders:
            if folder.endswith(join(os.sep, ".git", "objects")):
                self._borrow_objects(folder)
                continue
            entries = _first_entries(folder)
            is_large = len(entries) > min(_MOST_IN_A_FOLDER, entries_left)
            is_installation = any(entry.name in _IN_AN_INSTALLATION for entry in entries)
            is_gits = ".git" in folder.split(os.sep) and len(entries) <= _MOST_IN_A_FOLDER
            if folder != top and not is_gits and (is_large or is_installation or basename(folder) in _NEVER_COPIED):
                self._stand_in(folder)
                continue
            self.to_write(folder)
            entries_left -= len(entries)
            for entry in os.scandir(folder) if is_large else entries:
                if entry.is_dir(follow_symlinks=False):
                    folders += [entry.path] if entry.path != dirname(self.root) else []
                elif entry.is_symlink() or entry.is_file():
                    files.append((entry.stat(follow_symlinks=False).st_size, entry.path))
                else:
                    self._stand_in(entry.path)
        for number, (size, path) in enumerate(sorted(files)):
            with suppress(OSError):
                if number < _MOST_ENTRIES and size <= min(_MOST_IN_A_FILE, bytes_left):
                    bytes_left -= size
                    self.to_write(path)
            self._stand_in(path)  # This leaves a copy alone.
        for folder in filter(self.has_copy, folders):
            with suppress(OSError):
                if set(os.listdir(folder)) <= set(os.listdir(self.copy_of(folder))):
                    open(f"{self._mark(folder)}.whole", "w").close()
