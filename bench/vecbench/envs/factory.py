"""Turns an env's definition into envs."""

import importlib
import inspect
import multiprocessing.util
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from vecbackends.protocol import UnsupportedError
from vecbench.envs import imports
from vecbench.envs.families import FAMILIES, pettingzoo, text
from vecbench.envs.families.family import Env, Family
from vecbench.errors import InputError, did_you_mean
from vecbench.model import SYNTHETIC, EnvDefinition, Match
from vecbench.model.references import IN_MEMORY, parse_call

ALIASES = {SYNTHETIC: "vecbench:SyntheticEnv", text.ALIAS: text.ID}
_services: list[object] = []
_RANKS = ("rank", "idx", "index", "i", "env_idx", "env_index", "env_rank", "worker_id", "worker_index")


@dataclass(frozen=True)
class Target:
    """What an id refers to: a registered env, with its family if it has one, or a callable."""

    spec: EnvSpec | None = None
    family: Family | None = None
    function: Callable[..., Any] | None = None


@cache
def resolve(env_id: str) -> Target:
    """Import whatever the id needs, and build nothing."""
    source, name = imports.split(ALIASES.get(env_id, env_id))
    if not source and name.endswith(".py"):
        raise InputError(
            f"Name the function or class that makes the env too: {name}:make_env. "
            f"For a training script, use: vecbench tune -- python {name}"
        )
    if source == IN_MEMORY:
        return Target(function=imports.load_callable(env_id))
    if source:
        module = imports.load_module(source)
        if callable(function := imports.attribute(module, name)):
            return Target(function=function)
    spec = _registered(name)
    if spec is None and source:
        known = [*imports.public_names(module), *gym.registry]
        raise InputError(f"{source} has no callable {name!r} and registers no such id.{did_you_mean(name, known)}")
    if spec is None:
        raise InputError(_unknown_id(name))
    family = next((family for family in FAMILIES if family.has(spec)), None)
    if family is not None:
        if missing := family.missing():
            raise UnsupportedError(missing)
        for needed in family.imports:
            importlib.import_module(needed)
    if isinstance(spec.entry_point, str):
        importlib.import_module(spec.entry_point.partition(":")[0])
    return Target(spec=spec, family=family)


def _registered(name: str) -> EnvSpec | None:
    """Like `gym.make`, this takes the newest version of an id that names none."""
    for attempt in range(2):
        if name in gym.registry:
            return gym.registry[name]
        if versions := [spec for known, spec in gym.registry.items() if known.rpartition("-v")[0] == name]:
            return max(versions, key=lambda spec: spec.version or 0)
        if attempt == 0 and (family := next((f for f in FAMILIES if name.startswith(f.prefixes)), None)):
            if missing := family.missing():
                raise UnsupportedError(missing)
            importlib.import_module(family.imports[0])
        elif attempt == 0 and find_spec("ale_py"):
            importlib.import_module("ale_py")  # Older Atari ids have no prefix.
    return None


def _unknown_id(name: str) -> str:
    quoted = re.compile(f"""["']{re.escape(name)}["']""".encode())
    for path in islice(sorted([*Path().glob("*.py"), *Path().glob("*/__init__.py")]), 500):
        text = path.read_bytes() if path.is_file() and path.stat().st_size < 2**20 else b""
        if b"register" in text and quoted.search(text):
            module = path.parent.name or path.stem
            return f"Unknown env {name!r}. {path} seems to register it: use {module}:{name}."
    return (
        f"Unknown env {name!r}.{did_you_mean(name, [*gym.registry, *ALIASES])} "
        f"If a module of yours registers it, put the module first: my_module:{name}."
    )


@cache
def _parameters(env_id: str) -> list[inspect.Parameter]:
    with suppress(TypeError, ValueError):  # It is a registered id, or compiled code without a signature.
        return list(inspect.signature(resolve(env_id).function).parameters.values())  # type: ignore[arg-type]
    return []


def rank_parameter(env: EnvDefinition) -> str | None:
    """The parameter through which a factory is told which of the envs it makes, unless the kwargs set it."""
    for parameter in _parameters(env.id):
        is_required = parameter.default is parameter.empty
        if parameter.name in _RANKS and parameter.name not in env.kwargs and (is_required or parameter.name == "rank"):
            return parameter.name
    return None


def is_thunk(made: Any) -> bool:
    """Whether a factory returned a function that makes the env, rather than the env."""
    return callable(made) and (isinstance(made, type) or not hasattr(made, "step"))


@dataclass(frozen=True)
class EnvFactory:
    """Makes one env a call. It pickles as its definition, so it works under every start method.

    `for_check` takes the randomness out of the env's start, to compare it with that native library's.
    """

    env: EnvDefinition
    for_check: str | None = None
    rank: int = 0
    """Which of a vector env's envs it makes."""

    def load(self) -> None:
        """Do all the importing that making an env needs."""
        resolve(self.env.id)
        for wrapper in self.env.wrappers:
            imports.load_callable(parse_call(wrapper).reference)

    def unwrapped(self) -> Any:
        """What the id gives, which may be a thunk."""
        target, kwargs = resolve(self.env.id), dict(self.env.kwargs)
        if target.function is not None:
            return target.function(**kwargs, **({name: self.rank} if (name := rank_parameter(self.env)) else {}))
        assert target.spec is not None
        return (target.family or Family()).make(target.spec, kwargs, self.for_check)

    def finish(self, made: Any) -> Env:
        env = made() if is_thunk(made) else made
        for reference, arguments, keywords in map(parse_call, self.env.wrappers):
            env = imports.load_callable(reference)(env, *arguments, **keywords)
        finished: Env = pettingzoo.as_one_env(env)
        return finished

    def __call__(self) -> Env:
        return self.finish(self.unwrapped())


def start_services(env: EnvDefinition) -> None:
    """Whatever servers the env needs. They stay until this process ends."""
    folder = multiprocessing.util.get_temp_dir()
    _services.extend(family.start_services(env.id, env.kwargs, folder) for family in FAMILIES)


def native_matches(env: EnvDefinition) -> dict[str, Match]:
    """How each native library does the env's work. Raises `UnsupportedError`, with the reason, if none can."""
    target = resolve(env.id)
    if target.spec is None or not (target.family or target.spec.vector_entry_point):
        raise UnsupportedError("it runs only its own built-in envs, and not one that is written in Python.")
    if env.wrappers:
        raise UnsupportedError("a native env can't run Gymnasium wrappers. Drop them to compare.")
    if env.actions != "random":
        raise UnsupportedError("a native env gives other infos and has no methods. Use random actions.")
    return (target.family or Family()).matches(target.spec, env.kwargs)
