"""The functions of `system` on Linux."""

import ctypes
import fcntl
import mmap
import os
import re
import resource
import signal
import threading
import time
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path

from vecbackends.process.limits import read_text

TRACER_VARIABLE = "VECBENCH_RUNNER_PID"
_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER, _PR_SET_PTRACER = 1, 36, 0x59616D61


def _read(pid: int | str, name: str) -> bytes:
    try:
        return Path("/proc", str(pid), name).read_bytes()
    except OSError:
        return b""  # It has just ended.


def descendants(root: int) -> list[int]:
    children = defaultdict(list)
    for entry in os.scandir("/proc"):
        if entry.name.isdigit() and (stat := _read(entry.name, "stat")):
            children[int(stat.rpartition(b")")[2].split()[1])].append(int(entry.name))
    found = list(children[root])
    for pid in found:
        found += children.pop(pid, [])
    return found


def is_resource_tracker(pid: int) -> bool:
    """Whether it is the helper that unlinks shared memory and semaphores once their users are gone."""
    return b"multiprocessing.resource_tracker" in _read(pid, "cmdline")


def signal_all(pids: Iterable[int], number: int) -> None:
    for pid in pids:
        with suppress(ProcessLookupError, PermissionError):
            os.kill(pid, number)


def cpu_seconds(pids: Iterable[int]) -> float:
    """CPU time of all their threads, to the nanosecond where /proc counts in ticks of 10 ms."""
    total = 0.0
    for pid in pids:
        with suppress(OSError):
            total += time.clock_gettime(~pid << 3 | 2)  # The clock that clock_getcpuclockid(3) names.
    return total


def memory_mb(pid: int, kind: str) -> float:
    """One kind of a process's memory, such as Pss, Rss or Anonymous."""
    lines = (_read(pid, "smaps_rollup") or _read(pid, "smaps")).decode(errors="replace").splitlines()
    return sum(int(line.split()[1]) for line in lines if line.startswith(f"{kind}:")) / 1024


def count_threads_and_files() -> int:
    """This process's threads and descriptors: what a fork would lose or share."""
    return sum(1 for name in ("task", "fd") for _ in Path("/proc/self", name).iterdir())


def thread_times(pids: Iterable[int]) -> dict[tuple[int, int], tuple[str, float]]:
    """The name and CPU seconds of each thread, by process and thread id."""
    found = {}
    for pid in pids:
        with suppress(OSError):
            for task in Path("/proc", str(pid), "task").iterdir():
                head, _, tail = _read(pid, f"task/{task.name}/stat").rpartition(b")")
                if tail:
                    ticks = sum(map(int, tail.split()[11:13]))
                    # Where the kernel keeps it, this counts nanoseconds rather than ticks.
                    exact = int((_read(pid, f"task/{task.name}/schedstat").split() or [b"0"])[0])
                    name = head.partition(b"(")[2].decode(errors="replace")
                    found[pid, int(task.name)] = name, exact / 1e9 or ticks / os.sysconf("SC_CLK_TCK")
    return found


def signal_group(leader: int, number: int) -> None:
    with suppress(ProcessLookupError):
        os.killpg(leader, number)


def _prctl(option: int, value: int) -> None:
    ctypes.CDLL(None).prctl(option, ctypes.c_ulong(value), 0, 0, 0)


def die_with_parent() -> None:
    _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def die_with(lifeline: Connection) -> None:
    """End this process when the other end closes, whatever it is doing."""

    def watch() -> None:
        lifeline.poll(None)
        os._exit(1)

    if not hasattr(fcntl, "F_SETSIG"):
        threading.Thread(target=watch, daemon=True).start()
        return
    # The kernel does the killing, so it works in a step that holds the GIL, where a thread could not.
    descriptor = lifeline.fileno()
    fcntl.fcntl(descriptor, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGKILL)
    fcntl.fcntl(descriptor, fcntl.F_SETFL, fcntl.fcntl(descriptor, fcntl.F_GETFL) | os.O_ASYNC)
    if lifeline.poll(0):
        os._exit(1)


def adopt_orphans() -> None:
    """Descendants whose parent dies become children of this process, even those with a session of their own."""
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)


def permit_tracing() -> None:
    """Let the process in `TRACER_VARIABLE`, and its py-spy, attach to this one and its forks, despite Yama."""
    permit = partial(_prctl, _PR_SET_PTRACER, int(os.environ.get(TRACER_VARIABLE, 0)))
    permit()
    os.register_at_fork(after_in_child=permit)


def why_tracing_is_forbidden() -> str | None:
    scope = read_text(Path("/proc/sys/kernel/yama/ptrace_scope"))
    if scope == "3" or (scope == "2" and os.geteuid() != 0):
        return f"kernel.yama.ptrace_scope is {scope}, and profiling needs 0 or 1"
    return None


def is_traced() -> bool:
    return bool(re.search(rb"^TracerPid:\s*[1-9]", _read("self", "status"), re.MULTILINE))


def loaded_libraries() -> set[Path]:
    """Mapped shared libraries, which include those that were loaded by ctypes or by another library."""
    fields = (line.split(maxsplit=5) for line in read_text(Path("/proc/self/maps")).splitlines())
    return {Path(own[5]) for own in fields if len(own) == 6 and "x" in own[1] and own[5].startswith("/")}


def enlarge_pipe(end: Connection, size: int) -> None:
    with suppress(OSError, AttributeError):
        fcntl.fcntl(end.fileno(), fcntl.F_SETPIPE_SZ, size)


def anonymous_file() -> Connection:
    """Memory to share. It has no name that could leak, and the size of /dev/shm doesn't limit it."""
    with suppress(AttributeError, OSError):
        return Connection(os.memfd_create("vecbackends"))
    return Connection(os.open(os.devnull, os.O_RDWR))  # It can't be given a size, so the pool will use pipes.


def map_shared(memory: Connection, size: int) -> mmap.mmap | None:
    """Pages are claimed now, since a lack of them later would end the process with SIGBUS."""
    try:
        os.posix_fallocate(memory.fileno(), 0, size)
        return mmap.mmap(memory.fileno(), size)
    except (AttributeError, OSError):
        return None


def lock_folder(folder: Path) -> int:
    """A descriptor that holds the lock until it is closed. Raises `BlockingIOError` if another holds it."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        raise
    except OSError:
        pass  # Some network file systems have no locks.
    return descriptor


def open_file_limit() -> int:
    return resource.getrlimit(resource.RLIMIT_NOFILE)[0]


def allowed_cpus(pid: int = 0) -> set[int]:
    return os.sched_getaffinity(pid)


def cpu_model_and_sockets() -> tuple[str | None, int | None]:
    cpuinfo = read_text(Path("/proc/cpuinfo"))
    model = re.search(r"^model name\s*: (.+)", cpuinfo, re.MULTILINE)
    return model[1] if model else None, len(set(re.findall(r"^physical id\s*: (\d+)", cpuinfo, re.MULTILINE))) or None


def cpu_governor(root: Path) -> str:
    return read_text(root / "sys/devices/system/cpu/cpu0/cpufreq/scaling_governor")
