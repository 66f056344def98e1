"""Has Linux refuse every write outside some folders. It needs no privilege, and version 5.13."""

import ctypes
import os
import stat
import struct
from collections.abc import Iterable
from contextlib import suppress

from vecbench.training.protection.libc import call

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_GET_VERSION = _PATH_BENEATH = 1
_PR_SET_NO_NEW_PRIVS = 38
_WRITE_FILE, _MAKE_AND_REMOVE, _REFER, _TRUNCATE = 1 << 1, 0b1_1111_1111 << 4, 1 << 13, 1 << 14


def _syscall(*arguments: int | bytes | None) -> int:
    return call("syscall", *(ctypes.c_long(own) if isinstance(own, int) else own for own in arguments))


def allow_writes_only_to(paths: Iterable[str]) -> None:
    """For this thread and all that it starts. Raises `OSError` where Landlock is not to be had."""
    version = _syscall(_CREATE_RULESET, None, 0, _GET_VERSION)
    on_files = _WRITE_FILE | (_TRUNCATE if version >= 3 else 0)
    on_folders = on_files | _MAKE_AND_REMOVE | (_REFER if version >= 2 else 0)
    ruleset = _syscall(_CREATE_RULESET, struct.pack("=Q", on_folders), 8, 0)
    for path in paths:
        with suppress(FileNotFoundError):
            place = os.open(path, os.O_PATH)
            allowed = on_folders if stat.S_ISDIR(os.fstat(place).st_mode) else on_files
            _syscall(_ADD_RULE, ruleset, _PATH_BENEATH, struct.pack("=Qi", allowed, place), 0)
            os.close(place)
    call("prctl", _PR_SET_NO_NEW_PRIVS, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    _syscall(_RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)
