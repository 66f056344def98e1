"""What happens around a vector env's constructor: it is described, its factories are saved, or its class is swapped."""

import dis
import importlib
import inspect
import multiprocessing
import os
import pickle
import sys
import time
import traceback
from collections.abc import Callable, Sequence
from functools import partial, wraps
from pathlib import Path
from types import FrameType
from typing import Any

from vecbench.envs import in_memory
from vecbench.training.protection.sandbox import Sandbox
from vecbench.training.watch import messages
from vecbench.training.watch.examiner import Examiner
from vecbench.training.watch.journal import Journal
from vecbench.training.watch.messages import Build, Layer, Orders, Process, Replacement, Site
from vecbench.training.watch.policy_calls import PolicyRecorder
from vecbench.training.watch.ties.survey import Subject, stack
from vecbench.training.watch.timers import Method, thread
from vecbench.training.watch.transcript import Transcript

_HELPERS = {"stable_baselines3.common.env_util": "make_vec_env", "gymnasium.envs.registration": "make_vec"}
_MOST_SAVED = 16
"""A script may build a new vector env for every evaluation."""
_SANDBOX = Sandbox.inherited()


def _real_path(file: str) -> str:
    """In a copy of the working folder, a file has another path in each run."""
    path = str(Path(file).absolute())
    return _SANDBOX.real_path(path) if _SANDBOX else path


def _site(caller: FrameType) -> Site:
    helper = None
    while caller.f_back and (module := caller.f_globals.get("__name__", "")) in (*_HELPERS, "typing"):
        helper, caller = _HELPERS.get(module, helper), caller.f_back
    where: Any = inspect.getframeinfo(caller, context=0).positions
    span = (caller.f_lineno, where.col_offset or 0, where.end_lineno or 0, where.end_col_offset or 0)
    return Site(_real_path(caller.f_code.co_filename), span, helper)


def _make_and_describe(env_fn: Callable[[], Any], path: Path) -> Any:
    """This may run in a worker."""
    from vecbench.envs.inspection import layers

    env = env_fn()
    if hasattr(env, "unwrapped"):
        path.write_bytes(pickle.dumps([Layer(*layer) for layer in layers(env)]))
    return env


def _workers(vector: Any) -> tuple[int, str | None]:
    """How many there are, and how they were started."""
    own = vars(vector)
    if "_pool" in own and hasattr(own["_pool"], "shards"):
        return len(own["_pool"].shards), getattr(own["_pool"], "start_method", None)
    if not (processes := own.get("processes")):
        return 1, None
    return len(processes), getattr(processes[0], "_start_method", None) or multiprocessing.get_start_method(True)


def _has_main_guard() -> bool:
    """Whether the script has asked if it is "__main__" by now. Workers import no notebook, and no package's main."""
    main = sys.modules["__main__"]
    frames = [frame for frame, _ in traceback.walk_stack(None) if frame.f_globals is vars(main)]
    if not (frames and hasattr(main, "__file__")) or getattr(main.__spec__, "name", "").endswith("__main__"):
        return True
    top = frames[-1]
    done = (step for step in dis.get_instructions(top.f_code) if step.offset < top.f_lasti)
    return top.f_code.co_name != "<module>" or any(step.argval == "__main__" for step in done)


