"""Python source that makes an env as `EnvFactory` does, for the snippet that `tune` prints."""

from pathlib import Path

from vecbackends.protocol import keywords
from vecbench.envs import imports
from vecbench.envs.definition import EnvDefinition
from vecbench.envs.factory import ALIASES, resolve
from vecbench.envs.families.family import Family


def _module_name(source: str) -> str:
    return Path(source).stem if source.endswith(".py") else source


def _lookup(reference: str) -> tuple[list[str], str]:
    """The import line that a `module:name` needs, if any, and the expression for it."""
    source, name = imports.split(reference)
    module = _module_name(source)
    if all(part.isidentifier() for part in module.split(".")):
        return [f"from {module} import {name.partition('.')[0]}"], name
    return [], f"importlib.import_module({module!r}).{name}"


def source_lines(env: EnvDefinition) -> list[str]:
    """The body of a function that leaves the env in `env`. It imports inside, as workers need it to."""
    target, reference = resolve(env.id), ALIASES.get(env.id, env.id)
    if target.spec is None:
        lines, function = _lookup(reference)
        if all(key.isidentifier() for key in env.kwargs):
            lines.append(f"env = {function}({keywords(env.kwargs).removeprefix(', ')})")
        else:
            lines.append(f"env = {function}(**{env.kwargs!r})")
    else:
        source = imports.split(reference)[0]
        lines = [f"importlib.import_module({_module_name(source)!r})  # Registers the id."] if source else []
        lines += (target.family.source if target.family else Family.plain_source)(target.spec, env.kwargs)
    for wrapper in env.wrappers:
        needed, function = _lookup(wrapper)
        lines += [*needed, f"env = {function}(env)"]
    return lines
