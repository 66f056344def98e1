"""Reads what the processes of a watched script have written so far."""

import pickle
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from vecbench.watch.messages import Build, Calls


@dataclass
class Stepped:
    """One vector env, with all its steps."""

    build: Build
    calls: Calls
    looks: int = 0
    evaluating_looks: int = 0

    def add(self, more: Calls) -> None:
        calls = self.calls
        calls.ends_s += more.ends_s
        calls.spent_s += more.spent_s
        calls.updates += more.updates
        for name, spent_s in more.wrappers_s.items():
            calls.wrappers_s[name] = calls.wrappers_s.get(name, 0.0) + spent_s
        calls.asks_for_masks |= more.asks_for_masks
        self.looks += more.is_evaluating is not None
        self.evaluating_looks += bool(more.is_evaluating)


class Journals:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._offsets: dict[Path, int] = {}
        self._envs: dict[Path, list[Stepped]] = {}

    def _catch_up(self, path: Path) -> None:
        envs = self._envs.setdefault(path, [])
        with path.open("rb") as file, suppress(EOFError, pickle.UnpicklingError):  # The last may be half written.
            file.seek(self._offsets.get(path, 0))
            while True:
                for message in pickle.load(file):
                    if isinstance(message, Build):
                        envs.append(Stepped(message, Calls(message.number)))
                    else:
                        envs[message.number].add(message)
                self._offsets[path] = file.tell()

    def read(self) -> list[Stepped]:
        """Those of one process: the first that learns, or else the first that steps, or else the first."""
        for path in self._folder.glob("*.journal"):
            self._catch_up(path)

        def order(envs: list[Stepped]) -> tuple[bool, bool, float]:
            stepped = [env.calls for env in envs if env.calls.updates]
            return not any(calls.updates[-1] for calls in stepped), not stepped, envs[0].build.at_s

        return min(filter(None, self._envs.values()), key=order, default=[])
