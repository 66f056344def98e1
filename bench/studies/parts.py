"""Runs the parts of a measuring script that the command line names, or all of them."""

import sys
from collections.abc import Callable


def main(*parts: Callable[[], None]) -> None:
    by_name = {part.__name__: part for part in parts}
    if unknown := set(sys.argv[1:]) - set(by_name):
        sys.exit(f"Unknown part {min(unknown)!r}. Choose from: {', '.join(by_name)}.")
    for name in sys.argv[1:] or by_name:
        print(f"{name}: {by_name[name].__doc__}", flush=True)
        by_name[name]()
