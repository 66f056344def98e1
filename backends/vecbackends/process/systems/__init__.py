"""One class for each kind of operating system. `interface.py` says what they provide."""

import os
import sys

from vecbackends.process.systems.interface import System

PORTABLE_VARIABLE = "VECBENCH_PORTABLE"
"""If it is set, Linux gets the class that macOS has. That is how the class is tested."""


def this_system() -> System:
    if sys.platform == "win32":
        from vecbackends.process.systems.windows import Windows

        return Windows()
    if sys.platform == "linux" and not os.environ.get(PORTABLE_VARIABLE):
        from vecbackends.process.systems.linux import Linux

        return Linux()
    from vecbackends.process.systems.posix import Posix

    return Posix()
