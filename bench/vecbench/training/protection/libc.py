"""Linux's calls that Python's `os` lacks."""

import ctypes
import os


def call(name: str, *arguments: object) -> int:
    result: int = ctypes.CDLL(None, use_errno=True)[name](*arguments)
    if result < 0:
        raise OSError(number := ctypes.get_errno(), os.strerror(number))
    return result