class Builds:
    def __init__(self, journal: Journal, orders: Orders, has_backends: bool) -> None:
        self._journal, self._orders, self._has_backends = journal, orders, has_backends

    def watch(self, constructor: Method, api: str) -> Method:
        signature = inspect.signature(constructor)

        @wraps(constructor)
        def construct(vector: Any, /, *arguments: Any, **keywords: Any) -> None:
            if thread.is_inside:
                constructor(vector, *arguments, **keywords)
                return
            bound, site = signature.bind(vector, *arguments, **keywords), _site(sys._getframe(1))
            env_fns = bound.arguments.get("env_fns")
            unsaved_because = self._prepare_factories(bound.arguments)
            thread.is_inside = True
            try:
                if self._orders.swap and self._orders.swap[0] == site:
                    _construct_as(self._orders.swap[1], vector, bound.arguments)
                else:
                    constructor(*bound.args, **bound.kwargs)
            finally:
                thread.is_inside = False
            if isinstance(getattr(vector, "num_envs", None), int):
                build = self._describe(vector, api, site, bound.arguments, unsaved_because)
                self._journal.note_build(vector, build, self._examiner(vector, build, env_fns))

        return construct

    def _examiner(self, vector: Any, build: Build, env_fns: Any) -> Examiner | None:
        if not (self._orders.transcribes and isinstance(env_fns, Sequence) and build.number < _MOST_SAVED):
            return None
        folder, first = self._journal.folder, None
        if (path := folder / messages.TRANSCRIPTS_FILE).exists():
            first = pickle.loads(path.read_bytes()).get(build.number, [])

        def layers() -> list[Layer]:
            return [layer for env in messages.read_layers(folder, os.getpid(), build.number) for layer in env]

        subject = (
            Subject(vector, env_fns, list(stack(sys._getframe())), build.site) if self._orders.looks_for_ties else None
        )
        save_policy = partial(in_memory.save, str(folder), messages.policy_name(os.getpid(), build.number))
        recorder = PolicyRecorder(save_policy) if self._orders.saves_factories else None
        return Examiner(Transcript(vector, build.api, first), subject, layers, recorder)

    def _prepare_factories(self, arguments: dict[str, Any]) -> str | None:
        """Returns why they could not be saved."""
        env_fns, own = arguments.get("env_fns"), (os.getpid(), self._journal.count)
        if not (isinstance(env_fns, Sequence) and env_fns):
            return "it is not built from a list of env factories"
        if self._orders.describes_layers:
            # With `isolate=False` the last is in a worker, whose copy of a class has another file name.
            arguments["env_fns"] = described = list(env_fns)
            for rank in {0, len(env_fns) - 1}:
                path = self._journal.folder / f"{messages.layers_prefix(*own)}{rank}"
                described[rank] = partial(_make_and_describe, env_fns[rank], path)
        if not self._orders.saves_factories:
            return None
        if self._journal.count >= _MOST_SAVED:
            return f"the script built over {_MOST_SAVED} others before it"
        try:
            in_memory.save(str(self._journal.folder), messages.factories_name(*own), lambda rank: env_fns[rank]())
        except Exception as error:
            return f"its factories can't be sent to another process ({type(error).__name__}: {error})"
        return None

    def _describe(self, vector: Any, api: str, site: Site, given: dict[str, Any], unsaved_because: str | None) -> Build:
        workers, start_method = _workers(vector)
        mode = (getattr(vector, "metadata", None) or {}).get("autoreset_mode")
        is_dummy = type(vector).__name__ == "DummyVecEnv"
        options = given | given.get("options", {})
        path = [str(Path(folder).absolute()) for folder in sys.path]
        return Build(
            number=self._journal.count,
            at_s=time.time(),
            process=Process(
                os.getpid(), sys.executable, path, str(Path.cwd()), dict(os.environ), sys.argv, self._has_backends
            ),
            site=site,
            kind=type(vector).__name__,
            api=api,
            num_envs=vector.num_envs,
            steps_per_call=vars(vector).get("batch_size") or vector.num_envs,
            workers=workers,
            start_method=start_method or given.get("start_method") or given.get("context"),
            autoreset_mode=getattr(mode, "value", mode),
            has_main_guard=_has_main_guard(),
            steps_in_caller="envs" in vars(vector) or options.get("isolate") is False,
            casts=is_dummy or bool(options.get("cast")),
            unsaved_because=unsaved_because,
        )


def _construct_as(replacement: Replacement, vector: Any, given: dict[str, Any]) -> None:
    vector.__class__ = getattr(importlib.import_module(replacement.module), replacement.name)
    kept = {name: given[name] for name in messages.KEPT_ARGUMENTS if name in given}
    vector.__init__(**kept, **replacement.keywords)
