"""What `posix.py` has, for Windows."""

import faulthandler
import msvcrt
import os
import signal
import subprocess
import sys
import threading
import winreg
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from multiprocessing import connection
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

assert sys.platform == "win32"

from vecbackends.process import windows_jobs as jobs  # noqa: E402
from vecbench.host import windows_api as api  # noqa: E402
from vecbench.host.portable import Portable, of_each  # noqa: E402

_CREATE_SUSPENDED, _MOST_FILES = 4, 8192
_CPU_KEY = r"HARDWARE\DESCRIPTION\System\CentralProcessor\0"


class Windows(Portable):
    cpu_tick_s = 1 / 64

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
        job = jobs.new_job(jobs.KILL_ON_CLOSE)
        with subprocess.Popen(command, creationflags=_CREATE_SUSPENDED, **options) as process, jobs.closing(job):
            jobs.add_to_job(job, process.pid)  # Before it can start another.
            self.resume([process.pid])
            yield process

    def interrupt(self, leader: int) -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        with suppress(OSError):
            os.kill(0, signal.CTRL_C_EVENT)  # To all on this console, which is the supervisor's own.

    def become_supervisor(self) -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # With any handler, Ctrl-C would end its wait.
        api.listen_to_ctrl_c()
        jobs.add_to_job(jobs.new_job(jobs.KILL_ON_CLOSE, f"vecbench-job-{os.getpid()}"), os.getpid())

    def descendants(self, supervisor: int) -> list[int]:
        """A parent's id would not do, since Windows soon gives it to another process."""
        with suppress(OSError):
            return [pid for pid in api.processes_in_job(f"vecbench-job-{supervisor}") if pid != supervisor]
        return []

    def is_resource_tracker(self, pid: int) -> bool:
        return False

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

    def limit_transfers(self, link: Connection, limit_s: int) -> None:
        """A pipe has no such limit here. Its messages are written in one call, so none arrives in part."""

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

    def load(self) -> float | None:
        return None

    def cpu_model_and_sockets(self) -> tuple[str | None, int | None]:
        with suppress(OSError), winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, _CPU_KEY) as key:
            return " ".join(winreg.QueryValueEx(key, "ProcessorNameString")[0].split()), None
        return None, None

    def has_mixed_cores(self, root: Path) -> bool:
        return len(api.efficiency_classes()) > 1

    def loaded_libraries(self) -> set[Path]:
        return {Path(path).resolve() for path in api.module_paths()}
