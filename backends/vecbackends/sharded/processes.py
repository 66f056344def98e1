"""Starts workers, and learns how they ended.

multiprocessing's forkserver has each worker import the user's script and factories again, which with torch
takes seconds and some 170 MB a worker. So "forkserver" here is a nursery of the pool's own: one new
interpreter that does that importing once and then forks the workers. If the importing leaves a thread
running, a fork could copy a held lock, and the workers are spawned instead.
"""

import multiprocessing
import os
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing import resource_tracker
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from multiprocessing.reduction import recv_handle, send_handle
from pathlib import Path
from typing import Any, Protocol

from vecbackends.sharded import ends, surroundings, worker
from vecbackends.sharded.ends import Ends
from vecbackends.sharded.errors import WorkerError
from vecbackends.sharded.worker import Assignment
from vecbackends.system import describe_exit

START_METHODS = ("fork", "forkserver", "spawn")
GUARD_HINT = 'Workers import your script, so it must be a file, with its work under `if __name__ == "__main__":`.'


class Starter(Protocol):
    """Workers are numbered in the order in which they were started."""

    def start(self, assignment: Assignment, theirs: Ends, memory: Connection) -> None: ...

    def exit_code(self, number: int, wait_s: float) -> int | None: ...

    def close(self) -> None:
        """Kill those that are left, and wait for them."""


def _work(assignment: Assignment, own: Ends, memory: Connection) -> None:
    ends.own(*own, memory)
    ends.die_with(own.lifeline)
    surroundings.settle_in(assignment.threads)
    worker.serve(assignment, own.commands.fileno(), own.replies.fileno(), memory.fileno())


def _launch(method: str, threads: int | None, target: Callable[..., None], *arguments: Any) -> BaseProcess:
    if method == "spawn":
        resource_tracker.ensure_running()  # Now, since starting it unblocks Ctrl-C.
    context: Any = multiprocessing.get_context(method)
    process: BaseProcess = context.Process(target=target, args=arguments, daemon=True)
    with surroundings.for_a_child(threads):
        process.start()
    return process


def _exit_code(process: BaseProcess, wait_s: float) -> int | None:
    """`join` with a timeout relies on a pipe, which a helper of the process may hold open."""
    deadline_s = time.monotonic() + wait_s
    while process.exitcode is None and time.monotonic() < deadline_s:
        time.sleep(0.001)
    return process.exitcode


def _end(process: BaseProcess, wait_s: float = 0) -> None:
    if _exit_code(process, wait_s) is None:
        process.kill()
    if _exit_code(process, 2) is not None:
        process.close()


class Direct:
    def __init__(self, method: str) -> None:
        self._method = method
        self.processes: list[BaseProcess] = []

    def start(self, assignment: Assignment, theirs: Ends, memory: Connection) -> None:
        self.processes.append(_launch(self._method, assignment.threads, _work, assignment, theirs, memory))

    def exit_code(self, number: int, wait_s: float) -> int | None:
        return _exit_code(self.processes[number], wait_s)

    def close(self) -> None:
        while self.processes:
            _end(self.processes.pop())


def _is_safe_to_fork() -> bool:
    tasks = Path("/proc/self/task")
    threads = len(list(tasks.iterdir())) if tasks.is_dir() else threading.active_count()
    torch = sys.modules.get("torch")
    return threads == 1 and not (torch and torch.cuda.is_initialized())


def _nurse(link: Connection, lifeline: Connection) -> None:
    ends.own(link, lifeline)
    ends.die_with(lifeline)
    surroundings.settle_in(None)
    forks, reported = Direct("fork"), set[int]()
    with suppress(EOFError, ConnectionError):
        with suppress(Exception):  # The worker meets the error again, and reports it.
            link.recv().factories()
        link.send(_is_safe_to_fork())
        while True:
            alive = {number: process for number, process in enumerate(forks.processes) if number not in reported}
            ready = wait([link, *(process.sentinel for process in alive.values())])
            for number, process in alive.items():
                if (code := _exit_code(process, 0.05 * (process.sentinel in ready))) is not None:
                    reported.add(number)
                    link.send((number, code))
            if link in ready and (assignment := link.recv()):
                handles = [Connection(recv_handle(link)) for _ in range(4)]
                forks.start(assignment, Ends(*handles[:3]), handles[3])
                for handle in handles:
                    handle.close()
    forks.close()


class Nursery:
    def __init__(self, sample: Assignment) -> None:
        self._link, far_link = multiprocessing.Pipe()
        far_lifeline, self._lifeline = multiprocessing.Pipe(False)
        ends.own(self._link, self._lifeline)
        self._codes: dict[int, int] = {}
        with far_link, far_lifeline:
            self._process = _launch("spawn", sample.threads, _nurse, far_link, far_lifeline)
        try:
            self._link.send(sample)
            self.can_fork: bool = self._link.recv()
        except BaseException as error:
            code = _exit_code(self._process, 1) if isinstance(error, EOFError | ConnectionError) else None
            self.close(0)
            if code is None:
                raise
            raise WorkerError(f"A worker {describe_exit(code)} while it started. {GUARD_HINT}") from None

    def start(self, assignment: Assignment, theirs: Ends, memory: Connection) -> None:
        self._link.send(assignment)
        for handle in (*theirs, memory):
            send_handle(self._link, handle.fileno(), self._process.pid)

    def exit_code(self, number: int, wait_s: float) -> int | None:
        deadline_s = time.monotonic() + wait_s
        with suppress(EOFError, OSError):
            while number not in self._codes:
                self._link.send(None)  # Makes it look, in case a helper holds the worker's sentinel open.
                left_s = deadline_s - time.monotonic()
                while self._link.poll(max(0, min(left_s, 0.05))):
                    self._codes.update([self._link.recv()])
                    left_s = 0
                if time.monotonic() >= deadline_s:
                    break
        return self._codes.get(number)

    def close(self, wait_s: float = 3) -> None:
        self._link.close()
        _end(self._process, wait_s)
        self._lifeline.close()


def make_starter(method: str, assignments: list[Assignment]) -> Starter:
    if method == "forkserver" and len(assignments) > 1:
        nursery = Nursery(assignments[0])
        if nursery.can_fork:
            return nursery
        nursery.close(0)
    return Direct("fork" if method == "fork" else "spawn")


def anonymous_file() -> Connection:
    """Memory to share. It has no name that could leak, and the size of /dev/shm doesn't limit it."""
    with suppress(AttributeError, OSError):
        return Connection(os.memfd_create("vecbackends"))
    return Connection(os.open(os.devnull, os.O_RDWR))  # It can't be given a size, so the pool will use pipes.
