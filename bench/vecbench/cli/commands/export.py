import json
from pathlib import Path
from typing import Annotated

import typer

from vecbench.commands.export import Format, export
from vecbench.storage import store


def command(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A run's folder.")],
    kind: Annotated[Format, typer.Option("--format", help="The service that will read it.")],
) -> None:
    """Print a run's steps per second as JSON, for github-action-benchmark or Bencher."""
    print(json.dumps(export(store.read(store.folder_of(folder)), kind), indent=2))
