"""Another vector env for Stable-Baselines3 or Gymnasium, from the registry of backends."""

import ast
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from vecbackends import registry
from vecbackends.process import children
from vecbackends.protocol import Api, Code, Constructor, Job, Workers
from vecbench import privacy
from vecbench.host.systems import host
from vecbench.measure import tuning
from vecbench.model import command_line, counted
from vecbench.training import cycles, runs
from vecbench.training.changes import constructors
from vecbench.training.changes.change import ROLLOUT, Change, Seen
from vecbench.training.changes.edits import Edits
from vecbench.training.records import Backend, Described, Phase
from vecbench.training.watch.messages import PLAIN_APIS

GROUP = "backend"
_LEAST_SHARE, _COSTLY_STEP_S = 0.04, 0.001
_LIBRARIES_CLASSES = (
    *("DummyVectorEnv", "SubprocVectorEnv", "ShmemVectorEnv", "SerialEnv", "ParallelEnv"),
    *("ConcatVecEnv", "ProcConcatVec"),
)
"""`library_backends.py` has others for these."""


def obstacle(seen: Seen) -> str | None:
    """Why no other backend is tried."""
    build = seen.build
    if build.api in PLAIN_APIS or (build.api == "torchrl" and build.kind not in _LIBRARIES_CLASSES):
        return "it steps its env itself, and a vector env would take another training loop"
    if build.num_envs == 1 and build.steps_in_caller:
        return "one env can't be stepped in a cheaper way"
    if seen.share([Phase.ENV]) < _LEAST_SHARE:
        return "stepping takes too little of the time"
    is_known = build.kind in (*runs.BACKENDS, *_LIBRARIES_CLASSES) and build.steps_per_call == build.num_envs
    if not (is_known or build.api == "envpool"):
        return f"none can stand in for its {build.kind}"
    if not (build.has_main_guard or host.forks_safely):
        return 'workers import the script on this system, so its work must be under `if __name__ == "__main__":`'
    return None


def worker_counts(seen: Seen) -> list[int]:
    """The likeliest first. More workers than CPUs pay only for an env that waits, or is slow at times."""
    envs, watch = seen.build.num_envs, seen.watch
    most = min(envs, max(2, seen.cpus))
    is_costly = watch.spent_s(Phase.ENV) / watch.calls * max(1, seen.build.workers) / envs > _COSTLY_STEP_S
    counts = [most, *([min(envs, 8 * seen.cpus)] if is_costly else []), most // 2, most // 4]
    return [count for count in dict.fromkeys(counts) if count > 1]


def _must_fork(seen: Seen) -> bool:
    return host.forks_safely and (seen.needs_a_fork or not seen.build.has_main_guard)


def start_method(seen: Seen, usual: str) -> str:
    return seen.build.start_method or ("fork" if _must_fork(seen) else usual)


def _usual_start_method(api: Api) -> str:
    """How that library's vector envs start their workers, and so ours."""
    return children.sb3_start_method() if api is Api.SB3 else children.current_start_method()


def _read(code: Code) -> Constructor:
    """A plug-in may give its constructor as source."""
    call: Any = ast.parse(code.expression, mode="eval").body
    options = {keyword.arg: ast.literal_eval(keyword.value) for keyword in call.keywords}
    return Constructor(code.import_line.split()[1], ast.unparse(call.func), options)


def constructor(backend: Backend, seen: Seen) -> Constructor:
    """Its class, with the arguments that the script must give it."""
    build = seen.build
    describe: Any = registry.get(backend.name, api := Api(build.api)).code
    no_env: Any = None
    code = describe(Job(no_env, build.num_envs, backend.workers, start_method=backend.start_method))
    new = code if isinstance(code, Constructor) else _read(code)
    given = {name: value for name, value in new.options.items() if name != "autoreset_mode"}  # The script's stays.
    # Forks are no default from Python 3.14 on, so a script that relies on them asks for them.
    if given.get("start_method") == _usual_start_method(api) and not _must_fork(seen):
        del given["start_method"]
    if build.casts and new.name == "ShardedVecEnv":
        given["cast"] = True  # Or rewards in double precision would change the rounding of what is learned.
    return replace(new, options=given)


def instruction(seen: Seen, new: Constructor, backend: str) -> str:
    if "rl_zoo3" in Path(seen.build.site.file).parts:
        options = [f"{key}:{value}" for key, value in new.options.items()]
        ours = ["--vec-env", backend, *(["--vec-env-kwargs", *options] if options else [])]
        theirs = privacy.hide_values(seen.build.process.arguments[1:])
        return f"Train with: {command_line(['python', '-m', 'vecbackends.zoo', *theirs, *ours])}"
    return f"At {cycles.place_of(seen.build)}, build {new.expression} instead. It comes from {new.module}."


def snippet(new: Constructor, num_envs: int) -> str:
    return (
        f"{new.import_line}\n\n\ndef make_vec_env(env_fns):\n"
        f'    """Takes your script\'s list of {num_envs} env factories."""\n    return {new.expression}\n'
    )


def edit(seen: Seen, new: Constructor, edits: Edits) -> None:
    constructors.swap(edits.source(seen.build.site), seen.build.site, new)


def _backends(seen: Seen) -> Iterator[Backend]:
    """Those that take any number of workers come first."""
    build, asked, api = seen.build, seen.asked, Api(seen.build.api)
    known = {name: registry.get(name, api) for name in tuning.usable_backends(asked.backends, api)}
    for name, backend in sorted(known.items(), key=lambda pair: pair[1].workers is not Workers.ANY):
        if backend.native or backend.ceiling or (name == "ray" and not asked.backends):  # Ray would start a cluster.
            continue
        fixed = {Workers.ONE: [1], Workers.PER_ENV: [build.num_envs]}.get(backend.workers)
        methods: Sequence[str] = asked.start_method or [start_method(seen, _usual_start_method(api))]
        for count in fixed or dict.fromkeys(min(own, build.num_envs) for own in asked.workers or worker_counts(seen)):
            yield from (Backend(name, count, method) for method in (methods if backend.has_start_method else [None]))


def propose(seen: Seen) -> Iterator[Change]:
    build = seen.build
    if build.kind not in runs.BACKENDS or obstacle(seen):
        return
    for backend in _backends(seen):
        if backend != Backend(runs.BACKENDS[build.kind], build.workers, build.start_method):
            new = constructor(backend, seen)
            title = f"{new.name} on {counted(backend.workers, 'worker')}" if backend.start_method else new.name
            name = f"{backend.name}-{backend.workers}"
            if len(seen.asked.start_method or ()) > 1 and backend.start_method:
                title, name = f"{title}, by {backend.start_method}", f"{name}-{backend.start_method}"
            described = Described(title, ROLLOUT, instruction(seen, new, backend.name), backend=backend)
            yield Change(name, described, partial(edit, seen, new), GROUP, moves_envs=True)
