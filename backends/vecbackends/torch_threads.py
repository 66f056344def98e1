"""Gives torch one thread while a hand-written loop collects steps."""

import ctypes
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import TypeVar

import torch

Item = TypeVar("Item")


@cache
def _library() -> ctypes.CDLL:
    return ctypes.CDLL(torch._C.__file__)


def _mkl_restorer() -> Callable[[], object]:
    """By default, MKL takes no more threads than a matrix is worth. `torch.set_num_threads` turns that off for good.

    torch has no call for it, so this uses MKL's, in the builds that show them: those for Linux on x86.
    """
    try:
        return partial(_library().MKL_Set_Dynamic, _library().mkl_serv_get_dynamic())
    except AttributeError:
        return lambda: None


@contextmanager
def one_torch_thread() -> Iterator[None]:
    """Put it around the collecting, and not the update. torch's idle threads then leave the workers their CPUs.

    At some batch sizes, a layer's output is rounded differently on one thread. See docs/training.md.
    """
    threads, restore_mkl = torch.get_num_threads(), _mkl_restorer()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
        restore_mkl()


def on_one_torch_thread(items: Iterable[Item]) -> Iterator[Item]:
    """`one_torch_thread` for as long as a loop runs: `for step in on_one_torch_thread(range(num_steps))`."""
    with one_torch_thread():
        yield from items
