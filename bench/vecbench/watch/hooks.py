"""Waits for the script to import a library, and then puts timers on all of its vector env classes."""

import atexit
import os
import pickle
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import FunctionType
from typing import Any

from vecbench.watch import messages, timers
from vecbench.watch.builds import Builds
from vecbench.watch.journal import Journal

_STEP_ENDS = ("step", "step_wait", "recv")
_OTHER_CALLS = ("step_async", "send", "reset", "call", "env_method", "get_attr", "set_attr")
_WRAPPER_STEPS = ("step", "step_async", "step_wait")


class AfterImport:
    """An import hook that passes each of some modules to a function, as soon as it has run."""

    def __init__(self, actions: dict[str, Callable[[Any], object]]) -> None:
        self._actions = actions

    def find_spec(self, name: str, path: Sequence[str] | None = None, target: object = None) -> ModuleSpec | None:
        if name not in self._actions or not (spec := PathFinder.find_spec(name, path)):
            return None
        loader: Any = spec.loader
        execute = loader.exec_module

        def execute_and_act(module: Any) -> None:
            del loader.exec_module
            execute(module)
            self._actions[name](module)

        loader.exec_module = execute_and_act
        return spec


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


def install(folder: Path, has_backends: bool) -> None:
    journal = Journal(folder)
    builds = Builds(journal, pickle.loads((folder / messages.ORDERS_FILE).read_bytes()), has_backends)

    def watch_library(base: type, wrapper_base: type, api: str) -> None:
        def add_timers(kind: type) -> None:
            for name, method in list(vars(kind).items()):
                if not isinstance(method, FunctionType):
                    continue
                if wrapper_base in kind.__mro__:  # `issubclass` would ask an abstract class that is not finished yet.
                    if name in _WRAPPER_STEPS:
                        setattr(kind, name, timers.time_wrapper(method))
                elif name == "__init__":
                    setattr(kind, name, builds.watch(method, api))
                elif name in (*_STEP_ENDS, *_OTHER_CALLS):
                    setattr(kind, name, timers.time_env(method, journal, ends_step=name in _STEP_ENDS))

        _for_each_subclass(base, add_timers)

    def watch_torch(module: Any) -> None:
        if hasattr(module, "register_optimizer_step_post_hook"):  # From torch 2 on.
            module.register_optimizer_step_post_hook(journal.note_update)

    actions: dict[str, Callable[[Any], object]] = {
        "stable_baselines3.common.vec_env.base_vec_env": lambda own: watch_library(
            own.VecEnv, own.VecEnvWrapper, "sb3"
        ),
        "gymnasium.vector.vector_env": lambda own: watch_library(
            own.VectorEnv, getattr(own, "VectorWrapper", None) or own.VectorEnvWrapper, "gymnasium"
        ),
        "torch.optim.optimizer": watch_torch,
    }
    sys.meta_path.insert(0, AfterImport(actions))
    atexit.register(journal.flush)
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=journal.forget)
