"""The one schema for suite files, flags and `vecbench.run`'s arguments."""

import json
import unicodedata
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    StrictBool,
    ValidationError,
    field_validator,
    model_validator,
)

from vecbackends import registry
from vecbench.envs.actions import FORMS
from vecbench.errors import InputError, unknown
from vecbench.model import limits

START_METHODS = ("fork", "forkserver", "spawn")

# The flags' spellings, and the plurals that people type.
_ALIASES = {
    "backend": "backends",
    "env": "envs",
    "env_kwargs": "kwargs",
    "start_methods": "start_method",
    "wrapper": "wrappers",
}


def _as_list(value: Any) -> Any:
    """One value, a list and a comma list all give a list."""
    items = list(value) if isinstance(value, list | tuple | range) else [value]
    parts = [item.split(",") if isinstance(item, str) else [item] for item in items]
    flat = [part.strip() if isinstance(part, str) else part for group in parts for part in group]
    return [part for part in flat if not isinstance(part, str) or part]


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


def _start_method(name: Any) -> Any:
    if name not in START_METHODS:
        raise unknown("start method", str(name), START_METHODS)
    return name


def _actions(text: str) -> str:
    kind, _, name = text.partition(":")
    if text != "random" and not (kind and name):
        raise InputError(f"Expected {FORMS}, not {text!r}.")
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
Axis = Annotated[list[T], BeforeValidator(_as_list), Field(min_length=1)]
Whole = Annotated[int, BeforeValidator(_not_bool)]
Number = Annotated[float, Field(allow_inf_nan=False), BeforeValidator(_not_bool)]
Count = Annotated[Whole, Field(ge=1, le=limits.MAX_NUM_ENVS)]
Label = Annotated[str, Field(min_length=1), AfterValidator(_label)]
StartMethod = Annotated[Literal["fork", "forkserver", "spawn"], BeforeValidator(_start_method)]


class Settings(BaseModel):
    """What a suite sets for all its envs, and each env may override. None leaves it to the level above."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    backends: Axis[Annotated[str, AfterValidator(_backend)]] | None = None
    num_envs: Axis[Count] | None = None
    workers: Axis[Count] | None = None
    envs_per_worker: Axis[Count] | None = None
    full_grid: StrictBool | None = None
    batch_size: Axis[Count] | None = None
    start_method: Axis[StartMethod] | None = None
    policy_ms: Axis[Annotated[Number, Field(ge=0, le=limits.MAX_POLICY_MS)]] | None = None
    cold_num_envs: Annotated[list[Count], BeforeValidator(_as_list)] | None = None
    profile: StrictBool | Annotated[list[Count], BeforeValidator(_as_list)] | None = None
    kwargs: dict[str, JsonValue] | None = None
    wrappers: Annotated[list[Label], BeforeValidator(_as_list)] | None = None
    actions: Annotated[Label, AfterValidator(_actions)] | None = None
    backend_kwargs: Annotated[dict[str, dict[str, JsonValue]], AfterValidator(_backend_kwargs)] | None = None
    seconds: Annotated[Number, Field(gt=0, le=limits.MAX_SECONDS)] | None = None
    rounds: Annotated[Whole, Field(ge=1, le=limits.MAX_ROUNDS)] | None = None
    timeout: Annotated[Number, Field(gt=0, le=limits.MAX_TIMEOUT_S)] | None = None
    seed: Annotated[Whole, Field(ge=0, le=limits.MAX_SEED)] | None = None
    threads: Count | None = None
    tolerance: Annotated[Number, Field(ge=0, lt=1)] | None = None

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            return given
        spelled: dict[str, Any] = {}
        for key, value in given.items():
            name = str(key).replace("-", "_")
            name = _ALIASES.get(name, name)
            if name not in cls.model_fields:
                raise unknown("key", str(key), cls.model_fields)
            if name in spelled:
                raise InputError(f"{name} is given twice, once as {key!r}.")
            spelled[name] = value
        return spelled

    @model_validator(mode="after")
    def _one_way_to_count_workers(self) -> Self:
        if self.workers and self.envs_per_worker:
            raise InputError("Give workers or envs_per_worker, not both.")
        return self

    def given(self) -> dict[str, Any]:
        """Only what was set. A None inside kwargs is a value, and stays."""
        return {name: value for name, value in self if value is not None}


class EnvEntry(Settings):
    id: Annotated[Label, AfterValidator(str.strip)]
    name: Annotated[Label, Field(max_length=limits.MAX_NAME_LENGTH), AfterValidator(_composed)] | None = None


class Suite(Settings):
    envs: Annotated[list[EnvEntry], Field(min_length=1, max_length=limits.MAX_CASES)] | None = None
    interleave: bool | None = None
    budget: Annotated[Number, Field(gt=0, le=limits.MAX_TIMEOUT_S)] | None = None

    @field_validator("envs", mode="before")
    @classmethod
    def _plain_ids(cls, given: Any) -> Any:
        if given is None:
            return None
        items = _as_list(given)
        if any(map(callable, items)):
            raise InputError('Trials run in other processes, so name the function: "my_module:make_env".')
        return [{"id": item} if isinstance(item, str) else item for item in items]

    def given(self) -> dict[str, Any]:
        return super().given() | ({"envs": [entry.given() for entry in self.envs]} if self.envs else {})


def parse(data: Mapping[str, Any], origin: str = "") -> Suite:
    """Validate a suite. The error names the first few wrong places."""
    try:
        return Suite.model_validate(data)
    except ValidationError as error:
        problems = [_describe(problem) for problem in error.errors()[:3]]
        raise InputError("\n".join(f"{origin}: {text}" if origin else text for text in problems)) from None


def _describe(problem: Any) -> str:
    steps = problem["loc"]
    names = [step for step in steps if isinstance(step, str)]
    if steps[:1] == ("envs",) and len(steps) > 1:
        names[0] = f"env {steps[1] + 1}"
    place = f"{', '.join(names)}: " if names else ""
    context, got = problem.get("ctx", {}), json.dumps(problem["input"], default=str)[:60]
    if isinstance(own := context.get("error"), InputError):
        return f"{place}{own}" if str(own).endswith(".") else f"{place}{own}, not {got}."
    if problem["type"] == "missing":
        return f"{place}This key is required."
    if limit := context.get("le") or context.get("max_length"):
        return f"{place}The limit is {limit:,.0f}, and this is {context.get('actual_length') or got}."
    if problem["type"] in ("too_short", "string_too_short"):
        return f"{place}This is empty. Give a value, or leave the key out."
    return f"{place}{problem['msg']}, not {got}."
