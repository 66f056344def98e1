"""Notices an env that pins its processes to the same few CPUs."""

import os
from contextlib import suppress


def crowding(pids: list[int], workers: int) -> str | None:
    """A warning, if the processes that narrowed their affinity have fewer CPUs between them than they could use."""
    allowed, narrowed = os.sched_getaffinity(0), []
    for pid in pids:
        with suppress(ProcessLookupError, PermissionError):
            if (own := os.sched_getaffinity(pid)) < allowed:
                narrowed.append(own)
    shared = len(set[int]().union(*narrowed))
    if shared < min(len(narrowed), len(allowed), workers):
        return (
            f"the env narrows its processes' CPU affinity, so its workers share {shared} of {len(allowed)} CPUs, "
            "which lowers the rate: remove that pinning, or give each env a CPU of its own"
        )
    return None
