"""Windows. It has no fork and next to no signals, and its job objects hold a process with all that it starts."""

import faulthandler
import mmap
import msvcrt
import os
import signal
import subprocess
import sys
import threading
import winreg
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import cached_property
from multiprocessing import connection
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any, Self

assert sys.platform == "win32"

from vecbackends.process.systems import windows_api as api  # noqa: E402
from vecbackends.process.systems.interface import Memory, System, of_each  # noqa: E402

_CREATE_SUSPENDED, _MOST_FILES, _RING_AGAIN_S = 4, 8192, 0.05
_CPU_KEY = r"HARDWARE\DESCRIPTION\System\CentralProcessor\0"


class _NamedMemory:
    """Windows frees such a block, and its name, with the last mapping of it."""

    def __init__(self) -> None:
        self.name = f"vecbackends-{os.urandom(16).hex()}"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        pass


class Windows(System):
    start_methods = ("spawn",)
    pipes_are_descriptors = False
    most_pipes_in_a_wait = 60  # WaitForMultipleObjects takes 64 handles, and Python keeps some for itself.
    cpu_tick_s = thread_tick_s = 1 / 64

    def start(
        self, command: Sequence[str], links: Sequence[int], *, detached: bool, **options: Any
    ) -> "subprocess.Popen[bytes]":
        for handle in links:
            os.set_handle_inheritable(handle, True)
        inherited = subprocess.STARTUPINFO(lpAttributeList={"handle_list": list(links)})
        flags = subprocess.CREATE_NO_WINDOW if detached else 0  # It gets a console of its own, which is not shown.
        return subprocess.Popen(command, startupinfo=inherited, creationflags=flags, **options)

    def adopt_link(self, number: int) -> Any:
        os.set_handle_inheritable(number, False)
        return connection.PipeConnection(number)

    @contextmanager
    def group(self, command: str | Sequence[str], **options: Any) -> Iterator["subprocess.Popen[bytes]"]:
        job = api.new_job(api.KILL_ON_CLOSE)
        with subprocess.Popen(command, creationflags=_CREATE_SUSPENDED, **options) as process, api.closing(job):
            api.add_to_job(job, process.pid)  # Before it can start another.
            self.resume([process.pid])
            yield process

    def interrupt(self, leader: int) -> None:
        signal.signal(signal.SIGINT, lambda *_: None)
        with suppress(OSError):
            os.kill(0, signal.CTRL_C_EVENT)  # To all on this console, which is the supervisor's own.

    def starting_a_worker(self) -> AbstractContextManager[object]:
        return nullcontext()

    def allow_interrupts(self) -> None:
        """They were never held."""

    def interrupt_worker(self, pid: int) -> None:
        """Ctrl-C would reach the whole console."""

    def prepare_to_spawn(self) -> None:
        """There is no resource tracker."""

    def after_fork(self, action: Callable[[], object]) -> None:
        """There are no forks."""

    @cached_property
    def _workers_job(self) -> int:
        """Only this process has its handle, which is closed when it ends. An env's own helpers stay out of it."""
        return api.new_job(api.KILL_ON_CLOSE | api.CHILDREN_LEAVE)

    def tie_to_caller(self, worker: BaseProcess) -> None:
        with suppress(OSError):  # It has ended already, which the caller is about to see.
            api.add_to_job(self._workers_job, worker.pid or 0)

    def die_with(self, lifeline: Connection) -> None:
        """The job does it."""

    def become_supervisor(self) -> None:
        api.listen_to_ctrl_c()
        api.add_to_job(api.new_job(api.KILL_ON_CLOSE, f"vecbench-job-{os.getpid()}"), os.getpid())

    def descendants(self, supervisor: int) -> list[int]:
        """A parent's id would not do, since Windows soon gives it to another process."""
        with suppress(OSError):
            return [pid for pid in api.processes_in_job(f"vecbench-job-{supervisor}") if pid != supervisor]
        return []

    def kill(self, pids: Iterable[int]) -> None:
        for pid in pids:
            with suppress(OSError):
                os.kill(pid, signal.SIGTERM)

    def pause(self, pids: Iterable[int]) -> None:
        list(of_each(pids, lambda process: process.suspend()))

    def resume(self, pids: Iterable[int]) -> None:
        list(of_each(pids, lambda process: process.resume()))

    def dump_stacks_on_request(self) -> None:
        def wait(event: int) -> None:
            while api.wait_for(event):
                faulthandler.dump_traceback()

        threading.Thread(target=wait, args=[api.new_event(f"vecbench-stacks-{os.getpid()}")], daemon=True).start()

    def request_stacks(self, pid: int) -> None:
        with suppress(OSError):
            api.set_event(f"vecbench-stacks-{pid}")

    @contextmanager
    def alarm(self, limit_s: float, ring: Callable[[], object]) -> Iterator[None]:
        """Only SIGINT wakes the main thread from a sleep, so it stands for the alarm as well as for Ctrl-C."""
        before, is_due, is_over = signal.getsignal(signal.SIGINT), threading.Event(), threading.Event()

        def keep_time() -> None:
            while not is_over.wait(_RING_AGAIN_S if is_due.is_set() else limit_s):
                is_due.set()
                signal.raise_signal(signal.SIGINT)

        def handle(*details: Any) -> None:
            if not is_due.is_set() and callable(before):
                before(*details)
            elif is_due.is_set() and not is_over.is_set():
                ring()

        signal.signal(signal.SIGINT, handle)
        (timer := threading.Thread(target=keep_time, daemon=True)).start()
        try:
            yield
        finally:
            is_over.set()
            timer.join()
            signal.signal(signal.SIGINT, before or signal.SIG_DFL)

    def keep_from_children(self, end: Connection | Memory) -> None:
        """No handle is inherited unless it is asked for."""

    def limit_transfers(self, link: Connection, limit_s: int) -> None:
        """A pipe has no such limit here. Its messages are written in one call, so none arrives in part."""

    def anonymous_file(self) -> Memory:
        return _NamedMemory()

    def map_shared(self, memory: Memory, size: int) -> mmap.mmap | None:
        try:
            return self.open_shared(memory, size)
        except OSError:
            return None

    def open_shared(self, memory: Memory, size: int) -> mmap.mmap:
        return mmap.mmap(-1, size, memory.name)

    def lock_folder(self, folder: Path) -> int:
        """The file goes when any temporary descriptor of it is closed, so a plain one tests for a holder first."""
        try:
            os.close(os.open(folder / ".lock", os.O_RDONLY))
        except FileNotFoundError:
            pass
        except PermissionError:
            raise BlockingIOError from None
        descriptor = os.open(folder / ".lock", os.O_CREAT | os.O_RDWR | os.O_TEMPORARY)
        try:
            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        except PermissionError:
            os.close(descriptor)
            raise BlockingIOError from None
        return descriptor

    def open_files(self) -> tuple[int, int]:
        """Pipes don't count towards the limit of the C library."""
        return 0, _MOST_FILES

    def allowed_cpus(self, pid: int = 0) -> set[int]:
        found = of_each([pid or os.getpid()], lambda process: set(process.cpu_affinity()))
        return next(found, None) or super().allowed_cpus()

    def cpu_model_and_sockets(self) -> tuple[str | None, int | None]:
        with suppress(OSError), winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, _CPU_KEY) as key:
            return " ".join(winreg.QueryValueEx(key, "ProcessorNameString")[0].split()), None
        return None, None

    def has_mixed_cores(self, root: Path) -> bool:
        return len(api.efficiency_classes()) > 1

    def loaded_libraries(self) -> set[Path]:
        return {Path(path).resolve() for path in api.module_paths()}
