"""Notices an env that pins its processes to the same few CPUs."""

from contextlib import suppress

from vecbackends.process import system


def crowding(pids: list[int], workers: int) -> str | None:
    """A warning, if the processes that narrowed their affinity have fewer CPUs between them than they could use."""
    allowed, narrowed = system.allowed_cpus(), []
    for pid in pids:
        with suppress(ProcessLookupError, PermissionError):
            if (own := system.allowed_cpus(pid)) < allowed:
                narrowed.append(own)
    shared = len(set[int]().union(*narrowed))
    if shared < min(len(narrowed), len(allowed), workers):
        return (
            f"the env narrows its processes' CPU affinity, so its workers share {shared} of {len(allowed)} CPUs, "
            "which lowers the rate: remove that pinning, or give each env a CPU of its own"
        )
    return None
