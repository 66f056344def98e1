"""Waits for the script to import a library of envs, and then puts timers on its classes."""

from collections.abc import Callable, Collection
from functools import partial
from types import FunctionType
from typing import Any

from vecbench.training.protection.after_import import after_import
from vecbench.training.watch import anatomy, plain, timers
from vecbench.training.watch.builds import Builds
from vecbench.training.watch.journal import Journal, Watched
from vecbench.training.watch.messages import STEP_ENDS

_OTHER_CALLS = ("step_async", "send", "reset", "call", "env_method", "get_attr", "set_attr", "seed")
_WRAPPER_STEPS = ("step", "step_async", "step_wait")
_TORCHRL_CALLS = ("step", "step_and_maybe_reset", "reset", "maybe_reset", "set_seed")
_PLAIN_CALLS = ("step", "last", "observe")


def _for_each_subclass(base: Any, action: Callable[[type], None]) -> None:
    """Those that exist, and those to come."""

    def on_subclass(kind: Any, /, **keywords: Any) -> None:
        super(base, kind).__init_subclass__(**keywords)
        action(kind)

    found = base.__subclasses__()
    for kind in found:
        found += kind.__subclasses__()
        action(kind)
    base.__init_subclass__ = classmethod(on_subclass)


def _wrap(kind: type, names: Collection[str], wrapper: Callable[[timers.Method], timers.Method]) -> None:
    for name in names:
        if isinstance(method := vars(kind).get(name), FunctionType):
            setattr(kind, name, wrapper(method))


class Libraries:
    def __init__(self, journal: Journal, builds: Builds) -> None:
        self._journal, self._builds = journal, builds
        self._timed = partial(timers.time_env, journal=journal)

    def watch(self) -> None:
        vectors, plain_envs = self._watch_vector_envs, self._watch_plain_envs
        actions: dict[str, Callable[[Any], object]] = {
            "stable_baselines3.common.vec_env.base_vec_env": lambda own: vectors("sb3", own.VecEnv, own.VecEnvWrapper),
            "gymnasium.vector.vector_env": lambda own: vectors(
                "gymnasium", own.VectorEnv, getattr(own, "VectorWrapper", None) or own.VectorEnvWrapper
            ),
            "gym.vector.vector_env": lambda own: vectors("gym", own.VectorEnv, own.VectorEnvWrapper),
            "tianshou.env.venv_wrappers": self._watch_tianshou,
            "torchrl.envs.batched_envs": self._watch_torchrl,
            "envpool.python.envpool": lambda own: _wrap(own.EnvPoolMixin, (*STEP_ENDS, *_OTHER_CALLS), self._timed),
            "envpool.registration": self._watch_envpools_registry,
            "vecbackends.envpool.vec_env": lambda own: self._watch_function(own.EnvPoolVecEnv, "from_env_fns", "sb3"),
            "vecbackends.ale_vector": lambda own: self._watch_function(own, "ale_vector_env", "gymnasium"),
            "gymnasium.core": lambda own: plain_envs("plain", own.Env),
            "gym.core": lambda own: plain_envs("plain", own.Env),
            "pettingzoo.utils.env": lambda own: plain_envs("pettingzoo", own.ParallelEnv, own.AECEnv),
        }
        for module, action in actions.items():
            after_import(module, action)

    def _watch_vector_envs(self, api: str, base: type, wrapper_base: type) -> None:
        def add_timers(kind: type) -> None:
            if wrapper_base in kind.__mro__:  # `issubclass` would ask an abstract class that is not finished yet.
                _wrap(kind, _WRAPPER_STEPS, timers.time_wrapper)
            else:
                _wrap(kind, ["__init__"], partial(self._builds.watch, api=api))
                _wrap(kind, (*STEP_ENDS, *_OTHER_CALLS), self._timed)

        _for_each_subclass(base, add_timers)

    def _watch_tianshou(self, module: Any) -> None:
        _wrap(module.BaseVectorEnv, (*STEP_ENDS, *_OTHER_CALLS), self._timed)
        self._watch_vector_envs("tianshou", module.BaseVectorEnv, module.VectorEnvWrapper)

    def _watch_torchrl(self, module: Any) -> None:
        """Transforms call no public method of the env below them, so they count as part of it."""

        def adopt(env: Any) -> Watched | None:
            core = anatomy.without_transforms(env)
            if watched := self._journal.by_id.get(id(core)) or self._builds.adopt(core, "torchrl"):
                self._journal.alias(env, watched)
            return watched

        add_timers = partial(_wrap, names=_TORCHRL_CALLS, wrapper=partial(self._timed, adopt=adopt))
        add_timers(module.EnvBase)
        _for_each_subclass(module.EnvBase, add_timers)
        _wrap(module.BatchedEnvBase, ["__init__"], partial(self._builds.watch, api="torchrl"))

    def _watch_envpools_registry(self, module: Any) -> None:
        _wrap(module.EnvRegistry, ["make"], partial(self._builds.watch, api="envpool"))
        module.make = module.registry.make

    def _watch_function(self, owner: object, name: str, api: str) -> None:
        """Of ours. The envs that it builds to look at are none of the script's."""
        watched = self._builds.watch(getattr(owner, name), api)
        setattr(owner, name, staticmethod(watched) if isinstance(owner, type) else watched)

    def _watch_plain_envs(self, api: str, *bases: type) -> None:
        """`step` is timed only once the script has reset such an env by itself, so a vector env's pay nothing."""

        def adopt(env: Any) -> Watched | None:
            if watched := self._builds.adopt(env, api):
                for name in _PLAIN_CALLS[: None if api == "pettingzoo" else 1]:
                    plain.time_method(type(env), name, self._timed)
            return watched

        def add_timer(kind: type) -> None:
            if "reset" in vars(kind):
                plain.time_method(kind, "reset", partial(self._timed, adopt=adopt))

        for base in bases:
            _for_each_subclass(base, add_timer)
