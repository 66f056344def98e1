"""What would distort a run on this machine. `doctor` lists these, and a run repeats them."""

import os
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path

import psutil

from vecbackends.process.environment_variables import MPI_PREFIXES
from vecbench.host.systems import host
from vecbench.model import Machine, is_busy


def machine_warnings(
    machine: Machine, other_cpus: float = 0, environ: Mapping[str, str] = os.environ, root: Path = Path("/")
) -> Iterator[str]:
    """Each is a sentence that says what is wrong, and one with the remedy."""
    budget = machine.budget
    if machine.tracer:
        yield (
            f"These results are taken under a tracer ({machine.tracer}), which competes for the CPUs. "
            "Run without the debugger for figures to rely on."
        )
    if is_busy(other_cpus, machine):
        yield f"Other programs are using {other_cpus:.1f} CPUs. Stop them: parallel backends suffer most."
    if budget.cpus < machine.logical_cpus:
        yield (
            f"The machine shows {machine.logical_cpus} CPUs, but the budget is {budget.cpus:g} "
            f"({budget.cpus_source}). Size workers by the budget, not by os.cpu_count()."
        )
    if budget.cpus_source == "cgroup quota":
        yield (
            "A CPU quota lets short bursts run faster than it allows on average, which flatters parallel "
            "backends that take turns. Confirm with --no-interleave, or limit CPUs by cpuset instead."
        )
    if machine.physical_cores and budget.cpus > machine.physical_cores:
        yield (
            f"The {machine.logical_cpus} CPUs are threads of {machine.physical_cores} cores. "
            f"Expect small gains from more than {machine.physical_cores} workers."
        )
    if (battery := psutil.sensors_battery()) and battery.power_plugged is False:
        yield "The machine is on battery power, which lowers its clock speeds. Plug it in."
    if host.has_mixed_cores(root):
        yield (
            "The CPU has fast and slow cores, and a call in lockstep waits for its slowest worker. "
            "Add the number of fast cores to --workers, and expect wide intervals."
        )
    governor = host.cpu_governor(root)
    if governor not in ("", "performance"):
        yield f"The CPU governor is {governor}, so clock speeds follow the load. Set it to performance."
    if changed := [f"{name}={value}" for name, value in machine.inherited_threads.items() if value != "1"]:
        yield (
            f"{', '.join(changed)} is set, but trials get the run's own limit of threads, 1 unless you pass "
            "--threads. Use that limit when you train, or each worker starts that many threads."
        )
    if any(name.startswith(MPI_PREFIXES) for name in environ):
        yield "This looks like an MPI job. Trials don't get its variables; start one rank only, or ranks compete."
    for name in ("PYTHONDEVMODE", "PYTHONTRACEMALLOC", "PYTHONMALLOC", "COVERAGE_PROCESS_START"):
        if environ.get(name):
            yield f"{name} is set, which changes the speed of Python envs but not of native ones. Unset it."
    if 0 < (descriptors := host.open_files()[1]) < 256:
        yield f"Only {descriptors} files may be open, and each worker needs about 4. Raise it with ulimit -n."
    if (shared := root / "dev/shm").is_dir() and (free_mb := shutil.disk_usage(shared).free / 2**20) < 128:
        yield f"/dev/shm has {free_mb:.0f} MB free, too little for large observations. In Docker, set --shm-size."
    if budget.memory_mb < 2048:
        yield f"Only {budget.memory_mb:,.0f} MB of memory is free for the run. Use few envs, or free some."
