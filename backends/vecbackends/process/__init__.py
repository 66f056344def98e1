"""What a vector env needs of processes: to start a worker, send it its envs, notice its death, and end it.

`system` has every call that differs between operating systems. `posix.py` says what each one does.
"""

import sys

if sys.platform == "win32":
    from vecbackends.process import windows as system
else:
    from vecbackends.process import posix as system

__all__ = ["system"]
