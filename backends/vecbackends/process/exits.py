"""Says how a process ended."""

import signal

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
