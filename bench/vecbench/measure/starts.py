"""How a trial's processes start, and what they become."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from vecbackends.protocol import Backend
from vecbench.host.systems import host
from vecbench.measure.harness import Harness
from vecbench.measure.launchers import Runtime
from vecbench.model import Case, grouped
from vecbench.trial.session import Session


@dataclass(frozen=True)
class Start:
    borrows_forkserver: bool = False
    """For a trial whose speed is set against another backend's. See `trial/forkserver.py`."""
    role: type[Session] = Session
    imports: tuple[str, ...] = ()
    """What the role needs, besides the backend's own."""
    limits_threads: bool = True

    def modules(self, backend: Backend) -> tuple[str, ...]:
        """Those that its launcher imports."""
        return tuple(dict.fromkeys((*self.imports, *(backend.imports if backend.forkable else ()))))

    def runtimes(self, harness: Harness, case: Case) -> list[Runtime]:
        """The trial's own, and then that of its workers, if they have another."""
        runtime = harness.runtime_of(case) if self.limits_threads else replace(harness.runtime_of(case), threads=None)
        can_borrow = case.start_method == "forkserver" and host.forks_safely
        return [runtime, replace(runtime, is_for_workers=True)] if self.borrows_forkserver and can_borrow else [runtime]

    def prepare(self, harness: Harness, cases: Iterable[Case]) -> None:
        """Have the launchers that need the same libraries import them at the same time."""
        by_modules = grouped(cases, lambda case: self.modules(harness.backend(case)))
        runtimes = {
            modules: [each for case in own for each in self.runtimes(harness, case)]
            for modules, own in by_modules.items()
        }
        for modules in sorted(runtimes, key=lambda modules: -len(set(runtimes[modules]))):
            harness.launchers.prepare(runtimes[modules], modules)


PLAIN, TIMED = Start(), Start(borrows_forkserver=True)
