"""The types of the settings. Each accepts what people type, and refuses the rest with a reason."""

import os
import re
import unicodedata
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue

from vecbackends import registry
from vecbench.errors import InputError, unknown
from vecbench.model import limits, references

START_METHODS = ("fork", "forkserver", "spawn")
_INTERPRETER_NAME = r"\w[\w.+-]{0,39}"


def as_list(value: Any) -> Any:
    """One value, a list and a comma list all give a list."""
    items = list(value) if isinstance(value, list | tuple | range) else [value]
    parts = [item.split(",") if isinstance(item, str) else [item] for item in items]
    flat = [part.strip() if isinstance(part, str) else part for group in parts for part in group]
    return [part for part in flat if not isinstance(part, str) or part]


def _calls(value: Any) -> list[Any]:
    items = value if isinstance(value, list | tuple) else [value]
    return [part for item in items for part in (references.split_calls(item) if isinstance(item, str) else [item])]


def _readable_call(text: str) -> str:
    references.parse_call(text)
    return text


def _not_bool(value: Any) -> Any:
    if isinstance(value, bool):
        raise InputError("Expected a number")
    return value


def _backend(name: str) -> str:
    if name not in registry.locations():
        raise unknown("backend", name, registry.locations())
    try:
        registry.get(name)
    except Exception as error:
        raise InputError(f"The plug-in backend {name!r} can't be loaded: {error!r}") from error
    return name


def _installation(text: str) -> str:
    """A backend's name, which may be followed by @ and the name of an interpreter."""
    _backend(text.partition("@")[0])
    return text


def _interpreters(given: Any) -> Any:
    """NAME=PATH, several of those, or a table. A comma parts two only where another name follows."""
    if isinstance(given, dict):
        return {name: os.fspath(path) if isinstance(path, os.PathLike) else path for name, path in given.items()}
    found = {}
    for item in given if isinstance(given, list | tuple) else [given]:
        for part in re.split(rf",\s*(?={_INTERPRETER_NAME}=)", str(item)):
            name, _, path = part.strip().partition("=")
            if not path:
                raise InputError(f"Write {part!r} as NAME=PATH, such as old=../old-venv/bin/python.")
            if name in found:
                raise InputError(f"Two interpreters go by {name!r}.")
            found[name] = path
    return found


def _interpreter_name(name: str) -> str:
    if not re.fullmatch(_INTERPRETER_NAME, name):
        raise InputError(f"An interpreter's name is up to 40 letters, digits, dots and dashes, not {name!r}.")
    return name


def _start_method(name: Any) -> Any:
    if name not in START_METHODS:
        raise unknown("start method", str(name), START_METHODS)
    return name


def _trainer(name: Any) -> Any:
    if (known := str(name).lower()) not in ("ppo", "none"):
        raise InputError(f"Expected ppo or none, not {name!r}. `vecbench explain --algo` trains other algorithms.")
    return known


def _actions(text: str) -> str:
    kind, _, name = text.partition(":")
    if text != "random" and not (kind and name):
        raise InputError(f"Expected random, mask:INFO_KEY, mask-method:NAME or module:callable, not {text!r}.")
    return text


def _label(text: str) -> str:
    if any(unicodedata.category(character) in ("Cc", "Cs", "Zl", "Zp") for character in text):
        raise InputError(f"{text!r} holds a control character.")
    return text


def _composed(text: str) -> str:
    """Some editors store an accent apart from its letter, which must not change a case's id."""
    return unicodedata.normalize("NFC", text)


def _backend_kwargs(given: dict[str, dict[str, JsonValue]]) -> dict[str, dict[str, JsonValue]]:
    for name, options in given.items():
        known = sorted(registry.get(_backend(name)).options)
        for option in options:
            if option not in known:
                raise unknown(f"{name} option", option, known)
    return given


T = TypeVar("T")
Axis = Annotated[list[T], BeforeValidator(as_list), Field(min_length=1)]
Whole = Annotated[int, BeforeValidator(_not_bool)]
Number = Annotated[float, Field(allow_inf_nan=False), BeforeValidator(_not_bool)]
Count = Annotated[Whole, Field(ge=1, le=limits.MAX_NUM_ENVS)]
Label = Annotated[str, Field(min_length=1), AfterValidator(_label)]
StartMethod = Annotated[Literal["fork", "forkserver", "spawn"], BeforeValidator(_start_method)]
Trainer = Annotated[Literal["ppo", "none"], BeforeValidator(_trainer)]
Counts = Annotated[list[Count], BeforeValidator(as_list)]
Timeout = Annotated[Number, Field(gt=0, le=limits.MAX_TIMEOUT_S)]
Wrappers = Annotated[
    list[Annotated[Label, Field(max_length=limits.MAX_WRAPPER_LENGTH), AfterValidator(_readable_call)]],
    BeforeValidator(_calls),
]
EnvId = Annotated[Label, AfterValidator(str.strip)]
EnvName = Annotated[Label, Field(max_length=limits.MAX_NAME_LENGTH), AfterValidator(_composed)]
BackendName = Annotated[str, AfterValidator(_backend)]
Installation = Annotated[str, AfterValidator(_installation)]
Interpreters = Annotated[
    dict[Annotated[str, AfterValidator(_interpreter_name)], Label],
    BeforeValidator(_interpreters),
    Field(max_length=limits.MAX_INTERPRETERS),
]
BackendKwargs = Annotated[dict[str, dict[str, JsonValue]], AfterValidator(_backend_kwargs)]
Actions = Annotated[Label, AfterValidator(_actions)]
PolicyMs = Annotated[Number, Field(ge=0, le=limits.MAX_POLICY_MS)]
Seconds = Annotated[Number, Field(gt=0, le=limits.MAX_SECONDS)]
Rounds = Annotated[Whole, Field(ge=1, le=limits.MAX_ROUNDS)]
Seed = Annotated[Whole, Field(ge=0, le=limits.MAX_SEED)]
Amount = Annotated[Number, Field(ge=0)]
Share = Annotated[Number, Field(ge=0, lt=1)]
