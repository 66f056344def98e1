"""An env as the user describes it, and what was found out about it."""

import json
import math
from dataclasses import asdict, dataclass, field
from typing import Any

_SLOW_RESET_S, _SLOW_RESET_SHARE = 0.002, 0.1
SYNTHETIC = "synthetic"
ENV_FORMS = "A Gymnasium id, synthetic, module:EnvId, module:callable or file.py:callable."


@dataclass(frozen=True)
class EnvDefinition:
    name: str
    id: str
    kwargs: dict[str, Any] = field(default_factory=dict)
    wrappers: list[str] = field(default_factory=list)
    actions: str = "random"
    vector_wrappers: list[str] = field(default_factory=list)

    @property
    def identity(self) -> dict[str, Any]:
        """What a `case_id` is made from. An env without vector wrappers has the one that format 1 gave it."""
        return {key: value for key, value in asdict(self).items() if value or key != "vector_wrappers"}

    @property
    def options(self) -> str:
        """What sets it apart from the plain id, as JSON; empty if nothing does."""
        parts = {
            "id": self.id if self.id != self.name else None,
            "kwargs": self.kwargs,
            "wrappers": self.wrappers,
            "vector_wrappers": self.vector_wrappers,
            "actions": self.actions if self.actions != "random" else None,
        }
        given = {key: value for key, value in parts.items() if value}
        return json.dumps(given, sort_keys=True, ensure_ascii=False) if given else ""


@dataclass(frozen=True)
class Match:
    """How a native library does an env's work, and how far the two can be compared."""

    task_id: str
    options: dict[str, Any]
    check_options: dict[str, Any] = field(default_factory=dict)
    """Further options that give both sides the same start, for the check only."""
    check_steps: int = 0
    """For how many steps they agree; 0 only together with a `difference`."""
    tolerance: float = 0.0
    check_keys: list[str] | None = None
    """The parts of a Dict observation that both sides have."""
    difference: str | None = None
    """How the native env's work differs, if it does. It is then measured but not compared."""


@dataclass(frozen=True)
class EnvFacts:
    """What one copy of an env showed when it ran alone."""

    family: str | None
    matches: dict[str, Match]
    no_match_reason: str | None
    frame_skip: int
    fixed_shape: bool
    nested: bool
    obs_bytes: int
    sb3_policy: str | None
    records_episodes: bool
    mask_hint: str | None
    forkable: bool
    """It is one of the families' envs, whose import makes nothing that forks would share, so launchers import it."""
    import_s: float
    import_mb: float
    build_s: float
    env_mb: float
    step_s: float
    episode_steps: float | None
    stall_period: int | None
    source: list[str]
    source_folders: list[str]
    own_code: dict[str, str]
    """A digest of each module that it loaded from outside the installed packages."""
    reset_s: float = 0.0
    episodes_end_together: bool = False
    """Its episodes have one length, so all the envs of a vector env reset in the same call."""
    build_waits: bool = False
    step_waits: bool = False
    """Most of that time goes to waiting, as on a simulator, so copies of it need no CPUs of their own."""
    odd_reward: str | None = None
    """What its reward is, if not one number."""
    reset_waits: bool = False
    agents: int | None = None
    """How many a multi-agent env has."""
    vector_api: str | None = None
    """The interface that its vector wrappers need: "sb3" or "gymnasium"."""
    takes_rank: bool = False
    vector_source: list[str] = field(default_factory=list)
    """Lines that put its vector wrappers around `env`."""

    @property
    def has_slow_resets(self) -> bool:
        """Whether they are long enough to hold up other envs, and take a good part of its time."""
        episode_s = (self.episode_steps or math.inf) * self.step_s
        return self.reset_s > max(_SLOW_RESET_S, _SLOW_RESET_SHARE * episode_s)
