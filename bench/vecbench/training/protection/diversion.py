"""Sends the writes that Python can see to the shadow, and stops the script at those that it can't send there."""

import builtins
import os
import shutil
import stat
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial, wraps
from types import ModuleType
from typing import Any, NoReturn, Self
from urllib.parse import quote, unquote, urlsplit

from vecbench.training.protection import shell_commands
from vecbench.training.protection.after_import import after_import
from vecbench.training.protection.replacing import Function, directly, rename_or_move, replace, thread
from vecbench.training.protection.shadow import Shadow, is_below

_WRITE_FLAGS = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_SYSTEM_FOLDERS = ("/dev/", "/proc/", "/sys/", "\\\\.\\")
_PYTHON_FOLDERS = tuple(os.path.join(prefix, "lib") for prefix in (sys.prefix, sys.base_prefix))
_AUDITED = frozenset(["open", "subprocess.Popen", "os.system"])
Choice = Callable[[str], str]
"""From a real path to the one that a function gets."""


class _Entry:
    """An `os.DirEntry` whose path is as the script would expect it."""

    def __init__(self, entry: os.DirEntry[str], folder: Any) -> None:
        self._entry, self.name = entry, os.fsencode(entry.name) if isinstance(folder, bytes) else entry.name
        self.path = os.path.join(folder, self.name)

    def __fspath__(self) -> Any:
        return self.path

    def __getattr__(self, name: str) -> Any:
        return getattr(self._entry, name)


class _Entries:
    """What `os.scandir` returns."""

    def __init__(self, entries: list[_Entry]) -> None:
        self._left = iter(entries)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> _Entry:
        return next(self._left)

    __enter__ = __iter__

    def close(self, *_: object) -> None:
        pass

    __exit__ = close


