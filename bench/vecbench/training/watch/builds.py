"""Describes each env that the script builds, and has it watched."""

import dis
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
from typing import Any

from vecbench.training.watch import anatomy, messages, sites
from vecbench.training.watch.examiner import Examiner
from vecbench.training.watch.journal import Journal, Watched
from vecbench.training.watch.messages import Build, Layer, Orders, Process, Site
from vecbench.training.watch.ties.survey import Subject, stack
from vecbench.training.watch.timers import Method, thread
from vecbench.training.watch.transcript import Transcript

_MOST_EXAMINED = 16
"""A script may build a new vector env for every evaluation."""


def _describe_layers(env: Any, path: Path) -> Any:
    from vecbench.envs.inspection import layers

    if hasattr(env, "unwrapped"):
        path.write_bytes(pickle.dumps([Layer(*layer) for layer in layers(env)]))
    return env


def _make_and_describe(env_fn: Callable[[], Any], path: Path) -> Any:
    """This may run in a worker."""
    return _describe_layers(env_fn(), path)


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
        self._plain_envs: dict[Site, Watched] = {}

    def watch(self, builder: Method, api: str) -> Method:
        """`builder` is a vector env's constructor, or a function that returns one."""
        signature = inspect.signature(builder)

        @wraps(builder)
        def build(*arguments: Any, **keywords: Any) -> Any:
            if thread.is_inside:
                return builder(*arguments, **keywords)
            bound = signature.bind(*arguments, **keywords)
            env_fns = anatomy.factories(bound.arguments)
            if self._orders.describes_layers and env_fns and "env_fns" in bound.arguments:
                bound.arguments["env_fns"] = self._describing(env_fns)
            thread.is_inside = True
            try:
                result = builder(*bound.args, **bound.kwargs)
            finally:
                thread.is_inside = False
            vector = arguments[0] if result is None else result.unwrapped if api == "gymnasium" else result
            if num_envs := anatomy.num_envs(vector, api):
                self._note(vector, self._describe_vector(vector, api, num_envs, bound.arguments), env_fns)
            return result

        return build

    def adopt(self, env: Any, api: str) -> Watched | None:
        """An env that the script resets by itself. All those of one line count as one, as it may make many."""
        if multiprocessing.parent_process() and "torch._dynamo" not in sys.modules:  # An optimizer imports that.
            return None  # It is in a worker.
        build = self._describe(env, api, len(env.batch_size) and env.batch_size.numel() if api == "torchrl" else 1)
        if build.site not in self._plain_envs:
            if self._orders.describes_layers and api != "torchrl":
                _describe_layers(env, self._layers_path(0))
            self._plain_envs[build.site] = self._note(env, build, None)
        self._journal.alias(env, self._plain_envs[build.site])
        return self._plain_envs[build.site]

    def _layers_path(self, rank: int) -> Path:
        return self._journal.folder / f"{messages.layers_prefix(os.getpid(), self._journal.count)}{rank}"

    def _describing(self, env_fns: Sequence[Any]) -> list[Any]:
        """With `isolate=False` the last is in a worker, whose copy of a class has another file name."""
        described = list(env_fns)
        for rank in {0, len(env_fns) - 1}:
            described[rank] = partial(_make_and_describe, env_fns[rank], self._layers_path(rank))
        return described

    def _note(self, env: Any, build: Build, env_fns: Sequence[Any] | None) -> Watched:
        examiner = None
        if self._orders.transcribes and build.number < _MOST_EXAMINED:
            folder, first, subject = self._journal.folder, None, None
            if (path := folder / messages.TRANSCRIPTS_FILE).exists():
                first = pickle.loads(path.read_bytes()).get(build.number, [])
            if self._orders.surveys_code and env_fns:
                subject = Subject(env, env_fns, list(stack(sys._getframe())), build.site)

            def layers() -> list[Layer]:
                return [layer for own in messages.read_layers(folder, os.getpid(), build.number) for layer in own]

            per_worker = len(getattr(env_fns[0], "data", ())) if env_fns and build.kind == "ProcConcatVec" else 0
            examiner = Examiner(Transcript(build.api, build.num_envs, first, per_worker), subject, layers)
        return self._journal.note_build(env, build, examiner)

    def _describe(self, env: Any, api: str, num_envs: int) -> Build:
        is_child = multiprocessing.parent_process() is not None
        process = Process(os.getpid(), dict(os.environ), sys.argv, self._has_backends, is_child)
        kind = type(getattr(env, "unwrapped", env) if api in messages.PLAIN_APIS else env).__name__
        kind, num_envs = f"gym.{kind}" if api == "gym" else kind, num_envs or 1  # Gymnasium has classes of those names.
        return Build(self._journal.count, time.time(), process, sites.callers(), kind, api, num_envs, num_envs)

    def _describe_vector(self, vector: Any, api: str, num_envs: int, given: dict[str, Any]) -> Build:
        build, options = self._describe(vector, api, num_envs), given | given.get("options", {})
        build.steps_per_call = anatomy.steps_per_call(vector, api) or num_envs
        build.workers, start_method = anatomy.workers(vector, api)
        build.start_method = start_method or given.get("start_method") or given.get("context")
        build.has_main_guard = _has_main_guard()
        build.steps_in_caller = anatomy.steps_in_caller(vector) or options.get("isolate") is False
        build.casts = build.kind == "DummyVecEnv" or bool(options.get("cast"))
        return build
