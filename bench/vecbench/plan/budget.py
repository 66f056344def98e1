"""How much CPU and memory this process may really use."""

import math
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import psutil


@dataclass(frozen=True)
class Budget:
    cpus: float
    cpus_source: str
    memory_mb: float
    memory_source: str

    @property
    def whole_cpus(self) -> int:
        return math.ceil(self.cpus)


def read_text(path: Path) -> str:
    """A kernel file's content, or nothing where this kernel lacks or hides it."""
    try:
        return path.read_text().strip()
    except OSError:
        return ""


def _number(text: str) -> float | None:
    """A positive limit. Kernels write "max" or -1 for none."""
    return float(text) if re.fullmatch("[0-9]+", text) and int(text) > 0 else None


def _cgroup_folders(root: Path, controller: str) -> Iterator[Path]:
    """This process's cgroup and those above it, in both versions: a limit on any of them applies."""
    for line in read_text(root / "proc/self/cgroup").splitlines():
        _, controllers, own = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            mount, relative = root / "sys/fs/cgroup" / controllers, Path(own.lstrip("/"))
            yield from (mount / folder for folder in (relative, *relative.parents))


def _cpu_limits(root: Path, environ: Mapping[str, str]) -> Iterator[tuple[float, str]]:
    yield len(os.sched_getaffinity(0)), "CPU affinity"
    for folder in _cgroup_folders(root, "cpu"):
        version_1 = [read_text(folder / f"cpu.cfs_{part}_us") for part in ("quota", "period")]
        for pair in (read_text(folder / "cpu.max").split(), version_1):
            if len(pair) == 2 and (quota := _number(pair[0])) and (period := _number(pair[1])):
                yield quota / period, "cgroup quota"
    for name in ("SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE"):
        if cpus := _number(environ.get(name, "")):
            yield cpus, name


def _memory_limits_mb(root: Path, environ: Mapping[str, str]) -> Iterator[tuple[float, str]]:
    yield psutil.virtual_memory().available / 2**20, "available memory"
    for folder in _cgroup_folders(root, "memory"):
        for name in ("memory.max", "memory.limit_in_bytes"):
            if limit := _number(read_text(folder / name)):
                yield limit / 2**20, "cgroup limit"
    if per_node := _number(environ.get("SLURM_MEM_PER_NODE", "")):
        yield per_node, "SLURM_MEM_PER_NODE"
    if per_cpu := _number(environ.get("SLURM_MEM_PER_CPU", "")):
        cpus = _number(environ.get("SLURM_CPUS_ON_NODE") or environ.get("SLURM_CPUS_PER_TASK", ""))
        yield per_cpu * (cpus or 1), "SLURM_MEM_PER_CPU"


def read_budget(root: Path = Path("/"), environ: Mapping[str, str] = os.environ) -> Budget:
    cpus, cpus_source = min(_cpu_limits(root, environ), key=lambda limit: limit[0])
    memory_mb, memory_source = min(_memory_limits_mb(root, environ), key=lambda limit: limit[0])
    return Budget(float(cpus), cpus_source, round(memory_mb), memory_source)
