"""gymnax's envs. Both sides run the same functions on the same keys: one env a call, or all of them under `vmap`."""

from collections.abc import Mapping
from typing import Any

from gymnasium.envs.registration import EnvSpec

from vecbench.envs.families.family import Family
from vecbench.model import Match


class Jax(Family):
    name = "jax"
    examples = "gymnax/Breakout-MinAtar, gymnax/CartPole-v1, gymnax/Catch-bsuite"
    package = "vecbench.envs.gymnax_env"
    imports = (package, "gymnax")
    install = "pip install gymnax"
    prefixes = ("gymnax/",)

    def matches(self, spec: EnvSpec, kwargs: Mapping[str, Any]) -> dict[str, Match]:
        return {"gymnax": Match(spec.kwargs["name"], dict(kwargs), check_steps=32, tolerance=1e-4)}

    def source(self, spec: EnvSpec, kwargs: Mapping[str, Any]) -> list[str]:
        return [f"importlib.import_module({self.package!r})  # Registers the id.", *super().source(spec, kwargs)]
