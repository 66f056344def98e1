"""`host` has the calls of this operating system. `posix.py` and `portable.py` say what each one does."""

import sys

from vecbackends.process import system

if sys.platform == "win32":
    from vecbench.host.windows import Windows

    host = Windows()
else:
    from vecbench.host.linux import Linux
    from vecbench.host.posix import Posix

    host = Linux() if system.is_linux else Posix()
