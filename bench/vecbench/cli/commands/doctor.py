from vecbench.cli.exits import finish
from vecbench.cli.progress import Display
from vecbench.commands.doctor import examine


def command() -> None:
    """Show the CPU budget, noise and real parallelism, versions, and what would distort a run."""
    with Display() as progress:
        document = examine(progress)
    finish(document)
