"""Acts on a library once the script has imported it, since a script may first set variables that the library reads."""

import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from typing import Any

Action = Callable[[Any], object]
_actions: dict[str, list[Action]] = {}


class _Finder:
    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None = None, target: object = None) -> ModuleSpec | None:
        if name not in _actions:
            return None
        others = (finder for finder in sys.meta_path if finder is not _FINDER and hasattr(finder, "find_spec"))
        spec = next(filter(None, (finder.find_spec(name, path) for finder in others)), None)
        if spec is None or spec.origin is None:  # A mere folder of that name, such as the one that wandb logs to.
            return spec
        loader: Any = spec.loader
        execute = loader.exec_module

        def execute_and_act(module: Any) -> None:
            vars(loader).pop("exec_module", None)
            execute(module)
            for action in _actions.pop(name, ()):
                action(module)

        loader.exec_module = execute_and_act
        return spec


_FINDER = _Finder()


def after_import(name: str, action: Action) -> None:
    """`action` gets the module as soon as that has run."""
    if name in sys.modules:
        action(sys.modules[name])
        return
    _actions.setdefault(name, []).append(action)
    if _FINDER not in sys.meta_path:
        sys.meta_path.insert(0, _FINDER)
