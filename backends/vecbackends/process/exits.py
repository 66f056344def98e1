"""Waits for a process to end, and says how it did."""

import signal
import time
from multiprocessing.process import BaseProcess

_WINDOWS_ERRORS = 0xC0000000
_WINDOWS_CRASHES = {0xC0000005: ", an access violation", 0xC00000FD: ", a stack overflow", 0xC0000409: ", an abort"}


def describe_exit(code: int) -> str:
    if code >= _WINDOWS_ERRORS:
        return f"crashed with status 0x{code:X}{_WINDOWS_CRASHES.get(code, '')}"
    if code >= 0:
        return f"exited with code {code}"
    name = signal.Signals(-code).name if -code in signal.Signals.__members__.values() else "a signal"
    guess = ", as happens when memory runs out" if name == "SIGKILL" else ""
    return f"was killed by {name} (signal {-code}){guess}"


def exit_code(process: BaseProcess, wait_s: float) -> int | None:
    """`join` with a timeout relies on a pipe, which a helper of the process may hold open."""
    deadline_s = time.monotonic() + wait_s
    while process.exitcode is None and time.monotonic() < deadline_s:
        time.sleep(0.001)
    return process.exitcode


def end(process: BaseProcess, *, release: bool = True) -> None:
    """Kill it if it is still there, and wait for it. Once it is released, its object can't be used."""
    if process.exitcode is None:
        process.kill()
    if exit_code(process, 2) is not None and release:
        process.close()
