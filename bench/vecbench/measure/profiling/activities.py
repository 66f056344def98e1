"""Says of each stack whose it is and what it is doing."""

import linecache
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from vecbench.measure.profiling.stacks import Frame, Stack
from vecbench.model import Activity

CALLER, WORKERS = "caller", "workers"
Frames = Sequence[Frame]


# C functions have no frames, so a rule looks at "file function: line of source". The innermost match counts.
_RULES = [
    (activity, re.compile(pattern))
    for activity, pattern in (
        (Activity.WAITING, r"connection\.py Connection\._recv_bytes: .*_recv\(4\)"),  # No byte has come yet.
        (Activity.SERIALISING, r"^\S*(pickle|reduction|copyreg|serializ)\S* |\b(loads|dumps)\("),
        (Activity.WAITING, r"Spinner\.wait:|^\S*(selectors|threading|synchronize|queue)\.py |\.(poll|select|wait)\("),
        (Activity.WAITING, r"envpool\S* \S*(recv|receive): .*_recv\(|\.ale\.recv\(|ray/_private/worker\.py \S*get"),
        (Activity.WAITING, r"sharded/channel\.py (\S*<lambda>:|.*self\._wait\()|sharded/pool\.py .* wait\("),
        (Activity.WAITING, r"ParallelEnv\._wait_for_workers:"),  # TorchRL's spins.
        (Activity.TRANSPORT, r"sharded/pool\.py \S* signal\("),
        (Activity.TRANSPORT, r"connection\.py (?!Connection\._recv:)|sharded/channel\.py |shared_memory\.py "),
        (Activity.TRANSPORT, r"envpool\S* \S*send: .*_send\(|\.ale\.send\(|Buffers\.(dump|load):|^ray/"),
    )
]
_COMPILED_ENV = re.compile(r"\benv\.(step|reset)\(")


@dataclass(frozen=True)
class Sample:
    role: str
    activity: Activity
    stack: Stack
    """From the step loop, or the worker's own function, on."""


def _source(frame: Frame) -> str:
    return linecache.getline(frame.file, frame.line).strip() if frame.line else ""


def _after(frames: Frames, function: str, skip: int) -> Frames | None:
    """The frames from the last one of `function` on. Forks carry their parent's frames under their own."""
    places = [place for place, frame in enumerate(frames) if frame.function == function]
    return frames[places[-1] + skip :] if places else None


class Classifier:
    """`env_code` has the file and name of the env's `step` and `reset` in each of its wrappers.

    With `steps_inline`, the backend's own step is the env's: it is native code with no threads.
    """

    def __init__(self, env_code: Collection[tuple[str, str]], steps_inline: bool = False) -> None:
        self._env_code = {(file, name.rpartition(".")[2]) for file, name in env_code}
        self._steps_inline = steps_inline

    def _env_activity(self, frames: Frames) -> Activity | None:
        for frame in frames:
            if (frame.file, name := frame.function.rpartition(".")[2]) in self._env_code:
                return Activity.RESET if "reset" in name else Activity.ENV_STEP
        return None

    def activity(self, frames: Frames, role: str) -> Activity:
        python = [frame for frame in frames if frame.line]
        if any("importlib._bootstrap" in frame.file for frame in frames):
            return Activity.IMPORTS
        if inside := self._env_activity(python):
            return inside
        if not python or (role == CALLER and "step(" not in _source(python[0]) and _source(python[0])):
            return Activity.OTHER
        if self._steps_inline:
            return Activity.ENV_STEP
        if compiled := _COMPILED_ENV.search(_source(python[-1])):
            return Activity.RESET if compiled[1] == "reset" else Activity.ENV_STEP
        for frame in reversed(python):
            line = f"{frame.short_file} {frame.function}: {_source(frame)}"
            if found := next((activity for activity, rule in _RULES if rule.search(line)), None):
                return found
        return Activity.BATCHING

    def samples(self, stacks: list[Stack], caller_pid: int) -> list[Sample]:
        """Of the caller's loop and the workers. Helpers, such as multiprocessing's, are left out."""
        found, others = [], []
        for stack in stacks:
            if stack.pid == caller_pid and (frames := _after(stack.frames, "StepLoop.run", 0)):
                found.append(Sample(CALLER, self.activity(frames, CALLER), replace(stack, frames=tuple(frames))))
            elif stack.thread != caller_pid:
                others.append(stack)
        return found + self.worker_samples(others)

    def worker_samples(self, stacks: list[Stack]) -> list[Sample]:
        """`stacks` are of all threads but the caller's."""
        found = []
        others = [replace(own, frames=tuple(_after(own.frames, "BaseProcess.run", 1) or own.frames)) for own in stacks]

        def entry(stack: Stack) -> tuple[str, str]:
            first = next((frame for frame in stack.frames if frame.line), stack.frames[0])
            return ("thread", "") if first.function.startswith("Thread.") else first[:2]

        # A worker of a cheap env may never be caught inside it, but it runs the function that its like do.
        in_env = [stack for stack in others if self._env_activity(stack.frames)]
        threads, entries = {stack.thread for stack in in_env}, set(map(entry, in_env)) - {("thread", "")}
        for stack in others:
            is_worker = stack.thread in threads or entry(stack) in entries
            if is_worker or (not in_env and "work" in entry(stack)[0]):
                found.append(Sample(WORKERS, self.activity(stack.frames, WORKERS), stack))
        return found
