"""macOS, and any other system with POSIX's calls.

There a fork may crash, since system libraries start threads (Python's docs of multiprocessing), and an orphan can't be
adopted. It has no CPU affinity or list of mappings (psutil's _psosx.py).
"""

import ctypes
import faulthandler
import fcntl
import os
import resource
import signal
import socket
import struct
import subprocess
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from vecbench.host import kernel
from vecbench.host.messages import as_socket
from vecbench.host.portable import Portable, of_each

_SUPERVISOR_VARIABLE = "VECBENCH_SUPERVISOR_PID"


def _signal(pids: Iterable[int], number: int) -> None:
    for pid in pids:
        with suppress(ProcessLookupError, PermissionError):
            os.kill(pid, number)


def _sysctl(name: str) -> str:
    """One of macOS's facts about the hardware, or nothing."""
    if sys.platform != "darwin":
        return ""
    return subprocess.run(["/usr/sbin/sysctl", "-n", name], capture_output=True, text=True).stdout.strip()


class Posix(Portable):
    def start(
        self, command: Sequence[str], links: Sequence[int], *, detached: bool, **options: Any
    ) -> "subprocess.Popen[bytes]":
        """It inherits `links`. A detached one is out of reach of debuggers and of the terminal's Ctrl-C."""
        # Debuggers attach to the Python commands that their target runs, but not through a shell.
        shell = ["/bin/sh", "-c", 'exec "$@"', "vecbench"] if detached else []
        return subprocess.Popen([*shell, *command], pass_fds=links, start_new_session=detached, **options)

    def adopt_link(self, number: int) -> Connection:
        """The end of a two-way pipe that this process was given. Its children don't inherit it."""
        os.set_inheritable(number, False)
        return Connection(number)

    @contextmanager
    def group(self, command: str | Sequence[str], **options: Any) -> Iterator["subprocess.Popen[bytes]"]:
        """A process that is killed at the end of the block, with those that it has started."""
        if _SUPERVISOR_VARIABLE in os.environ and "env" in options:
            options["env"] = options["env"] | {_SUPERVISOR_VARIABLE: os.environ[_SUPERVISOR_VARIABLE]}
        with subprocess.Popen(command, start_new_session=True, **options) as process:
            try:
                yield process
            finally:
                kernel.signal_group(process.pid, signal.SIGKILL)

    def interrupt(self, leader: int) -> None:
        """Give a `group` Ctrl-C. Only a server may call this, since on Windows all that share its console get it."""
        kernel.signal_group(leader, signal.SIGINT)

    def become_supervisor(self) -> None:
        """From now on `descendants` finds all that this process starts, even those whose parents have died."""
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
        """Whether it is the helper that unlinks shared memory and semaphores once their users are gone."""
        return any(of_each([pid], lambda process: "multiprocessing.resource_tracker" in " ".join(process.cmdline())))

    def kill(self, pids: Iterable[int]) -> None:
        _signal(pids, signal.SIGKILL)

    def pause(self, pids: Iterable[int]) -> None:
        """Each call needs one of `resume`."""
        _signal(pids, signal.SIGSTOP)

    def resume(self, pids: Iterable[int]) -> None:
        _signal(pids, signal.SIGCONT)

    def dump_stacks_on_request(self) -> None:
        faulthandler.register(signal.SIGUSR1)

    def request_stacks(self, pid: int) -> None:
        """A process that did not prepare for this is ended by it."""
        _signal([pid], signal.SIGUSR1)

    def limit_transfers(self, link: Connection, limit_s: int) -> None:
        """Raise `BlockingIOError` once a message on this two-way pipe stalls for so long."""
        with as_socket(link) as own:
            for option in (socket.SO_RCVTIMEO, socket.SO_SNDTIMEO):
                own.setsockopt(socket.SOL_SOCKET, option, struct.pack("ll", limit_s, 0))

    def lock_folder(self, folder: Path) -> int:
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

    def open_files(self) -> tuple[int, int]:
        """How many this process has, and may have."""
        import psutil

        return psutil.Process().num_fds(), resource.getrlimit(resource.RLIMIT_NOFILE)[0]

    def load(self) -> float | None:
        return round(os.getloadavg()[0], 2)

    def cpu_model_and_sockets(self) -> tuple[str | None, int | None]:
        return _sysctl("machdep.cpu.brand_string") or None, int(_sysctl("hw.packages") or 0) or None

    def has_mixed_cores(self, root: Path) -> bool:
        """Whether some are built for speed and others for saving power."""
        return int(_sysctl("hw.nperflevels") or 1) > 1

    def loaded_libraries(self) -> set[Path]:
        """Shared libraries, which include those that were loaded by ctypes or by another library."""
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
