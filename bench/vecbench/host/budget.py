"""How much CPU and memory this process may really use."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path

import psutil

from vecbackends.process.limits import cgroup_folders, cpu_budget, parse_limit, read_text
from vecbench.model import Budget


def _memory_limits_mb(root: Path, environ: Mapping[str, str]) -> Iterator[tuple[float, str]]:
    yield psutil.virtual_memory().available / 2**20, "available memory"
    for folder in cgroup_folders(root, "memory"):
        for name in ("memory.max", "memory.limit_in_bytes"):
            if limit := parse_limit(read_text(folder / name)):
                yield limit / 2**20, "cgroup limit"
    if per_node := parse_limit(environ.get("SLURM_MEM_PER_NODE", "")):
        yield per_node, "SLURM_MEM_PER_NODE"
    if per_cpu := parse_limit(environ.get("SLURM_MEM_PER_CPU", "")):
        cpus = parse_limit(environ.get("SLURM_CPUS_ON_NODE") or environ.get("SLURM_CPUS_PER_TASK", ""))
        yield per_cpu * (cpus or 1), "SLURM_MEM_PER_CPU"


def read_budget(root: Path = Path("/"), environ: Mapping[str, str] = os.environ) -> Budget:
    cpus, cpus_source = cpu_budget(root, environ)
    memory_mb, memory_source = min(_memory_limits_mb(root, environ), key=lambda limit: limit[0])
    return Budget(float(cpus), cpus_source, round(memory_mb), memory_source)
