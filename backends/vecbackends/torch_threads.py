"""Gives torch one thread while a hand-written loop collects steps."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch


@contextmanager
def one_torch_thread() -> Iterator[None]:
    """Put it around the collecting, and not the update. torch's idle threads then leave the workers their CPUs.

    At some batch sizes, a layer's output is rounded differently on one thread. See docs/training.md.
    """
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
