"""More envs, as a what-if: their number is a hyperparameter."""

import ast
from collections.abc import Iterator

from vecbench.training.changes.change import LEARNER, Change, Seen, users
from vecbench.training.changes.edits import Edits, NoEditError, Source
from vecbench.training.records import Described, Outcome, Phase
from vecbench.training.watch.messages import PLAIN_APIS

_USUAL = 8
_COUNTS = {"make_vec_env": ("n_envs", 1), "make_vec": ("num_envs", 1), "concat_vec_envs_v1": ("num_vec_envs", 1)}
"""The parameter in each helper, and its place."""
_CAVEAT = "Steps a second is not learning speed: with more envs, the script may need more steps."


def _bindings(tree: ast.Module, name: str) -> Iterator[ast.expr]:
    """What is assigned to that name, or is its default as a parameter, a key or a flag."""
    for node in ast.walk(tree):
        match node:
            case ast.Assign([target], value) | ast.AnnAssign(target, _, ast.expr() as value):
                yield from [value] if ast.unparse(target).rpartition(".")[2] == name else []
            case ast.arguments():
                yield from (
                    value for own, value in zip(node.args[::-1], node.defaults[::-1], strict=False) if own.arg == name
                )
            case ast.Dict(keys, values):
                yield from (
                    value for key, value in zip(keys, values, strict=True) if getattr(key, "value", None) == name
                )
            case ast.Call(ast.Attribute(attr="add_argument"), flags, keywords):
                if any(str(getattr(flag, "value", "")).lstrip("-").replace("-", "_") == name for flag in flags):
                    yield from (own.value for own in keywords if own.arg == "default")


def _count(source: Source, node: ast.expr | None, depth: int = 0) -> ast.Constant:
    """The literal that says how many a number or a list of factories has."""
    match node:
        case ast.Constant(int()):
            return node
        case ast.ListComp(_, [ast.comprehension(iter=ast.Call(ast.Name("range"), [inner]))]):
            return _count(source, inner, depth)
        case ast.BinOp(ast.List([_]), ast.Mult(), inner):
            return _count(source, inner, depth)
        case ast.Name(name) | ast.Attribute(attr=name) | ast.Subscript(slice=ast.Constant(str() as name)):
            if depth < 3 and len(found := list(_bindings(source.tree, name))) == 1:
                return _count(source, found[0], depth + 1)
    raise NoEditError("no single number in that file sets how many there are")


def _vectorize(source: Source, seen: Seen, model: ast.Call, wanted: int) -> None:
    """Stable-Baselines3's model was given an id, or one env."""
    given = env = source.argument(model, "env", 1)
    if isinstance(env, ast.Name):
        env = found[0] if len(found := list(_bindings(source.tree, env.id))) == 1 else None
    if given is None or not isinstance(env, ast.Constant | ast.Call):
        raise NoEditError("no single call makes the env")
    factory = f"lambda: {source.text(env)}" if isinstance(env, ast.Call) else source.text(env)
    source.replace(given, f"make_vec_env({factory}, n_envs={wanted})")
    source.add_import("stable_baselines3.common.env_util", "make_vec_env", seen.build.site)


def _edit(seen: Seen, wanted: int, edits: Edits) -> None:
    source = edits.source(site := users([seen.build.site]))
    call = source.call_at(site)
    if seen.torch.model_at and site[:2] == seen.torch.model_at[:2]:
        return _vectorize(source, seen, call, wanted)
    name, place = ("num_envs", 99) if seen.build.api == "envpool" else _COUNTS.get(str(site.helper), ("env_fns", 0))
    given = source.argument(call, name, place)
    if given is None and site.helper == "make_vec_env":
        return source.set_keywords(call, n_envs=str(wanted))
    if isinstance(given, ast.List) and len(given.elts) == 1 and isinstance(given.elts[0], ast.Lambda):
        if not (isinstance(given.elts[0].body, ast.Call) and seen.torch.model_at):
            raise NoEditError("its factory may return the same env each time")
        return source.replace(given, f"{source.text(given)} * {wanted}")
    if seen.build.num_envs % max(1, now := int(str((literal := _count(source, given)).value))):
        raise NoEditError("their number is set elsewhere, as on the command line")
    return source.replace(literal, str(now * (wanted // seen.build.num_envs)))


def propose(seen: Seen) -> Iterator[Change]:
    now = seen.build.num_envs
    if seen.build.api not in PLAIN_APIS and (wanted := max(_USUAL, seen.cpus) // now * now) > now:
        described = Described(f"{wanted} envs", [Phase.ENV, *LEARNER], f"Use {wanted} envs.", _CAVEAT)
        yield Change(
            f"{wanted}-envs",
            described,
            lambda edits: _edit(seen, wanted, edits),
            "envs",
            Outcome.OTHER_LEARNING,
            num_envs=wanted,
        )
