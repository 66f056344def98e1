"""The other backends that Tianshou, TorchRL, SuperSuit and EnvPool have themselves. Ours don't fit their interfaces."""

import ast
from collections.abc import Callable, Iterator
from functools import partial

from vecbackends.process import children
from vecbench.model import counted
from vecbench.training.changes import vector_env
from vecbench.training.changes.change import ROLLOUT, Change, Seen, users
from vecbench.training.changes.edits import Edits, NoEditError
from vecbench.training.cycles import place_of
from vecbench.training.records import Backend, Described

_CLASSES = {
    "tianshou": ("tianshou.env", "DummyVectorEnv", "ShmemVectorEnv", "SubprocVectorEnv"),
    "torchrl": ("torchrl.envs", "SerialEnv", "ParallelEnv"),
}
"""Each module, its loop, and its classes with one process an env."""
_FOR_PROCESSES = ("share_memory", "context", "mp_start_method", "metadata_from_workers", "daemon")


def _swap_class(seen: Seen, module: str, name: str, added: dict[str, str], edits: Edits) -> None:
    source = edits.source(site := users([seen.build.site]))
    call = source.call_at(site)
    if not ast.unparse(call.func).endswith(seen.build.kind):
        raise NoEditError(f"that line doesn't name its {seen.build.kind}")
    if isinstance(call.func, ast.Attribute) and ast.unparse(call.func.value).endswith(("env", "envs")):
        name = f"{source.text(call.func.value)}.{name}"
    else:
        source.add_import(module, name, site)
    dropped = [own for own in call.keywords if own.arg in _FOR_PROCESSES]
    source.rewrite(call, name, dropped, [f"{key}={value}" for key, value in added.items()])


def _set_count(seen: Seen, helpers: tuple[str, ...], keyword: str, place: int, count: int, edits: Edits) -> None:
    source = edits.source(site := users([seen.build.site]))
    if str(site.helper).rpartition(".")[2] not in helpers:
        raise NoEditError(f"that line takes no {keyword}")
    if given := source.argument(call := source.call_at(site), keyword, place):
        source.replace(given, str(count))
    else:
        source.set_keywords(call, **{keyword: str(count)})


def _set_supersuits_workers(seen: Seen, count: int, edits: Edits) -> None:
    """They are no daemons, so a script that doesn't close them would never end."""
    _set_count(seen, ("concat_vec_envs_v1",), "num_cpus", 2, count, edits)
    if seen.build.kind == "ConcatVecEnv":
        source = edits.source(site := seen.build.site)
        match statement := source.statement_of(call := source.call_at(site)):
            case ast.Assign([target], value) if value is call:
                closing = f"{source.module('atexit', site)}.register({source.text(target)}.close)"
                source.insert(
                    [f"{closing}  # Or the script would wait for its workers forever."], statement, after=True
                )
            case _:
                raise NoEditError("the vector env has no name by which to close its workers")


def _change(seen: Seen, title: str, backend: Backend, edit: Callable[[Edits], None]) -> Change:
    described = Described(title, ROLLOUT, f"At {place_of(seen.build)}, use {title}.", backend=backend)
    name, moves_envs = f"{backend.name.lower()}-{backend.workers}", seen.build.api != "envpool"
    return Change(name, described, edit, vector_env.GROUP, moves_envs=moves_envs)


def _classes(seen: Seen) -> Iterator[Change]:
    build, (module, loop, *others) = seen.build, _CLASSES[seen.build.api]
    for name in (loop, *others):
        start_method, added = None if name == loop else children.current_start_method(), {}
        if name == "ParallelEnv":
            start_method = vector_env.start_method(seen, "spawn")
            # A script that doesn't close its env ends only if the workers are daemons.
            added = {"mp_start_method": f'"{start_method}"', "daemon": "True"}
        if name != build.kind:
            backend = Backend(name, 1 if name == loop else build.num_envs, start_method)
            yield _change(seen, name, backend, partial(_swap_class, seen, module, name, added))


def propose(seen: Seen) -> Iterator[Change]:
    build = seen.build
    if vector_env.obstacle(seen):
        return
    counts = seen.asked.workers or list(dict.fromkeys([*vector_env.worker_counts(seen), 1]))
    if build.api in _CLASSES:
        yield from _classes(seen)
    elif build.kind in ("ConcatVecEnv", "ProcConcatVec"):
        for count in (own for own in counts if own != build.workers):
            backend = Backend("supersuit", count, children.current_start_method() if count > 1 else None)
            edit = partial(_set_supersuits_workers, seen, count)
            yield _change(seen, f"SuperSuit on {counted(count, 'worker')}", backend, edit)
    elif build.api == "envpool":
        for count in (own for own in counts if own != (build.workers or min(seen.cpus, build.steps_per_call))):
            edit = partial(
                _set_count, seen, ("None", "make_gymnasium", "make_gym", "make_dm"), "num_threads", 99, count
            )
            yield _change(seen, f"EnvPool on {counted(count, 'thread')}", Backend("envpool-native", count, None), edit)
