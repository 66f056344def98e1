"""Python imports this as it starts, since the folder is put on the script's PYTHONPATH. It runs on any Python 3."""

import importlib
import os
import runpy
import sys
from pathlib import Path


def _start() -> None:
    here = Path(__file__).parent
    sys.path[:] = [folder for folder in sys.path if Path(folder) != here]
    ours = sys.modules.pop(__name__)
    try:
        importlib.import_module(__name__)  # The one that this hides.
    except ModuleNotFoundError:
        sys.modules[__name__] = ours
    folder = os.environ.get("VECBENCH_WATCH")
    if folder:
        Path(folder, "python-{}.{}".format(*sys.version_info)).touch()
    if sys.version_info >= (3, 11):  # noqa: UP036
        has_backends = importlib.import_module("importlib.util").find_spec("vecbackends") is not None
        runpy.run_path(str(here.parents[2] / "trial" / "bootstrap.py"))
        sandbox = importlib.import_module("vecbench.training.protection.sandbox").Sandbox.inherited()
        if sandbox:
            sandbox.guard()
        if folder:
            importlib.import_module("vecbench.training.watch.hooks").install(Path(folder), has_backends)


_start()
