"""Declares each setting once. Suite keys, flags, `vecbench.run`'s arguments and docs/settings.md derive from this."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import StrEnum, auto
from typing import Annotated, Any, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    JsonValue,
    StrictBool,
    ValidationError,
    field_validator,
    model_validator,
)

from vecbench.errors import InputError, unknown
from vecbench.model import limits
from vecbench.model import setting_types as types

_USUAL_BACKENDS = ["dummy", "subproc", "envpool", "gym-sync", "gym-async", "sharded", "bare"]
ENV_SETTINGS = ("kwargs", "wrappers", "actions", "vector_wrappers")
"""Those that are part of an `EnvDefinition`, in the order of its fields."""


class Form(StrEnum):
    """How a setting is written as a flag."""

    VALUE = auto()
    LIST = auto()
    JSON = auto()
    SWITCH = auto()


@dataclass(frozen=True)
class Setting:
    """What there is to know about a setting besides its type. One with no `form` has no flag."""

    meaning: str
    default: Any
    form: Form | None
    flag: str
    usually: str
    """The default in words, where it depends on the machine or on other settings."""

    def default_text(self) -> str:
        if self.usually or self.default is None or isinstance(self.default, dict):
            return self.usually
        values = self.default if isinstance(self.default, list) else [self.default]
        return ", ".join(f"{value:g}" if isinstance(value, float) else str(value).lower() for value in values)


def _setting(default: Any = None, form: Form | None = Form.VALUE, flag: str = "", usually: str = "") -> Any:
    """The field's docstring is its help. `flag` is only needed where it is not the key with dashes."""
    return Field(None, json_schema_extra={"default": default, "form": form, "flag": flag, "usually": usually})


class Settings(BaseModel):
    """What a suite sets for all its envs, and each env may override. None leaves it to the level above."""

    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True)

    backends: types.Axis[types.Installation] | None = _setting(_USUAL_BACKENDS, Form.LIST, "--backend")
    """The first that runs is the reference. `vecbench list` shows them all. BACKEND@NAME runs in that --python."""
    num_envs: types.Axis[types.Count] | None = _setting(form=Form.LIST, usually="three sizes that suit the CPU budget")
    """How many envs are stepped together."""
    workers: types.Axis[types.Count] | None = _setting(form=Form.LIST, usually="1, 2, 4, ... to twice the CPU budget")
    """Threads or processes, where the backend has a choice."""
    envs_per_worker: types.Axis[types.Count] | None = _setting(form=Form.LIST)
    """Another way to give the workers."""
    backend_workers: dict[types.BackendName, types.Axis[types.Count]] | None = _setting({}, form=None)
    """Worker counts for single backends, in place of `workers`."""
    full_grid: StrictBool | None = _setting(True, form=None)
    """If false, several worker counts are tried only at the largest size."""
    batch_size: types.Axis[types.Count] | None = _setting(
        form=Form.LIST, usually="half of num_envs, or a divisor below"
    )
    """How many envs an asynchronous backend returns from a call."""
    start_method: types.Axis[types.StartMethod] | None = _setting(["forkserver"], Form.LIST)
    """How worker processes start: fork, forkserver or spawn. On Windows and macOS, the default is spawn."""
    policy_ms: types.Axis[types.PolicyMs] | None = _setting([0.0], Form.LIST)
    """CPU time spent between calls, as a policy would. Each value is ranked apart."""
    cold_num_envs: types.Counts | None = _setting(form=None, usually="every size given, or else the middle one")
    """The sizes at which start-up time and memory are measured."""
    profile: StrictBool | types.Counts | None = _setting(False, Form.SWITCH)
    """Add py-spy profiles. In a suite, it may list the sizes to profile."""
    train: types.Trainer | None = _setting("none")
    """With ppo, `run` also times each backend's best setting inside Stable-Baselines3's PPO."""
    kwargs: dict[str, JsonValue] | None = _setting({}, Form.JSON, "--env-kwargs")
    """Arguments for the env, such as `'{"size": 64}'`."""
    wrappers: types.Wrappers | None = _setting([], Form.LIST, "--wrapper")
    """Wrappers of each env, innermost first, as module:Class or `'module:Class(4, key="value")'`."""
    vector_wrappers: types.Wrappers | None = _setting([], Form.LIST, "--vector-wrapper")
    """Wrappers of the vector env, written in the same way. Stable-Baselines3's and Gymnasium's need no module."""
    actions: types.Actions | None = _setting("random")
    """How actions are chosen: random, mask:INFO_KEY, mask-method:NAME or module:callable."""
    backend_kwargs: types.BackendKwargs | None = _setting({}, Form.JSON)
    """Arguments by backend, such as `'{"gym-async": {"copy": false}}'`."""
    seconds: types.Seconds | None = _setting(1.0, usually="1, if rounds are given")
    """About how long each case is timed in each round, or in a short pair of the gate."""
    rounds: types.Rounds | None = _setting(5, usually="5, if seconds are given")
    """How often each case is built anew and timed."""
    timeout: types.Timeout | None = _setting(120.0)
    """Seconds that one phase, such as building the envs, may take."""
    seed: types.Seed | None = _setting(0)
    """Seeds the envs, the actions and the order of turns."""
    threads: types.Count | None = _setting(1)
    """BLAS, OpenMP, torch and OpenCV threads in each process."""
    tolerance: types.Share | None = _setting(0.1, form=None)
    """The loss that `gate` and `compare` still pass."""
    leak_tolerance: types.Amount | None = _setting(20.0, form=None)
    """The growth of memory over the base's that `gate` still passes, in MB for each million steps."""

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
    id: types.EnvId
    name: types.EnvName | None = None


_Envs = Annotated[list[EnvEntry], Field(min_length=1, max_length=limits.MAX_CASES)]


class Suite(Settings):
    envs: _Envs | None = _setting(form=Form.LIST, flag="--env")
    """Each is a Gymnasium id, synthetic, module:EnvId, module:callable or file.py:callable."""
    python: types.Interpreters | None = _setting(form=Form.LIST)
    """Other interpreters, each as NAME=PATH. Every backend runs in each too, unless any is given as BACKEND@NAME."""
    interleave: bool | None = _setting(True, Form.SWITCH, "--no-interleave")
    """Cases take turns, unless this is turned off."""
    budget: types.Timeout | None = _setting(usually="about 4 for each case, plus set-up")
    """Seconds for the whole run."""

    @field_validator("envs", mode="before")
    @classmethod
    def _plain_ids(cls, given: Any) -> Any:
        if given is None:
            return None
        return [{"id": item} if isinstance(item, str) else item for item in types.as_list(given)]

    def given(self) -> dict[str, Any]:
        return super().given() | ({"envs": [entry.given() for entry in self.envs]} if self.envs else {})


def _declared(key: str) -> Setting:
    field: Any = Suite.model_fields[key]
    setting = Setting(field.description, **field.json_schema_extra)
    return replace(setting, flag=setting.flag or f"--{key.replace('_', '-')}")


SETTINGS = {key: _declared(key) for key in ("envs", *Suite.model_fields)}
DEFAULTS = {key: setting.default for key, setting in SETTINGS.items() if setting.default is not None}
# A suite may spell a key as its flag is spelled.
_ALIASES = {
    setting.flag[2:].replace("-", "_"): key for key, setting in SETTINGS.items() if setting.form is not Form.SWITCH
}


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
