"""An env as the user describes it."""

import json
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class EnvDefinition:
    name: str
    id: str
    kwargs: dict[str, Any] = field(default_factory=dict)
    wrappers: list[str] = field(default_factory=list)
    actions: str = "random"

    @property
    def options(self) -> str:
        """What sets it apart from the plain id, as JSON; empty if nothing does."""
        parts = {
            "id": self.id if self.id != self.name else None,
            "kwargs": self.kwargs,
            "wrappers": self.wrappers,
            "actions": self.actions if self.actions != "random" else None,
        }
        given = {key: value for key, value in parts.items() if value}
        return json.dumps(given, sort_keys=True, ensure_ascii=False) if given else ""
