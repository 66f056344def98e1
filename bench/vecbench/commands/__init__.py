"""One command a module or folder. Commands don't import each other."""

from importlib import import_module
from pathlib import Path
from typing import Any

from vecbench.errors import InputError
from vecbench.model import slug
from vecbench.storage import store


def findings_module(folder: Path) -> Any:
    """The module that reports on the run in `folder`.

    It is imported only now, since pandas and matplotlib would slow a command's start and share pages with its trials.
    """
    command, module = store.read(folder).command, "script_findings" if store.has_part(folder, "script") else "findings"
    try:
        return import_module(f"vecbench.commands.{slug(command)}.{module}")
    except ModuleNotFoundError as error:
        if not (error.name or "").startswith("vecbench.commands."):
            raise
        raise InputError(f"{folder} is from a command that this vecbench lacks: {command!r}. Upgrade it.") from None
