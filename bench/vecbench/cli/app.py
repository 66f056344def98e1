"""Builds the command line from the modules in commands/, each of which has a function `command`.

One that reads its arguments in a way of its own also has a class `PARSER`.
"""

from collections.abc import Sequence
from importlib import import_module

import typer

from vecbench import privacy
from vecbench.cli.exits import with_exit_codes

COMMANDS = ("run", "tune", "explain", "profile", "gate", "compare", "export", "report", "verify", "doctor", "list")


def make_app(arguments: Sequence[str]) -> typer.Typer:
    """Only the command that the arguments name is loaded, so reading a run imports nothing that measures."""
    privacy.learn(list(arguments))
    app = typer.Typer(
        callback=lambda: None,  # Without one, Typer would drop the name of a lone command.
        help="Find out which vectorized env backend is fastest for your env on your machine.",
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode="markdown",
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for name in [name for name in arguments[:1] if name in COMMANDS] or COMMANDS:
        module = import_module(f"vecbench.cli.commands.{name}")
        app.command(name, cls=getattr(module, "PARSER", None))(with_exit_codes()(module.command))
    return app
