"""Rewrites the call that builds a vector env of Stable-Baselines3 or Gymnasium, so that it builds another."""

import ast

from vecbackends.protocol import Constructor
from vecbench.training.changes.edits import Node, NoEditError, Source
from vecbench.training.watch.messages import Site

_KEPT_ARGUMENTS = ("env_fns", "copy", "observation_mode", "autoreset_mode", None)
"""Those that go on to the new class. None stands for `**options`."""
_MAKE_VEC_PARAMETERS = ("id", "num_envs", "vectorization_mode", "vector_kwargs", "wrappers")
_VEC_ENV_CLASS_PLACE = 7
"""Among the arguments of `make_vec_env`."""
_UNCLEAR = "the arguments of the call that builds it are not all written out"


def _keywords(new: Constructor) -> list[str]:
    def literal(value: object) -> str:
        return f'"{value}"' if isinstance(value, str) and value.isalnum() else repr(value)

    return [f"{name}={literal(value)}" for name, value in new.options.items()]


def _class_call(source: Source, old: ast.Call, new: Constructor) -> None:
    """Arguments that concern the old class's processes are dropped."""
    if len(old.args) > 1 and "VecEnv" not in new.name:
        raise NoEditError("Gymnasium's classes take their positional arguments in different orders")
    dropped: list[Node] = [*old.args[1:], *(own for own in old.keywords if own.arg not in _KEPT_ARGUMENTS)]
    source.rewrite(old, new.name, dropped, _keywords(new))


def _make_vec_env_call(source: Source, old: ast.Call, new: Constructor) -> None:
    if len(old.args) > _VEC_ENV_CLASS_PLACE:
        raise NoEditError(_UNCLEAR)
    dropped = [own for own in old.keywords if own.arg in ("vec_env_cls", "vec_env_kwargs")]
    options = [f"vec_env_kwargs=dict({', '.join(_keywords(new))})"] if new.options else []
    source.rewrite(old, source.text(old.func), dropped, [f"vec_env_cls={new.name}", *options])


def _make_vec_call(source: Source, old: ast.Call, new: Constructor) -> None:
    """`make_vec` takes no class, so the factories are written out."""
    given = dict(zip(_MAKE_VEC_PARAMETERS, old.args, strict=False)) | {str(own.arg): own.value for own in old.keywords}
    wrappers, options = given.get("wrappers", ast.List([])), given.get("vector_kwargs", ast.Dict([], []))
    if not (isinstance(wrappers, ast.List | ast.Tuple) and isinstance(options, ast.Dict)):
        raise NoEditError(_UNCLEAR)
    is_named = all(isinstance(key, ast.Constant) for key in options.keys)
    if not (is_named and isinstance(old.func, ast.Attribute) and "id" in given) or "None" in given:
        raise NoEditError(_UNCLEAR)
    for_env = [source.text(own) for own in old.keywords if own.arg not in _MAKE_VEC_PARAMETERS]
    env = f"{source.text(old.func.value)}.make({', '.join([source.text(given['id']), *for_env])})"
    for wrapper in wrappers.elts:
        env = f"{source.operand(wrapper)}({env})"
    named = {ast.literal_eval(key): value for key, value in zip(options.keys, options.values, strict=True) if key}
    kept = [f"{name}={source.text(value)}" for name, value in named.items() if name in _KEPT_ARGUMENTS]
    factories = f"[lambda: {env}] * {source.operand(given['num_envs']) if 'num_envs' in given else 1}"
    source.rewrite(old, new.name, [*old.args, *old.keywords], [factories, *kept, *_keywords(new)])


def swap(source: Source, site: Site, new: Constructor) -> None:
    helpers = {None: _class_call, "make_vec_env": _make_vec_env_call, "make_vec": _make_vec_call}
    write = _make_vec_env_call if site.helper == "make_atari_env" else helpers.get(site.helper)
    if write is None:
        raise NoEditError(f"{str(site.helper).removesuffix('.__init__')} builds the vector env, and takes no other")
    write(source, source.call_at(site), new)
    source.add_import(new.module, new.name.partition(".")[0], site)
