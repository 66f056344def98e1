"""Runs py-spy."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from vecbackends.system import describe_exit, read_text
from vecbench.profiling import stacks
from vecbench.profiling.stacks import Stack

_MISSING = "py-spy is not installed. Run: pip install py-spy"
_ATTACH_S, _WRITE_S = 15.0, 5.0


class ProfilerError(Exception):
    """The message has the remedy."""


def program() -> str | None:
    return shutil.which("py-spy") or shutil.which("py-spy", path=Path(sys.executable).parent)


def _yama_refusal() -> str | None:
    scope = read_text(Path("/proc/sys/kernel/yama/ptrace_scope"))
    if scope == "3" or (scope == "2" and os.geteuid() != 0):
        return f"kernel.yama.ptrace_scope is {scope}, and profiling needs 0 or 1"
    return None


def state() -> str:
    if program() is None:
        return _MISSING
    refusal = _yama_refusal()
    return f"installed, but {refusal}" if refusal else "installed, and may attach; a container may need SYS_PTRACE"


def _failure(code: int, log: str) -> ProfilerError:
    if any(sign in log.lower() for sign in ("permission denied", "not permitted", "elevated permissions")):
        remedy = _yama_refusal() or "in Docker add --cap-add SYS_PTRACE, and elsewhere try sudo"
        return ProfilerError(f"py-spy was denied permission to attach: {remedy}.")
    said = " ".join(log.split())[-200:]
    return ProfilerError(
        f"py-spy {describe_exit(code)} and recorded nothing ({said or 'it gave no reason'}). "
        "If it doesn't know this Python, run: pip install --upgrade py-spy"
    )


def record(pid: int, seconds: int, rate: int, mode: str, on_wait: Callable[[], None]) -> list[Stack]:
    """Sample a process and its descendants. `mode` is --native or --nonblocking.

    What it wrote decides whether it worked, since its exit status is unreliable both ways.
    """
    if (found := program()) is None:
        raise ProfilerError(_MISSING)
    with tempfile.TemporaryDirectory(prefix="vecbench-") as scratch:
        raw, log = Path(scratch, "raw"), Path(scratch, "log")
        command = [found, "record", "--pid", str(pid), "--duration", str(seconds), "--rate", str(rate), mode]
        command += [
            "--idle",
            "--threads",
            "--subprocesses",
            "--full-filenames",
            "--format",
            "raw",
            "--output",
            str(raw),
        ]
        try:
            with log.open("wb") as file:
                process = subprocess.Popen(
                    command, stdin=subprocess.DEVNULL, stdout=file, stderr=file, start_new_session=True
                )
        except OSError as error:
            raise ProfilerError(f"py-spy can't be run ({error.strerror}). Reinstall it.") from None
        try:
            # When it falls behind it runs on. SIGINT makes it write what it has; SIGTERM would lose that.
            deadline_s = time.monotonic() + seconds + min(_ATTACH_S, 2 + seconds)
            while process.poll() is None and time.monotonic() < deadline_s:
                on_wait()
                with suppress(subprocess.TimeoutExpired):
                    process.wait(0.2)
            process.send_signal(signal.SIGINT)
            with suppress(subprocess.TimeoutExpired):
                process.wait(_WRITE_S)
        finally:
            process.kill()
            process.wait()
        recorded = stacks.parse(raw.read_text(errors="replace")) if raw.exists() else []
        if not recorded:
            raise _failure(process.returncode, log.read_text(errors="replace"))
        return recorded
