"""Reads what the processes of a watched script have written so far."""

import pickle
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from vecbench import privacy, sealing
from vecbench.training.tally import Tally
from vecbench.training.watch.messages import Build, Calls, Learning, Site


@dataclass
class Stepped:
    """One env. `calls` has its latest steps, and the earlier ones are only counted."""

    build: Build
    calls: Calls
    learning: Learning = field(default_factory=Learning)
    """That of its process."""
    stacks: Counter[tuple[Site, ...]] = field(default_factory=Counter)
    """From which it was stepped."""
    first_step_at_s: float = 0.0
    """By the calendar."""
    looks: int = 0
    evaluating_looks: int = 0
    earlier_steps: int = 0
    earlier_spent_s: float = 0.0
    earlier_cycles: int = 0
    tally: Tally = field(default_factory=Tally)
    """Of the earlier steps, if it was the training env then."""

    @property
    def steps(self) -> int:
        return self.earlier_steps + len(self.calls.ends_s)

    def add(self, more: Calls) -> None:
        calls = self.calls
        self.first_step_at_s = self.first_step_at_s or more.looked_at_s
        calls.ends_s += more.ends_s
        calls.spent_s += more.spent_s
        calls.updates += more.updates
        for name, spent_s in more.wrappers_s.items():
            calls.wrappers_s[name] = calls.wrappers_s.get(name, 0.0) + spent_s
        self.stacks.update([more.stack] if more.stack else [])
        calls.exchanges += more.exchanges
        if more.ties is not None:
            calls.ties = [*(calls.ties or ()), *more.ties]
        self.looks += more.is_evaluating is not None
        self.evaluating_looks += bool(more.is_evaluating)

    def drop(self, count: int) -> None:
        """Its first steps."""
        calls = self.calls
        self.earlier_steps += count
        self.earlier_spent_s += sum(calls.spent_s[:count])
        del calls.ends_s[:count], calls.spent_s[:count], calls.updates[:count]


class Journals:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._files: Counter[str] = Counter()
        self._envs: dict[str, list[Stepped]] = {}
        self._learning: dict[str, Learning] = {}

    @property
    def by_process(self) -> list[list[Stepped]]:
        return list(filter(None, self._envs.values()))

    def _catch_up(self, writer: str) -> None:
        envs, learning = self._envs.setdefault(writer, []), self._learning.setdefault(writer, Learning())
        while (path := self._folder / f"{writer}-{self._files[writer]}.journal").exists():
            for message in pickle.loads(sealing.unseal(path.read_bytes())):
                if isinstance(message, Build):
                    privacy.learn([message.process.variables, message.process.arguments])
                    envs.append(Stepped(message, Calls(message.number), learning))
                elif isinstance(message, Learning):
                    learning.use = message.use or learning.use
                    learning.checksums |= message.checksums
                else:
                    envs[message.number].add(message)
            path.unlink()
            self._files[writer] += 1

    def read(self) -> list[Stepped]:
        """Those of one process: the first that learns, or else the first that steps, or else the first."""
        for writer in {path.name.partition("-")[0] for path in self._folder.glob("*.journal")}:
            self._catch_up(writer)

        def order(envs: list[Stepped]) -> tuple[bool, bool, float]:
            stepped = [env.calls for env in envs if env.calls.updates]
            return not any(calls.updates[-1] for calls in stepped), not stepped, envs[0].build.at_s

        return min(self.by_process, key=order, default=[])
