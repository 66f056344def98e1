"""What the caller remembers of each env, so that it can have it built again."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from vecbackends.sharded import operations
from vecbackends.sharded.copies import own_copy


@dataclass
class History:
    seed: int | None = None
    restarts: int = 0
    """Since it got that seed."""
    settings: dict[tuple[Any, str], tuple[Any, ...]] = field(default_factory=dict)
    """The arguments with which each function last set each attribute, oldest first."""
    other_changes: set[str] = field(default_factory=set)
    """The methods that were called with arguments. Repeating one might overwrite a file, or move a robot."""

    def note_reset(self, keywords: dict[str, Any] | None) -> None:
        if keywords and keywords["seed"] is not None:
            self.seed, self.restarts = keywords["seed"], 0

    def note_change(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
        if name := operations.setting(function, arguments):
            self.settings.pop((function, name), None)
            self.settings[function, name] = own_copy(arguments)
        else:
            self.other_changes.add(arguments[0])
