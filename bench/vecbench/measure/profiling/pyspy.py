"""Runs py-spy."""

import random
import shutil
import signal
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from vecbackends.process.exits import describe_exit
from vecbench.host import kernel, scratch
from vecbench.measure.profiling import stacks
from vecbench.measure.profiling.stacks import Stack

_MISSING = "py-spy is not installed. Run: pip install py-spy"
_ATTACH_S, _WRITE_S = 15.0, 5.0
_RUNNING_S, _HELD_S = (0.004, 0.012), 0.0012
"""A trial's turn, of random length so as not to lock onto its steps, and py-spy's for each process."""
IN_TURNS_RATE = 1000
"""High enough for a sample in each of py-spy's turns."""
_WATCHING_RATE = 250
"""Much faster, py-spy falls behind on a busy machine. It then samples back to back, which locks onto a short step."""


class ProfilerError(Exception):
    """The message has the remedy."""


@dataclass(frozen=True)
class Work:
    """What a trial is to do while py-spy watches, from its start to its end."""

    begin: Callable[[], None]
    is_done: Callable[[], bool]


def program() -> str | None:
    return shutil.which("py-spy") or shutil.which("py-spy", path=Path(sys.executable).parent)


def obstacle() -> str | None:
    """Why nothing can be profiled here."""
    if refusal := kernel.why_tracing_is_forbidden():
        return f"py-spy can't be used: {refusal}."
    return None if program() else _MISSING


def state() -> str:
    return obstacle() or "installed, and may attach; a container may need SYS_PTRACE"


def _failure(code: int, log: str) -> ProfilerError:
    said = " ".join(log.split())[-200:]
    return ProfilerError(
        f"py-spy {describe_exit(code)} and recorded nothing ({said or 'it gave no reason'}). "
        "If it was denied permission, in Docker add --cap-add SYS_PTRACE, and elsewhere try sudo. "
        "If it doesn't know this Python, run: pip install --upgrade py-spy"
    )


def _take_turns(spy: int, pids: Sequence[int], generator: random.Random) -> None:
    """Let the trial run alone for a moment, then hold all of it still while py-spy looks."""
    kernel.signal_group(spy, signal.SIGSTOP)
    kernel.signal_group(pids[0], signal.SIGCONT)
    time.sleep(generator.uniform(*_RUNNING_S))
    kernel.signal_group(pids[0], signal.SIGSTOP)
    kernel.signal_group(spy, signal.SIGCONT)
    time.sleep(_HELD_S * (1 + len(pids)))


def record(
    pids: Sequence[int],
    seconds: int,
    rate: int,
    mode: str | None,
    on_wait: Callable[[], None],
    *,
    in_turns: bool = False,
    work: Work | None = None,
) -> list[Stack]:
    """Sample a trial, whose first process leads its group. `mode` is --native, --nonblocking or neither.

    Where py-spy has no CPU of its own, it stalls one process just when it looks, and finds the others waiting
    for that one. `in_turns` avoids that. What it wrote decides whether it worked, since its exit status is
    unreliable both ways.
    """
    if (found := program()) is None:
        raise ProfilerError(_MISSING)
    with scratch.folder() as folder:
        raw, log = folder / "raw", folder / "log"
        command = [found, "record", "--pid", str(pids[0]), "--duration", str(seconds), "--rate", str(rate)]
        command += [mode] if mode else []
        command += ["--idle", "--threads", "--subprocesses", "--full-filenames", "--format=raw", "--output", str(raw)]
        try:
            with log.open("wb") as file:
                process = subprocess.Popen(
                    command,
                    stdin=subprocess.DEVNULL,
                    stdout=file,
                    stderr=file,
                    start_new_session=True,
                    preexec_fn=kernel.die_with_parent,
                )
        except OSError as error:
            raise ProfilerError(f"py-spy can't be run ({error.strerror}). Reinstall it.") from None
        try:
            # When it falls behind it runs on. SIGINT makes it write what it has; SIGTERM would lose that.
            generator = random.Random(0)
            deadline_s = time.monotonic() + seconds + min(_ATTACH_S, 1 + seconds / 2)
            if work:
                attached_s = time.monotonic() + _ATTACH_S
                while process.poll() is None and not log.stat().st_size and time.monotonic() < attached_s:
                    time.sleep(0.01)  # It prints a line once it has attached.
                if process.poll() is None:
                    work.begin()
            while process.poll() is None and time.monotonic() < deadline_s and not (work and work.is_done()):
                on_wait()
                if in_turns:
                    _take_turns(process.pid, pids, generator)
                else:
                    time.sleep(0.05)
            if process.poll() is None:
                kernel.signal_group(process.pid, signal.SIGINT)
            with suppress(subprocess.TimeoutExpired):
                process.wait(_WRITE_S)
        finally:
            if process.poll() is None:
                kernel.signal_group(process.pid, signal.SIGKILL)
            process.wait()
            kernel.signal_group(pids[0], signal.SIGCONT)  # Also if py-spy crashed while it had a process paused.
        recorded = stacks.parse(raw.read_text(errors="replace")) if raw.exists() else []
        if not recorded:
            raise _failure(process.returncode, log.read_text(errors="replace"))
        return recorded


def watch(
    pids: Sequence[int], limit_s: int, work: Work, on_wait: Callable[[], None], *, crowded: bool
) -> tuple[list[Stack], float]:
    """The stacks of some work, with their true callers, and how many independent samples a second of it gives.

    A stack that changes while it is read gets the wrong callers, so a lone process is paused. Among several, that
    would make the others seem to wait.
    """
    if crowded:
        in_turns = record(pids, limit_s, IN_TURNS_RATE, "--nonblocking", on_wait, in_turns=True, work=work)
        return in_turns, 1 / statistics.mean(_RUNNING_S)
    mode = "--nonblocking" if len(pids) > 1 else None
    return record(pids, limit_s, _WATCHING_RATE, mode, on_wait, work=work), _WATCHING_RATE
