"""Puts a handler in place of one of Python's functions for files, wherever a module has imported it."""

import errno
import os
import shutil
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import update_wrapper
from types import ModuleType
from typing import Any

from vecbench.training.protection.shadow import error, is_below

Function = Callable[..., Any]
_PATH_KEYWORDS = ("file", "path", "database", "src", "dst")
_UNTOUCHED = ("posix", "nt", "_io", "_sqlite3")
"""Imports use these directly."""


class _Thread(threading.local):
    is_direct = False


thread = _Thread()


@contextmanager
def directly() -> Iterator[None]:
    """In this block, this thread's calls pass no handler."""
    before, thread.is_direct = thread.is_direct, True
    try:
        yield
    finally:
        thread.is_direct = before


class _Replacement:
    """Like a built-in function, and unlike one in Python, it doesn't become a method in a class."""

    def __init__(self, module: ModuleType, name: str, handler: Function) -> None:
        self._original, self._handler, self._name = getattr(module, name), handler, name
        update_wrapper(self, self._original)
        self.__module__ = module.__name__

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        if thread.is_direct:
            return self._original(*arguments, **keywords)
        paths = [keywords.pop(name) for name in _PATH_KEYWORDS if name in keywords]
        return self._handler(self._original, *arguments, *paths, **keywords)

    def __reduce__(self) -> str:
        return self._name


def replace(handlers: dict[tuple[ModuleType, str], Function]) -> None:
    """A handler gets the original, and then the call's arguments with its paths first."""
    found = {
        id(getattr(module, name)): _Replacement(module, name, handler)
        for (module, name), handler in handlers.items()
        if hasattr(module, name)
    }
    for name, module in list(sys.modules.items()):
        if type(module) is ModuleType and name not in _UNTOUCHED:
            vars(module).update({key: found[id(own)] for key, own in list(vars(module).items()) if id(own) in found})
    for able in (os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks, os.supports_effective_ids):
        able |= {found[id(function)] for function in able if id(function) in found}


def rename_or_move(rename: Callable[[], object], source: Any, target: Any) -> None:
    """A sandbox may refuse a rename as if it crossed file systems, where outside it would work."""
    try:
        rename()
    except OSError as refusal:
        if refusal.errno != errno.EXDEV:
            raise
        is_folder = os.path.isdir(source) and not os.path.islink(source)
        if is_folder and is_below(os.path.realpath(target), os.path.realpath(source)):
            raise error(errno.EINVAL, source) from None
        if not os.path.isdir(parent := os.path.dirname(os.path.abspath(target))):
            raise error(errno.ENOENT, parent) from None
        if os.path.lexists(target):
            (os.rmdir if is_folder else os.unlink)(target)
        if is_folder:
            shutil.copytree(source, target, symlinks=True)
            shutil.rmtree(source)
        else:
            shutil.copy2(source, target, follow_symlinks=False)
            os.unlink(source)
