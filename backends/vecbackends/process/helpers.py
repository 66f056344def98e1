"""The processes that a worker's envs start, such as simulators."""

from contextlib import suppress
from typing import Any

_GRACE_S = 2.0


class Helpers:
    """Those that a process had whenever we looked. Once it has died, nothing else says whose they were."""

    def __init__(self, pid: int) -> None:
        import psutil  # Workers that are never replaced do without it.

        self._psutil, self._pid = psutil, pid
        self._found: set[Any] = set()

    def look(self) -> None:
        """Only while the process is known to live, or its id may be another's."""
        self._found = {own for own in self._found if own.is_running()}
        with suppress(self._psutil.Error, OSError):
            self._found.update(self._psutil.Process(self._pid).children(recursive=True))

    def _signal(self, method: str) -> None:
        for process in self._found:
            with suppress(self._psutil.Error):  # psutil spares a process that has taken over the id.
                getattr(process, method)()

    def end(self) -> None:
        self._signal("terminate")
        self._found = set(self._psutil.wait_procs(self._found, _GRACE_S)[1])
        self._signal("kill")

    def resident_mb(self) -> float:
        """With that of the process itself."""
        total = 0
        for process in (self._psutil.Process(self._pid), *self._found):
            with suppress(self._psutil.Error):
                total += process.memory_info().rss
        return total / 2**20
