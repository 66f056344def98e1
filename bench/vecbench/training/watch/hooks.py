"""Waits for the script to import a library, and then puts timers on all of its vector env classes."""

import atexit
import os
import pickle
import sys
from collections.abc import Callable
from pathlib import Path
from types import FunctionType
from typing import Any

from vecbench.training.protection.after_import import after_import
from vecbench.training.watch import messages, policy_calls, timers, transcript, turns
from vecbench.training.watch.builds import Builds
from vecbench.training.watch.journal import Journal

_STEP_ENDS = ("step", "step_wait", "recv")
_OTHER_CALLS = ("step_async", "send", "reset", "call", "env_method", "get_attr", "set_attr")
_WRAPPER_STEPS = ("step", "step_async", "step_wait")
_installed: list[Journal] = []


def note_update() -> None:
    """For a script of ours, whose learner may use none of torch's optimizers."""
    for journal in _installed:
        journal.note_update()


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
    orders = pickle.loads((folder / messages.ORDERS_FILE).read_bytes())
    journal = Journal(folder, turns.Turns() if os.environ.pop(turns.VARIABLE, None) else None)
    _installed.append(journal)
    builds = Builds(journal, orders, has_backends)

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

    def watch_gymnasium(module: Any) -> None:
        watch_library(module.VectorEnv, getattr(module, "VectorWrapper", None) or module.VectorEnvWrapper, "gymnasium")

    after_import(
        "stable_baselines3.common.vec_env.base_vec_env", lambda own: watch_library(own.VecEnv, own.VecEnvWrapper, "sb3")
    )
    after_import("gymnasium.vector.vector_env", watch_gymnasium)
    after_import("torch.optim.optimizer", watch_torch)
    if orders.saves_factories:
        after_import("torch", policy_calls.watch_settings)
    # Workers that all had one seed might all choose one port.
    if orders.transcribes and not any(word.startswith("from multiprocessing.") for word in sys.orig_argv):
        transcript.seed_libraries()
    atexit.register(journal.flush)
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=journal.forget)