class Diversion:
    """Writes to the `passed` folders stay there. `stop` gets the path of one that can't be diverted."""

    def __init__(self, shadow: Shadow, passed: Sequence[str], stop: Callable[[str], NoReturn]) -> None:
        self._shadow, self._passed, self._stop = shadow, passed, stop

    def _real(self, path: Any, follow: bool = True) -> str | None:
        """None for a descriptor, a device, and whatever else is left alone."""
        if not (isinstance(path, str | bytes | os.PathLike) and (text := os.fsdecode(path))) or "\0" in text:
            return None
        whole = os.path.abspath(text)
        is_in_shared_folder = whole.startswith("/dev/shm/") and os.path.dirname(whole) != "/dev/shm"
        if whole.startswith(_SYSTEM_FOLDERS) and not is_in_shared_folder:
            return None
        with directly():
            real = self._shadow.name(whole, follow)
            with suppress(OSError):
                if stat.S_IFMT(os.lstat(real).st_mode) not in (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK):
                    return None
        return None if any(is_below(real, folder) for folder in self._passed) else real

    def _diverted(self, path: Any, choose: Choice, follow: bool = True) -> Any:
        if (real := self._real(path, follow)) is None:
            return path
        with directly():
            found = choose(real)
        return os.fsencode(found) if isinstance(path, bytes) else found

    def _to_read(self, path: Any, follow: bool = True) -> Any:
        if isinstance(path, str) and path.startswith(_PYTHON_FOLDERS):  # Imports look at thousands of these.
            with directly():
                if not os.path.lexists(self._shadow.copy_of(path)):
                    return path
        return self._diverted(path, self._shadow.to_read, follow)

    def _to_open(self, path: Any, writes: bool, empties: bool) -> Any:
        return self._diverted(path, partial(self._shadow.to_write, keep=not empties)) if writes else self._to_read(path)

    def _refuse_descriptors(self, keywords: dict[str, Any], path: Any) -> None:
        if any(name.endswith("dir_fd") and value is not None for name, value in keywords.items()):
            self._stop(os.fsdecode(path))

    def _read(self, function: Function, path: Any, *more: Any, follow: bool = True, **keywords: Any) -> Any:
        if keywords.get("dir_fd") is None:
            path = self._to_read(path, follow and keywords.get("follow_symlinks", True))
        return function(path, *more, **keywords)

    def _change(self, function: Function, path: Any, *more: Any, follow: bool = True, **keywords: Any) -> Any:
        self._refuse_descriptors(keywords, path)
        follow = follow and keywords.get("follow_symlinks", True)
        return function(self._diverted(path, self._shadow.to_write, follow), *more, **keywords)

    def _open(self, function: Function, path: Any, mode: str = "r", *more: Any, **keywords: Any) -> Any:
        return function(self._to_open(path, bool(set(mode) & set("wax+")), "w" in mode), mode, *more, **keywords)

    def _open_descriptor(self, function: Function, path: Any, flags: int, *more: Any, **keywords: Any) -> Any:
        if not flags & _WRITE_FLAGS:
            return self._read(function, path, flags, *more, **keywords)
        self._refuse_descriptors(keywords, path)
        return function(self._to_open(path, True, bool(flags & os.O_TRUNC)), flags, *more, **keywords)

    def _forget(self, real: str | None) -> None:
        if real is not None:
            with directly():
                self._shadow.forget(real)

    def _remove(self, function: Function, path: Any, **keywords: Any) -> None:
        self._refuse_descriptors(keywords, path)
        real = self._real(path, False)
        function(self._diverted(path, partial(self._shadow.to_remove, as_folder=function.__name__ == "rmdir"), False))
        self._forget(real)

    def _rename(self, function: Function, source: Any, target: Any, **keywords: Any) -> None:
        def rename() -> None:
            real, moved = self._real(source, False), self._diverted(source, self._shadow.to_move, False)
            to_replace = partial(self._shadow.to_remove, as_folder=stat.S_ISDIR(os.lstat(moved).st_mode))
            function(moved, self._diverted(target, to_replace, False))
            self._forget(real)

        self._refuse_descriptors(keywords, target)
        if not (os.path.lexists(source) and (same := self._real(source, False)) and same == self._real(target, False)):
            rename_or_move(rename, source, target)

    def _link(self, function: Function, source: Any, target: Any, *more: Any, **keywords: Any) -> None:
        """A hard link to a real file would let a write through."""
        self._refuse_descriptors(keywords, target)
        source = self._diverted(source, self._shadow.to_write) if function.__name__ == "link" else source
        function(source, self._diverted(target, self._shadow.to_write, False), *more, **keywords)

    def _scan(self, function: Function, path: Any = None) -> Any:
        if (real := self._real(os.curdir if path is None else path)) is None:
            return function(path)
        with directly():
            entries = [_Entry(entry, os.fspath(path or os.curdir)) for entry in self._shadow.entries(real)]
        return _Entries(entries) if function.__name__ == "scandir" else [entry.name for entry in entries]

    def _change_folder(self, function: Function, path: Any) -> None:
        function(self._diverted(path, self._shadow.to_work_in))

    def _connect(self, function: Function, database: Any, *more: Any, **keywords: Any) -> Any:
        """SQLite's log may hold the latest rows."""
        uri = urlsplit(database) if isinstance(database, str) and database.startswith("file:") else None
        path = os.fsdecode(unquote(uri.path) if uri else database)
        if path in ("", ":memory:"):
            return function(database, *more, **keywords)
        writes = not (uri and "mode=ro" in uri.query)
        path, *_ = [self._to_open(path + ending, writes, False) for ending in ("", "-wal", "-journal")]
        return function(f"file:{quote(path)}?{uri.query}" if uri else path, *more, **keywords)

    def _with_diverted_file(self, function: Function, place: int, *, writes: bool) -> Function:
        """For torch's functions, whose argument `f` is at that place."""

        @wraps(function)
        def diverted(*arguments: Any, **keywords: Any) -> Any:
            given = list(arguments)
            if "f" in keywords:
                keywords["f"] = self._to_open(keywords["f"], writes, writes)
            elif len(given) > place:
                given[place] = self._to_open(given[place], writes, writes)
            return function(*given, **keywords)

        return diverted

    def _divert_torch(self, torch: Any) -> None:
        torch.save = torch.serialization.save = self._with_diverted_file(torch.save, 1, writes=True)
        torch.jit.load = self._with_diverted_file(torch.jit.load, 0, writes=False)
        script = torch.jit.RecursiveScriptModule
        script.save = self._with_diverted_file(script.save, 1, writes=True)

    def _divert_programs(self, module: Any) -> None:
        """The file that a program such as ffmpeg is to write."""
        construct = module.Popen.__init__

        @wraps(construct)
        def diverted_construct(process: Any, args: Any, *more: Any, **keywords: Any) -> None:
            if isinstance(args, list | tuple) and shell_commands.writes_its_last_word(args) and not keywords.get("cwd"):
                args = [*args[:-1], args[-1] if os.path.isdir(args[-1]) else self._to_open(args[-1], True, False)]
            construct(process, args, *more, **keywords)

        module.Popen.__init__ = diverted_construct

    def _divert_h5py(self, module: Any) -> None:
        construct = module.File.__init__

        @wraps(construct)
        def diverted_construct(file: Any, name: Any, mode: str = "r", *more: Any, **keywords: Any) -> None:
            construct(file, self._to_open(name, mode != "r", mode == "w"), mode, *more, **keywords)

        module.File.__init__ = diverted_construct

    def _is_users(self, path: Any) -> bool:
        """Whether a write to it, as it stands, would reach a real file."""
        with directly():
            return self._real(path) is not None and not is_below(os.fsdecode(os.path.realpath(path)), self._shadow.root)

    def _audit(self, event: str, details: tuple[Any, ...]) -> None:
        if event == "open":  # As by `io.FileIO`, which no function of ours stands before.
            paths = [details[0]] if details[2] & _WRITE_FLAGS else []
        else:
            command, folder = (details[0], None) if event == "os.system" else details[1:3]
            paths = [os.path.join(os.fsdecode(folder or ""), own) for own in shell_commands.written(command)]
        for path in filter(self._is_users, paths):
            self._stop(self._shadow.real_of(os.path.abspath(os.fsdecode(path))))

    def install(self) -> None:
        def audit(event: str, details: tuple[Any, ...]) -> None:
            if event in _AUDITED and not thread.is_direct:
                self._audit(event, details)

        by_name: dict[str, Function] = {
            "stat access statvfs getxattr listxattr": self._read,
            "lstat readlink": partial(self._read, follow=False),
            "chmod chown utime truncate setxattr removexattr": self._change,
            "mkdir mkfifo lchown": partial(self._change, follow=False),
            "remove unlink rmdir": self._remove,
            "rename replace": self._rename,
            "link symlink": self._link,
            "listdir scandir": self._scan,
            "open": self._open_descriptor,
            "chdir": self._change_folder,
        }
        handlers: dict[tuple[ModuleType, str], Function] = {(builtins, "open"): self._open}
        handlers |= {(os, name): handler for names, handler in by_name.items() for name in names.split()}
        if os.name == "nt":  # From Python 3.12 on, these are written in C.
            handlers |= {(os.path, name): self._read for name in ("exists", "isfile", "isdir")}
            vars(sys.modules["_winapi"]).pop("CopyFile2", None)
        replace(handlers)
        # `rmtree` would otherwise go by descriptors, behind which the shadow can't be put.
        vars(shutil).update(_use_fd_functions=False, _rmtree_impl=vars(shutil).get("_rmtree_unsafe"))
        after_import("sqlite3.dbapi2", lambda module: replace({(module, "connect"): self._connect}))
        after_import("torch", self._divert_torch)
        after_import("subprocess", self._divert_programs)
        after_import("h5py", self._divert_h5py)
        sys.addaudithook(audit)
