"""What every operating system provides, with the parts that psutil and the standard library serve on all of them.

psutil is imported only where it is used, since a measured process on Linux does without it.
"""

import math
import mmap
import os
import subprocess
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any, Literal, TypeVar

Memory = Any
"""What `System.anonymous_file` gives. It is closed by a `with` block, and can be passed to a process at its start."""
MemoryKind = Literal["resident", "private", "proportional"]
Result = TypeVar("Result")


def of_each(pids: Iterable[int], ask: Callable[[Any], Result]) -> Iterator[Result]:
    """`ask` gets the `psutil.Process` of each that is still there."""
    import psutil

    for pid in pids:
        with suppress(psutil.Error):
            yield ask(psutil.Process(pid))


class System(ABC):
    TRACER_VARIABLE = "VECBENCH_RUNNER_PID"

    start_methods: tuple[str, ...]
    """Those of multiprocessing that it has. The first is our default."""
    forks_safely = False
    """A process that has imported libraries can be forked."""
    may_confine_writes = False
    """It may have overlays in a user namespace, or Landlock."""
    pipes_are_descriptors = True
    most_pipes_in_a_wait = math.inf
    has_timed_semaphores = True
    """A wait with a timeout ends as soon as the semaphore is released."""
    cpu_tick_s = 0.01
    """The steps in which `cpu_seconds` may grow."""
    thread_tick_s = 0.0
    """The same for `time.thread_time`."""
    memory_name = "RSS"
    """What stands for proportional memory. A resident set counts a shared page once for each process."""

    # Starting processes

    @property
    def quickest_start_method(self) -> str:
        return "fork" if self.forks_safely else "spawn"

    @abstractmethod
    def start(
        self, command: Sequence[str], links: Sequence[int], *, detached: bool, **options: Any
    ) -> "subprocess.Popen[bytes]":
        """It inherits `links`. A detached one is out of reach of debuggers and of the terminal's Ctrl-C."""

    @abstractmethod
    def adopt_link(self, number: int) -> Connection:
        """The end of a two-way pipe that this process was given. Its children don't inherit it."""

    @abstractmethod
    def group(self, command: str | Sequence[str], **options: Any) -> AbstractContextManager["subprocess.Popen[bytes]"]:
        """A process that is killed at the end of the block, with those that it has started."""

    @abstractmethod
    def interrupt(self, leader: int) -> None:
        """Give a `group` Ctrl-C. Only a host may call this, since all that share its console may get it."""

    @abstractmethod
    def starting_a_worker(self) -> AbstractContextManager[object]:
        """Where the system can, a worker that starts in this block gets no Ctrl-C until `allow_interrupts`."""

    @abstractmethod
    def allow_interrupts(self) -> None: ...

    @abstractmethod
    def interrupt_worker(self, pid: int) -> None:
        """Give it Ctrl-C, where that can be done for one process."""

    def survives_signal(self, pid: int, number: int) -> bool:
        """Whether that process is known to handle or ignore it."""
        return False

    @abstractmethod
    def prepare_to_spawn(self) -> None: ...

    @abstractmethod
    def after_fork(self, action: Callable[[], object]) -> None:
        """Have every fork of this process do that first."""

    # Keeping them from outliving their parent

    @abstractmethod
    def tie_to_caller(self, worker: BaseProcess) -> None:
        """The caller's part of `die_with`."""

    @abstractmethod
    def die_with(self, lifeline: Connection) -> None:
        """End this worker when the caller, which holds the other end, is gone, whatever the worker is doing."""

    @abstractmethod
    def become_supervisor(self) -> None:
        """From now on `descendants` finds all that this process starts, even those whose parents have died."""

    @abstractmethod
    def descendants(self, supervisor: int) -> list[int]: ...

    def is_resource_tracker(self, pid: int) -> bool:
        """Whether it is the helper that unlinks shared memory and semaphores once their users are gone."""
        return False

    @abstractmethod
    def kill(self, pids: Iterable[int]) -> None: ...

    @abstractmethod
    def pause(self, pids: Iterable[int]) -> None:
        """Each call needs one of `resume`."""

    @abstractmethod
    def resume(self, pids: Iterable[int]) -> None: ...

    @abstractmethod
    def dump_stacks_on_request(self) -> None: ...

    @abstractmethod
    def request_stacks(self, pid: int) -> None:
        """A process that did not prepare for this may be ended by it."""

    @abstractmethod
    def alarm(self, limit_s: float, ring: Callable[[], object]) -> AbstractContextManager[object]:
        """After `limit_s`, interrupt the main thread with `ring`, again and again."""

    # Pipes, memory and locks

    @abstractmethod
    def keep_from_children(self, end: Connection | Memory) -> None: ...

    def enlarge_pipe(self, end: Connection, size: int) -> None:
        """Most systems can't."""
        return

    @abstractmethod
    def limit_transfers(self, link: Connection, limit_s: int) -> None:
        """Where the system can, raise `BlockingIOError` once a message on this two-way pipe stalls for so long."""

    @abstractmethod
    def anonymous_file(self) -> Memory:
        """Memory to share, of no size yet. Nothing of it is left once its users are gone."""

    @abstractmethod
    def map_shared(self, memory: Memory, size: int) -> mmap.mmap | None:
        """The caller gives it its size, and gets None if there is no room."""

    @abstractmethod
    def open_shared(self, memory: Memory, size: int) -> mmap.mmap: ...

    @abstractmethod
    def lock_folder(self, folder: Path) -> int:
        """A descriptor that holds the lock until it is closed. Raises `BlockingIOError` if another holds it."""

    @abstractmethod
    def open_files(self) -> tuple[int, int]:
        """How many this process has, and may have."""

    def yield_cpu(self) -> None:
        time.sleep(0)

    # Measuring

    def cpu_seconds(self, pids: Iterable[int]) -> float:
        """CPU time of all their threads."""
        return float(sum(of_each(pids, lambda process: sum(process.cpu_times()[:2]))))

    def memory_mb(self, pid: int, kind: MemoryKind) -> float:
        """The resident set stands for every kind, since macOS tells others only to root."""
        return float(sum(of_each([pid], lambda process: process.memory_info().rss))) / 2**20

    def busy_and_stolen_s(self) -> tuple[float, float | None]:
        """The time of the CPUs so far. What a hypervisor has kept is None where the system doesn't tell."""
        import psutil

        times = psutil.cpu_times()
        return times.user + times.system + getattr(times, "nice", 0), None

    def load(self) -> float | None:
        """The load average of the last minute."""
        return None

    def allowed_cpus(self, pid: int = 0) -> set[int]:
        """Where the system has no affinity, that is all of them."""
        return set(range(os.cpu_count() or 1))

    @abstractmethod
    def cpu_model_and_sockets(self) -> tuple[str | None, int | None]: ...

    @abstractmethod
    def has_mixed_cores(self, root: Path) -> bool:
        """Whether it says that some are built for speed and others for saving power."""

    def cpu_governor(self, root: Path) -> str:
        return ""

    @abstractmethod
    def loaded_libraries(self) -> set[Path]:
        """Shared libraries, which include those that were loaded by ctypes or by another library."""

    # Profiling

    def why_tracing_is_forbidden(self) -> str | None:
        return "profiling needs Linux, where the time of each thread can be read"

    def permit_tracing(self) -> None:
        """Let the process in `TRACER_VARIABLE`, and its py-spy, attach to this one and its forks."""
        return

    def is_traced(self) -> bool:
        return False

    # Only a system that forks safely and allows tracing is asked for the rest.

    def die_with_parent(self) -> None:
        raise NotImplementedError

    def count_threads_and_files(self) -> int:
        """This process's threads and descriptors: what a fork would lose or share."""
        raise NotImplementedError

    def thread_times(self, pids: Iterable[int]) -> dict[tuple[int, int], tuple[str, float]]:
        """The name and CPU seconds of each thread, by process and thread id."""
        raise NotImplementedError

    def signal_group(self, leader: int, number: int) -> None:
        raise NotImplementedError
