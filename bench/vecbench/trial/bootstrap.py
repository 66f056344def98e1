"""The script that starts a measured interpreter, which need not have this project installed.

Its arguments are those of `server.main`.
Workers started by spawn or forkserver run it again, as `__mp_main__`, and so find the packages too.
"""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path


class OwnPackages:
    """Finds our two packages beside this file, without exposing whatever else is installed there."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in ("vecbench", "vecbackends"):
            return None
        root = Path(__file__).parents[2]
        return PathFinder.find_spec(name, [str(root), str(root.parent / "backends")])


sys.meta_path.insert(0, OwnPackages)
import_module("vecbench.envs.redirect").install()
import_module("vecbench.host.kernel").permit_tracing()

if __name__ == "__main__":
    import_module("vecbench.trial.server").main(*sys.argv[1:])
elif __name__ == "__mp_main__":
    import_module("vecbench.host.systems").host.dump_stacks_on_request()
