"""The text that names a user's callable: `module:name`, `file.py:name`, and for a wrapper `module:name(arguments)`."""

import ast
import re
from typing import Any, NamedTuple

from vecbench.errors import InputError
from vecbench.model import limits

IN_MEMORY = "<in memory>"
"""Takes the place of the module, for a callable that reaches trials as a pickle."""
_CALL = re.compile(r"((?:[^(]*:|.*?\.py:)?[\w.]+)\s*(\((?!.*\.py:[\w.]+$).*)", re.DOTALL)


class Call(NamedTuple):
    reference: str
    arguments: list[Any]
    keywords: dict[str, Any]

    def source(self) -> str:
        """Its arguments, to follow a first one."""
        parts = [*map(repr, self.arguments), *(f"{key}={value!r}" for key, value in self.keywords.items())]
        return "".join(f", {part}" for part in parts)


def parse_call(text: str) -> Call:
    """Arguments are Python literals. Nothing is evaluated."""
    if not (found := _CALL.fullmatch(text)):
        return Call(text, [], {})
    try:
        call = ast.parse(f"f{found[2]}", mode="eval").body
        if not (isinstance(call, ast.Call) and isinstance(call.func, ast.Name) and all(k.arg for k in call.keywords)):
            raise ValueError
        keywords = {str(keyword.arg): ast.literal_eval(keyword.value) for keyword in call.keywords}
        return Call(found[1], list(map(ast.literal_eval, call.args)), keywords)
    except (SyntaxError, ValueError, TypeError, RecursionError):
        raise InputError(
            f"Can't read the arguments of {text!r}. Write them as Python's numbers, strings, lists or True, False "
            "and None, such as gymnasium.wrappers:FrameStackObservation(stack_size=4)."
        ) from None


def split_calls(text: str) -> list[str]:
    """Split at the commas that are not among a call's arguments."""
    if len(text) > limits.MAX_WRAPPER_LENGTH:
        return [text]  # It is about to be refused.
    parts: list[str] = []
    for piece in text.split(","):
        if parts and _CALL.fullmatch(parts[-1].strip()) and _is_unfinished(parts[-1].strip()):
            parts[-1] += f",{piece}"
        else:
            parts.append(piece)
    return [part.strip() for part in parts if part.strip()]


def _is_unfinished(text: str) -> bool:
    try:
        parse_call(text)
    except InputError:
        return True
    return False
