"""The runner's handle on one server process: requests with deadlines, its log, and its end."""

import mmap
import os
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing import Pipe
from multiprocessing.connection import wait
from typing import Any, Concatenate, ParamSpec, Self, TypeVar, cast

from vecbackends.process.exits import describe_exit
from vecbench.host import messages
from vecbench.host.systems import host
from vecbench.trial.server import Fault

P = ParamSpec("P")
R = TypeVar("R")
Method = Callable[Concatenate[Any, P], R]
DESCRIPTORS = 6
"""How many a `Remote` and its lender keep open."""
_MOST_LOG_BYTES, _KEPT_LOG_BYTES = 2**25, 2**18
_POLL_S, _END_S = 0.5, 15


class RemoteError(Exception):
    """A request that was not answered."""

    def __init__(self, phase: str, log: str, fault: Fault) -> None:
        super().__init__(fault.text)
        self.phase, self.log, self.fault = phase, log, fault


class Remote:
    """`start` gets the far ends of the channel and the lifeline, and the log, and starts the server on them.

    `on_wait` is called about twice a second during a long wait, and may raise to end it.
    """

    def __init__(self, start: Callable[[int, int, int], object], on_wait: Callable[[], None]) -> None:
        self._on_wait = on_wait
        self._supervisor: int | None = None
        self._link, far_link = Pipe()
        host.limit_transfers(self._link, _END_S)  # Or a server that stalls within a message would have no deadline.
        self._lifeline, far_lifeline = Pipe()
        self._log = tempfile.TemporaryFile("a+b", buffering=0)  # noqa: SIM115
        self.took_s = 0.0
        """How long the server spent on the latest request."""
        self._is_asked = False
        self.lender: Remote | None = None
        """The server of its forkserver, whose processes and log count as its own."""
        try:
            with far_link, far_lifeline:
                start(far_link.fileno(), far_lifeline.fileno(), self._log.fileno())
        except BaseException:
            self.end()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.end()

    def send(self, method: Method[P, Any], phase: str, timeout_s: float, /, *given: P.args, **named: P.kwargs) -> None:
        """Have the server's role call its `method`. Errors name the `phase`."""
        self._phase, self._timeout_s, self._deadline = phase, timeout_s, time.monotonic() + timeout_s
        self._is_asked = True
        descriptors = [own for own in given if isinstance(own, messages.Descriptor)]
        with suppress(OSError):  # `receive` says how it ended.
            messages.send(self._link, (method.__name__, given, named), descriptors)

    def ask(self, method: Method[P, R], phase: str, timeout_s: float, /, *given: P.args, **named: P.kwargs) -> R:
        self.send(method, phase, timeout_s, *given, **named)
        return cast(R, self.receive())

    def ready(self, wait_s: float) -> bool:
        """Whether `receive` has an answer or a failure to give."""
        self.trim_log()
        self._meet_supervisor()
        return bool(wait([self._link, self._lifeline], wait_s)) or time.monotonic() > self._deadline

    def receive(self) -> Any:
        ends = [self._link, self._lifeline]
        while True:
            left_s = self._deadline - time.monotonic()
            ready = wait(ends, max(0, min(left_s, _POLL_S)))
            if self._link in ready:
                try:
                    return self._unpack(messages.receive(self._link)[0])
                except (EOFError, OSError):
                    ends.remove(self._link)
            elif ready:
                self._hear_supervisor()
            elif left_s <= 0:
                self._dump_stacks()
                raise self._error(Fault("timeout", f"no answer within {round(self._timeout_s, 1):g} s"))
            else:
                self.trim_log()
                self._on_wait()

    def settle(self) -> None:
        """Take the answer to a request whose wait was interrupted."""
        if self._is_asked:
            self.receive()

    def _unpack(self, reply: tuple[Any, float] | Fault) -> Any:
        self._is_asked = False
        if isinstance(reply, Fault):
            raise self._error(reply)
        value, self.took_s = reply
        return value

    def _hear_supervisor(self) -> None:
        try:
            news = messages.receive(self._lifeline)[0]
        except (EOFError, OSError):
            raise self._error(Fault("exit", "the process ended, and so did its supervisor")) from None
        if "exit_code" in news:
            raise self._error(Fault("exit", f"the process {describe_exit(news['exit_code'])}"))
        self._supervisor = news["supervisor"]

    def _error(self, fault: Fault) -> RemoteError:
        return RemoteError(self._phase, self.log_tail(), fault)

    def log_tail(self) -> str:
        return (self.lender.log_tail() if self.lender else "") + self._own_log_tail()

    def _own_log_tail(self) -> str:
        """It is mapped, since reading would move the place at which the server writes."""
        if not os.fstat(self._log.fileno()).st_size:
            return ""
        with mmap.mmap(self._log.fileno(), 0, access=mmap.ACCESS_READ) as content:
            return content[-_KEPT_LOG_BYTES:].decode(errors="replace").replace("\r\n", "\n")

    def _dump_stacks(self) -> None:
        for pid in self.pids()[:8]:
            if not host.is_resource_tracker(pid):
                host.request_stacks(pid)
                time.sleep(0.02)  # One at a time, or their lines are mixed up.

    def trim_log(self) -> None:
        """Keep an env that prints without end from filling the disk."""
        if self.lender:
            self.lender.trim_log()
        if os.fstat(self._log.fileno()).st_size > _MOST_LOG_BYTES:
            self._log.truncate(0)
            self._log.seek(0)

    def _meet_supervisor(self) -> None:
        with suppress(RemoteError, OSError):
            if self._supervisor is None and self._lifeline.poll(_END_S):
                self._hear_supervisor()

    def pids(self) -> list[int]:
        """The server and everything below it."""
        self._meet_supervisor()
        own = host.descendants(self._supervisor) if self._supervisor else []
        return own + (self.lender.pids() if self.lender else [])

    def release(self) -> None:
        """Have the supervisor start killing."""
        if self.lender:
            self.lender.release()
        with suppress(OSError):
            self._lifeline.send_bytes(b"end")

    def end(self) -> None:
        """Kill the server and everything below it, and wait until they are gone. May be called twice."""
        self.release()
        try:
            with suppress(OSError, EOFError):
                while self._lifeline.poll(_END_S):
                    self._lifeline.recv_bytes()
        finally:
            for end in (self._link, self._lifeline, self._log):
                end.close()
            if self.lender:
                self.lender.end()
