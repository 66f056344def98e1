"""macOS, and any other system with POSIX's calls. docs/systems.md has the facts about macOS that this relies on."""

import ctypes
import faulthandler
import fcntl
import mmap
import os
import resource
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from multiprocessing import resource_tracker
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

from vecbackends.process.messages import as_socket
from vecbackends.process.systems.interface import Memory, System, of_each

_SUPERVISOR_VARIABLE = "VECBENCH_SUPERVISOR_PID"
_RING_AGAIN_S, _ZEROS = 0.05, 2**20


def _signal(pids: Iterable[int], number: int) -> None:
    for pid in pids:
        with suppress(ProcessLookupError, PermissionError):
            os.kill(pid, number)


def _sysctl(name: str) -> str:
    """One of macOS's facts about the hardware, or nothing."""
    if sys.platform != "darwin":
        return ""
    return subprocess.run(["/usr/sbin/sysctl", "-n", name], capture_output=True, text=True).stdout.strip()


class Posix(System):
    start_methods: tuple[str, ...] = ("spawn", "forkserver", "fork")
    has_timed_semaphores = False  # On macOS, Python polls them with sleeps of up to 20 ms.

    def start(
        self, command: Sequence[str], links: Sequence[int], *, detached: bool, **options: Any
    ) -> "subprocess.Popen[bytes]":
        # Debuggers attach to the Python commands that their target runs, but not through a shell.
        shell = ["/bin/sh", "-c", 'exec "$@"', "vecbench"] if detached else []
        return subprocess.Popen([*shell, *command], pass_fds=links, start_new_session=detached, **options)

    def adopt_link(self, number: int) -> Connection:
        os.set_inheritable(number, False)
        return Connection(number)

    @contextmanager
    def group(self, command: str | Sequence[str], **options: Any) -> Iterator["subprocess.Popen[bytes]"]:
        if _SUPERVISOR_VARIABLE in os.environ and "env" in options:
            options["env"] = options["env"] | {_SUPERVISOR_VARIABLE: os.environ[_SUPERVISOR_VARIABLE]}
        with subprocess.Popen(command, start_new_session=True, **options) as process:
            try:
                yield process
            finally:
                self.signal_group(process.pid, signal.SIGKILL)

    def signal_group(self, leader: int, number: int) -> None:
        with suppress(ProcessLookupError, PermissionError):  # macOS refuses a group that holds only zombies.
            os.killpg(leader, number)

    def interrupt(self, leader: int) -> None:
        self.signal_group(leader, signal.SIGINT)

    @contextmanager
    def starting_a_worker(self) -> Iterator[None]:
        before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        try:
            yield
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)

    def allow_interrupts(self) -> None:
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGINT})

    def interrupt_worker(self, pid: int) -> None:
        _signal([pid], signal.SIGINT)

    def prepare_to_spawn(self) -> None:
        resource_tracker.ensure_running()  # Now, since starting it unblocks Ctrl-C.

    def after_fork(self, action: Callable[[], object]) -> None:
        os.register_at_fork(after_in_child=action)

    def tie_to_caller(self, worker: BaseProcess) -> None:
        """The lifeline is enough."""

    def die_with(self, lifeline: Connection) -> None:
        """The pipe's closing sends a signal. That works in a step that holds the GIL, where a thread could not."""
        descriptor = lifeline.fileno()
        self._make_signal_fatal(lifeline)
        fcntl.fcntl(descriptor, fcntl.F_SETOWN, os.getpid())
        fcntl.fcntl(descriptor, fcntl.F_SETFL, fcntl.fcntl(descriptor, fcntl.F_GETFL) | os.O_ASYNC)
        if lifeline.poll(0):
            os._exit(1)

    def _make_signal_fatal(self, lifeline: Connection) -> None:
        """macOS discards SIGIO by default, so C's `_exit` is its handler. The thread is for an env that replaces it."""

        def watch() -> None:
            lifeline.poll(None)
            os._exit(1)

        library = ctypes.CDLL(None)
        library.signal(int(signal.SIGIO), library["_exit"])
        threading.Thread(target=watch, daemon=True).start()

    def become_supervisor(self) -> None:
        os.environ[_SUPERVISOR_VARIABLE] = str(os.getpid())

    def descendants(self, supervisor: int) -> list[int]:
        """An orphan is known by the variable that it has inherited from the supervisor."""
        import psutil

        found: dict[int, None] = {}
        with suppress(psutil.Error):
            root = psutil.Process(supervisor)
            below = root.children(recursive=True)
            for process in [*below, *psutil.process_iter()]:
                with suppress(psutil.Error):
                    is_later = process != root and process.create_time() >= root.create_time()
                    is_ours = process in below or (
                        is_later and process.environ().get(_SUPERVISOR_VARIABLE) == str(supervisor)
                    )
                    if is_ours and process.status() != psutil.STATUS_ZOMBIE:
                        found[process.pid] = None
        return list(found)

    def is_resource_tracker(self, pid: int) -> bool:
        return any(of_each([pid], lambda process: "multiprocessing.resource_tracker" in " ".join(process.cmdline())))

    def kill(self, pids: Iterable[int]) -> None:
        _signal(pids, signal.SIGKILL)

    def pause(self, pids: Iterable[int]) -> None:
        _signal(pids, signal.SIGSTOP)

    def resume(self, pids: Iterable[int]) -> None:
        _signal(pids, signal.SIGCONT)

    def dump_stacks_on_request(self) -> None:
        faulthandler.register(signal.SIGUSR1)

    def request_stacks(self, pid: int) -> None:
        _signal([pid], signal.SIGUSR1)

    @contextmanager
    def alarm(self, limit_s: float, ring: Callable[[], object]) -> Iterator[None]:
        if signal.getitimer(signal.ITIMER_REAL)[0]:  # The program has set one of its own.
            yield
            return
        before = signal.signal(signal.SIGALRM, lambda *_: ring())
        try:
            try:
                signal.setitimer(signal.ITIMER_REAL, limit_s, _RING_AGAIN_S)
                yield
            finally:
                signal.setitimer(signal.ITIMER_REAL, 0)
        finally:
            signal.signal(signal.SIGALRM, before or signal.SIG_DFL)

    def keep_from_children(self, end: Connection | Memory) -> None:
        os.set_inheritable(end.fileno(), False)

    def limit_transfers(self, link: Connection, limit_s: int) -> None:
        with as_socket(link) as own:
            for option in (socket.SO_RCVTIMEO, socket.SO_SNDTIMEO):
                own.setsockopt(socket.SOL_SOCKET, option, struct.pack("ll", limit_s, 0))

    def anonymous_file(self) -> Memory:
        with tempfile.TemporaryFile() as file:
            return Connection(os.dup(file.fileno()))  # As one of those, it can be passed to a new interpreter.

    def map_shared(self, memory: Memory, size: int) -> mmap.mmap | None:
        """Pages are claimed now, since a lack of them later would end the process with SIGBUS."""
        try:
            self._claim(memory.fileno(), size)
            return self.open_shared(memory, size)
        except OSError:
            return None

    def _claim(self, descriptor: int, size: int) -> None:
        while size > 0:
            size -= os.write(descriptor, bytes(min(size, _ZEROS)))

    def open_shared(self, memory: Memory, size: int) -> mmap.mmap:
        return mmap.mmap(memory.fileno(), size)

    def lock_folder(self, folder: Path) -> int:
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(descriptor)
            raise
        except OSError:
            pass  # Some network file systems have no locks.
        return descriptor

    def open_files(self) -> tuple[int, int]:
        import psutil

        return psutil.Process().num_fds(), resource.getrlimit(resource.RLIMIT_NOFILE)[0]

    def yield_cpu(self) -> None:
        os.sched_yield()

    def load(self) -> float | None:
        return round(os.getloadavg()[0], 2)

    def cpu_model_and_sockets(self) -> tuple[str | None, int | None]:
        return _sysctl("machdep.cpu.brand_string") or None, int(_sysctl("hw.packages") or 0) or None

    def has_mixed_cores(self, root: Path) -> bool:
        return int(_sysctl("hw.nperflevels") or 1) > 1

    def loaded_libraries(self) -> set[Path]:
        if sys.platform == "darwin":  # psutil lists no mappings there.
            loader = ctypes.CDLL(None)
            (name_of := loader["_dyld_get_image_name"]).restype = ctypes.c_char_p
            names = map(name_of, range(loader["_dyld_image_count"]()))
            return {Path(os.fsdecode(name)).resolve() for name in names if name}
        import psutil

        return {
            Path(own.path)
            for own in psutil.Process().memory_maps(grouped=False)
            if "x" in own.perms and own.path.startswith("/")
        }
