"""Derives flags from the settings. Their values stay text here, since the settings validate them."""

import inspect
import json
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer

from vecbench import privacy
from vecbench.errors import InputError
from vecbench.model import command_line
from vecbench.model.settings import SETTINGS, Form, Setting

Command = Callable[..., None]
ONLY_FOR_RUN = ("budget", "interleave", "profile", "python", "train")
SCRIPT = "vecbench.script"
"""The key of a script's command line in a context's `meta`."""

Suite = Annotated[str | None, typer.Argument(help="A built-in suite (see `vecbench list`) or a TOML file.")]
Out = Annotated[Path | None, typer.Option(metavar="DIR", help="The run's folder (default: a new one in results/).")]
Budget = Annotated[float, typer.Option(metavar="SECONDS", help="For the whole command.")]
Tolerance = Annotated[
    list[str] | None,
    typer.Option(
        metavar="[NAME=]SHARE",
        help="The loss that still passes (default 0.10). NAME is an env, a backend or a case_id. May be repeated.",
    ),
]
Strict = Annotated[bool, typer.Option("--strict", help="Exit with 3 if the result is inconclusive.")]
AllowMissing = Annotated[bool, typer.Option("--allow-missing", help="Don't fail for a case that only the base has.")]


def _parameter(key: str, setting: Setting) -> inspect.Parameter:
    is_switch, is_list = setting.form is Form.SWITCH, setting.form is Form.LIST
    default = "" if is_switch else setting.default_text()
    option = typer.Option(
        setting.flag,
        metavar=None if is_switch else str(setting.form).upper(),
        help=f"{setting.meaning} Default: {default}." if default else setting.meaning,
        rich_help_panel="Lists (repeat the flag, or separate values with commas)" if is_list else "Settings",
        show_default=False,
    )
    kind: Any = bool if is_switch else list[str] | None if is_list else str | None
    annotation = Annotated[kind, option]
    return inspect.Parameter(
        key, inspect.Parameter.KEYWORD_ONLY, default=False if is_switch else None, annotation=annotation
    )


def _value(setting: Setting, given: Any) -> Any:
    if setting.form is Form.SWITCH:
        return not setting.default
    return json_object(setting.flag, given) if setting.form is Form.JSON else given


def with_settings(without: Collection[str] = (), defaults: Mapping[str, Any] = {}) -> Callable[[Command], Command]:
    """Give a command a flag for each setting. Those that were given arrive in its parameter `settings`.

    `defaults` are the command's own, for the help.
    """
    flags = {key: setting for key, setting in SETTINGS.items() if setting.form and key not in without}
    flags |= {key: replace(flags[key], default=default, usually="") for key, default in defaults.items()}

    def decorate(command: Command) -> Command:
        @wraps(command)
        def with_flags(**arguments: Any) -> None:
            given = {key: value for key in flags if (value := arguments.pop(key)) not in (None, False, [])}
            command(settings={key: _value(flags[key], value) for key, value in given.items()}, **arguments)

        own = [each for each in inspect.signature(command).parameters.values() if each.name != "settings"]
        parameters = [*own, *(_parameter(key, setting) for key, setting in flags.items())]
        vars(with_flags)["__signature__"] = inspect.Signature(parameters)
        with_flags.__annotations__ = {each.name: each.annotation for each in parameters}
        return with_flags

    return decorate


def json_object(flag: str, text: str | None) -> Any:
    if text is None:
        return None
    try:
        value = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"""{flag} is not JSON ({error}). Quote it like this: '{{"key": 1}}'.""") from None
    if not isinstance(value, dict):
        raise InputError(f"""{flag} must be a JSON object, such as '{{"key": 1}}'.""")
    return value


def given_parameters(context: typer.Context) -> list[Any]:
    """Those that are not at their defaults."""
    values = context.params
    return [own for own in context.command.params if values.get(own.name or "") not in (None, False, (), own.default)]


def _words(parameter: Any, value: Any) -> list[str]:
    flag = [parameter.opts[0]] if parameter.opts[0].startswith("-") else []
    if value is True:
        return flag
    values = value if isinstance(value, list | tuple) else [value]
    return [word for each in values for word in (*flag, str(each))]


def invocation(context: typer.Context) -> str:
    """The command line that does the same again, into a new folder."""
    words = ["vecbench", context.info_name or ""]
    for parameter in given_parameters(context):
        if parameter.name != "out":
            words += _words(parameter, context.params[parameter.name])
    return command_line([*words, "--", *privacy.hide_values(context.meta[SCRIPT])] if SCRIPT in context.meta else words)
