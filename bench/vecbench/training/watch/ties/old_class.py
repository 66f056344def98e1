"""Uses of a vector env that only its present class allows."""

import ast
from collections.abc import Iterator
from typing import Any

from vecbench.training.watch.messages import Tie, TieKind
from vecbench.training.watch.ties.source import Scope
from vecbench.training.watch.ties.survey import Survey, tie
from vecbench.training.watch.ties.values import Stand, is_vector_env

_IN_EVERY_CLASS = {
    *("num_envs", "observation_space", "action_space", "single_observation_space", "single_action_space", "metadata"),
    *("render_mode", "spec", "reset_infos", "env_fns", "copy", "observation_mode", "autoreset_mode", "closed"),
    *("env_num", "is_async", "is_closed", "num_workers", "training"),
}
_TELLING = {"envs", "buf_obs", "buf_rews", "buf_dones", "buf_infos", "remotes", "work_remotes", "parent_pipes"}
"""On an object that is not at hand, only these attributes show that it is a vector env."""


def _innermost(vector: Any) -> Any:
    inner = vars(vector).get("venv", vars(vector).get("env"))
    return _innermost(inner) if is_vector_env(inner) else vector


class OldClass:
    def __init__(self, survey: Survey) -> None:
        self._survey, self._vector = survey, survey.subject.vector
        self._own_attributes = vars(self._vector).keys() - _IN_EVERY_CLASS
        if survey.subject.site.helper == "make_vec":  # It sets one, and the diff does without it.
            self._own_attributes.add("spec")

    def _is_ours(self, scope: Scope, node: ast.AST, *, or_unknown: bool) -> bool:
        """The vector env, or a wrapper around it."""
        return any(
            (own is Stand.UNKNOWN and or_unknown) or (is_vector_env(own) and _innermost(own) is self._vector)
            for own in self._survey.values.of(scope, node)
        )

    def _is_own_attribute(self, scope: Scope, node: ast.AST, owner: ast.expr, name: str) -> bool:
        is_telling = name in _TELLING and not isinstance(scope.parents[node], ast.Attribute)  # Not `self.envs.step`.
        return name in self._own_attributes and self._is_ours(scope, owner, or_unknown=is_telling)

    def _needs_it(self, scope: Scope, node: ast.AST) -> bool:
        match node:
            case ast.Attribute(owner, name, ast.Load()):
                return self._is_own_attribute(scope, node, owner, name)
            case ast.Call(ast.Name("getattr" | "hasattr"), [owner, ast.Constant(str() as name), *_]):
                return self._is_own_attribute(scope, node, owner, name)
            case ast.Call(ast.Name("isinstance"), [tested, kinds]):
                (named,) = self._survey.values.of(scope, kinds if isinstance(kinds, ast.Tuple) else ast.Tuple([kinds]))
                return any(own is type(self._vector) for own in named) and self._is_ours(scope, tested, or_unknown=True)
            case ast.Call(ast.Name(name) | ast.Attribute(attr=name), [copied, *_]) if self._survey.envs:
                return name in ("deepcopy", "dump", "dumps") and self._is_ours(scope, copied, or_unknown=False)
        return False

    def ties(self) -> Iterator[Tie]:
        for part in self._survey.script_code:
            if self._needs_it(*part):
                yield tie(TieKind.OLD_CLASS, part, f"the script uses {{}}, which needs a {type(self._vector).__name__}")
