"""How many CPUs this process may really use, and how envs are shared among workers."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from vecbackends.process import system


def read_text(path: Path) -> str:
    """A kernel file's content, or nothing where this kernel lacks or hides it."""
    try:
        return path.read_text().strip()
    except OSError:
        return ""


def parse_limit(text: str) -> float | None:
    """A positive limit. Kernels write "max" or -1 for none."""
    return float(text) if re.fullmatch("[0-9]+", text) and int(text) > 0 else None


def cgroup_folders(root: Path, controller: str) -> Iterator[Path]:
    """This process's cgroup and those above it, in both versions: a limit on any of them applies."""
    for line in read_text(root / "proc/self/cgroup").splitlines():
        _, controllers, own = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            # In version 1, a mount's name may have the controllers in another order, or only one of them.
            top = root / "sys/fs/cgroup"
            mounts = [own for own in top.glob("*") if controller in own.name.split(",")] if controllers else [top]
            relative = Path(own.lstrip("/"))
            yield from (mount / folder for mount in mounts for folder in (relative, *relative.parents))


def _cpu_limits(root: Path, environ: Mapping[str, str]) -> Iterator[tuple[float, str]]:
    yield len(system.allowed_cpus()), "CPU affinity"
    for folder in cgroup_folders(root, "cpu"):
        version_1 = [read_text(folder / f"cpu.cfs_{part}_us") for part in ("quota", "period")]
        for pair in (read_text(folder / "cpu.max").split(), version_1):
            if len(pair) == 2 and (quota := parse_limit(pair[0])) and (period := parse_limit(pair[1])):
                yield quota / period, "cgroup quota"
    for name in ("SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE"):
        if cpus := parse_limit(environ.get(name, "")):
            yield cpus, name


def cpu_budget(root: Path = Path("/"), environ: Mapping[str, str] = os.environ) -> tuple[float, str]:
    """The least of affinity, cgroup quota and SLURM allocation, and which of them it is."""
    return min(_cpu_limits(root, environ), key=lambda limit: limit[0])


def split_envs(num_envs: int, count: int) -> list[range]:
    """All the envs, in `count` runs whose lengths differ by at most one. The first is among the shortest."""
    return [range(num_envs * index // count, num_envs * (index + 1) // count) for index in range(count)]
