from vecbench.cli.exits import finish
from vecbench.commands.catalogue import describe_catalogue


def command() -> None:
    """List envs, backends and suites, and how to get those that are missing."""
    finish(describe_catalogue())
