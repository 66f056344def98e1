"""State that the envs share with the script or with one another, and that something changes."""

import ast
import gc
import os
import sys
from collections import Counter
from collections.abc import Iterator
from types import ModuleType

from vecbench.training.watch.messages import Tie, TieKind
from vecbench.training.watch.ties import handed_over
from vecbench.training.watch.ties.reach import Reach, Variable, module_of
from vecbench.training.watch.ties.source import Part, Scope
from vecbench.training.watch.ties.survey import Survey, tie
from vecbench.training.watch.ties.values import Stand
from vecbench.training.watch.ties.writes import Write, draws_from_a_global_generator, fills_a_cache, writes


def _variable(write: Write) -> Variable | None:
    """If it is a module's."""
    if type(write.target) is ModuleType:
        return id(vars(write.target)), str(write.key)
    is_global = type(write.target) is Scope and write.target.parent is None
    return (id(write.target.namespace), str(write.key)) if is_global else None


class SharedState:
    def __init__(self, survey: Survey) -> None:
        self._survey, ever = survey, survey.ever
        self._in_modules = Reach([*ever.variables.values(), *(own for pair in ever.class_attributes for own in pair)])
        self._in_factories = Reach(survey.subject.env_fns)
        self._of_running_envs = survey.scopes(survey.running)
        handed = handed_over.objects(survey)
        for reach in (survey.running, ever, self._in_factories):
            reach.add(handed)
        self._held = self._held_by_the_script()

    def _held_by_the_script(self) -> dict[int, Part]:
        """By an object's `id`, the first expression that leads to it. `args.lr` doesn't lead to the rest of `args`."""
        reach, found = Reach(), dict[int, Part]()
        for scope, node in self._survey.script_code:
            if isinstance(node, ast.Name | ast.Attribute | ast.Subscript) and scope not in self._of_running_envs:
                parent, values = scope.parents[node], self._survey.values.of(scope, node)
                goes_on = isinstance(parent, ast.Attribute | ast.Subscript) and parent.value is node
                is_called_on = parent is getattr(scope.parents.get(parent), "func", None)
                if not goes_on or is_called_on or any(own in self._survey.running for own in values):
                    found |= dict.fromkeys(map(id, reach.add(values)), (scope, node))
        return found

    def _writes(self, parts: list[Part]) -> Iterator[tuple[Part, Write]]:
        return ((part, write) for part in parts for write in writes(self._survey.values, *part))

    def _is_process_wide(self, write: Write) -> bool:
        return _variable(write) is not None or write.target in self._in_modules

    def _is_builders_variable(self, write: Write) -> bool:
        """A local one of a function that built the vector env, as closures share it."""
        return type(write.target) is Scope and write.target in self._survey.at_build

    def _is_read(self, write: Write, reach: Reach) -> bool:
        """A dict none of whose keys is mentioned may be read whole."""
        if variable := _variable(write):
            return variable in reach.variables
        if self._is_builders_variable(write):
            names = (
                (own, node) for own in self._survey.scopes(reach) for node in own.nodes if isinstance(node, ast.Name)
            )
            return any(node.id == write.key and scope.home(node.id) is write.target for scope, node in names)
        if write.target not in reach:
            return False
        is_read_whole = issubclass(type(write.target), dict) and reach.names.isdisjoint(write.target)
        return not isinstance(write.key, str) or write.key in reach.names or is_read_whole

    def _changes_by_the_script(self) -> Iterator[Tie]:
        survey = self._survey
        for part in survey.script_code:
            if isinstance(part[1], ast.Call) and ast.unparse(part[1].func) == "os.chdir":
                yield tie(
                    TieKind.WITH_SCRIPT, part, "{} changes the envs' working folder only if they are not in workers"
                )
        for part, write in self._writes(survey.script_code):
            is_shared = write.target in self._in_factories or self._is_process_wide(write)
            is_through_a_call = part[0] in self._of_running_envs and not is_shared  # As by `env_method`.
            is_read = self._is_read(write, survey.running if survey.envs else survey.ever)
            if write.target is Stand.FETCHED or (is_read and not is_through_a_call):
                yield tie(
                    TieKind.WITH_SCRIPT, part, "{} changes what the envs can read, and envs in workers would miss that"
                )

    def _changes_by_envs(self) -> Iterator[Tie]:
        survey = self._survey
        holders = Counter(key for env in survey.envs for key in Reach([env]).objects)
        for part in survey.env_code:
            if draws_from_a_global_generator(survey.values, *part):
                yield tie(TieKind.AMONG_ENVS, part, "{} draws from a generator that all the envs of one process share")
        for part, write in self._writes(survey.env_code):
            if fills_a_cache(*part):
                continue
            is_held = write.target in self._in_factories and (id(write.target) in self._held or not survey.envs)
            if self._is_process_wide(write):
                yield tie(TieKind.AMONG_ENVS, part, "{} changes state that all the envs of one process share")
            elif is_held or holders[id(write.target)] > 1 or self._is_builders_variable(write):
                yield tie(TieKind.WITH_SCRIPT, part, "{} changes an object that other envs or the script hold too")

    def _uses_of_envs(self) -> Iterator[Tie]:
        for layer in self._survey.envs:
            while layer is not None:
                if part := self._held.get(id(layer)):
                    yield tie(TieKind.WITH_SCRIPT, part, "the script uses {}, which holds an env itself")
                layer = vars(layer).get("env")

    def _trained_networks(self) -> Iterator[Tie]:
        """As for a learned reward. An optimizer changes them, and no line of the script need say so."""
        survey, kind = self._survey, getattr(sys.modules.get("torch.optim"), "Optimizer", None)
        for optimizer in (own for own in gc.get_objects() if issubclass(type(own), kind)) if kind else ():
            weights = [own for group in vars(optimizer).get("param_groups", ()) for own in group["params"]]
            is_the_envs_own = optimizer in survey.running and id(optimizer) not in self._held
            if (
                not is_the_envs_own
                and (held := next((own for own in weights if own in survey.running), None)) is not None
            ):
                if part := self._held.get(id(held)):
                    yield tie(TieKind.WITH_SCRIPT, part, "the envs hold weights that the script trains, through {}")
                else:
                    yield Tie(TieKind.WITH_SCRIPT, "", 0, "the envs hold weights that the script trains")

    def _settings_before_the_build(self) -> Iterator[Tie]:
        """A worker that starts afresh imports every module again. It is sent only what the factories hold by value."""
        ever, sent = self._survey.ever, Reach(self._survey.subject.env_fns, "__main__".__eq__)
        variables = ever.variables.keys() - sent.variables.keys()
        classes = [pair for pair in ever.class_attributes if module_of(pair[0]) != "__main__" or pair[0] not in sent]
        lost = Reach([*(ever.variables[own] for own in variables), *(own for pair in classes for own in pair)])
        for part, write in self._writes(self._survey.code_before_the_build()):
            is_lost = _variable(write) in variables or (write.target in lost and write.target is not os.environ)
            if is_lost and self._is_read(write, ever) and not fills_a_cache(*part):
                yield tie(TieKind.BEFORE_BUILD, part, "the script sets {}, which workers have only if they are forks")

    def ties(self) -> Iterator[Tie]:
        yield from self._changes_by_the_script()
        yield from self._changes_by_envs()
        yield from self._uses_of_envs()
        yield from self._trained_networks()
        yield from self._settings_before_the_build()
