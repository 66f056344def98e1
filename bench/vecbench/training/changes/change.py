"""A change, and what one is proposed from."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from vecbench.model.settings import Settings
from vecbench.training import figures
from vecbench.training.changes.edits import Edits, NoEditError
from vecbench.training.cycles import is_users
from vecbench.training.records import Described, Outcome, Phase, Watch
from vecbench.training.watch.messages import Build, Layer, Site, TorchUse

LEAST_SHARE = 0.1
"""Of the time. A switch that shortens a smaller part can't be worth a trial."""
LEARNER = [Phase.COLLECTING, Phase.LEARNING]
ROLLOUT = [Phase.ENV, Phase.COLLECTING]


@dataclass(frozen=True)
class Seen:
    """The script's first run."""

    build: Build
    watch: Watch
    torch: TorchUse
    step_stack: tuple[Site, ...]
    layers: list[Layer]
    """Of one env, outermost first, if they are known."""
    needs_a_fork: bool
    cpus: int
    asked: Settings

    def share(self, phases: Iterable[Phase]) -> float:
        return sum(figures.share(self.watch, phase) for phase in phases)

    @property
    def learner_site(self) -> Site:
        """The user's innermost line that leads to an update."""
        return users(self.torch.update_stack)


def users(stack: Iterable[Site | None]) -> Site:
    """The first of them that is in the user's own code."""
    for site in stack:
        if site and is_users(site.file):
            return site
    raise NoEditError("it is in none of your own files")


@dataclass(frozen=True)
class Change:
    name: str
    """It also names a diff."""
    described: Described
    edit: Callable[[Edits], None]
    """Raises `NoEditError` if the script is not written in a way that allows it."""
    group: str = ""
    """Changes of one group exclude each other."""
    at_best: Outcome = Outcome.IDENTICAL
    """Any other says beforehand that the results will differ."""
    moves_envs: bool = False
    """To other processes."""
    frees_cpus: bool = False
    """For the workers, while they step."""
    num_envs: int | None = None
    """If it changes that."""

    @property
    def needs_weights(self) -> bool:
        """To be proven. For a backend, equal results of the envs will do."""
        return self.described.backend is None
