"""Starts a private Ray, or joins a cluster and ships the user's code to it."""

import logging
import multiprocessing.util
import os
import shutil
import sys
import sysconfig
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest import mock

import ray

from vecbackends.process.environment_variables import THREAD_VARIABLES
from vecbackends.protocol import UnsupportedError

_OBJECT_STORE_BYTES = 2**28
_LONGEST_FOLDER = 38  # Ray's sockets lie 69 characters deeper, and a socket's path ends at 107.
_QUIET: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}


@contextmanager
def staying_local() -> Iterator[None]:
    """A Ray started inside this is on the loopback address, and reports and asks nothing.

    Its API server is left out: even with usage reporting off, that asks cloud metadata addresses where it runs.
    Ray has no public switch for that.
    """
    try:
        from ray._private import node, ray_constants

        _ = node.Node.start_api_server, ray_constants.ENABLE_RAY_CLUSTER, ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR
    except (ImportError, AttributeError):
        raise UnsupportedError(
            "this version of Ray can't be kept from contacting other hosts. Start Ray yourself, and give its address."
        ) from None
    variables = {"RAY_USAGE_STATS_ENABLED": "0", ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR: "0"}
    with (
        mock.patch.dict(os.environ, variables),
        mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),
        mock.patch.object(node.Node, "start_api_server", lambda *_, **__: None),
    ):
        yield


def _copy_own_code(package: str, folder: Path) -> None:
    """What the nodes can't be expected to have: this project, and the loaded modules that are not installed."""
    libraries = [Path(sysconfig.get_path(kind)) for kind in ("stdlib", "platstdlib", "purelib", "platlib")]
    for name, module in list(sys.modules.items()):
        file = getattr(module, "__dict__", {}).get("__file__")
        if "." in name or name.startswith("__") or not isinstance(file, str) or not Path(file).is_file():
            continue
        path = Path(file).absolute()
        installed = "site-packages" in path.parts or any(map(path.is_relative_to, libraries))
        if installed and name not in (package, "vecbackends"):
            continue
        if path.stem == "__init__":
            shutil.copytree(
                path.parent, folder / name, ignore=shutil.ignore_patterns("__pycache__"), dirs_exist_ok=True
            )
            continue
        # A file may have been named by its path from the current folder.
        relative = path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path.name
        for target in {folder / path.name, folder / relative}:
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, target)


@contextmanager
def session(address: str | None, cpus: int, package: str) -> Iterator[None]:
    """`package` is the top-level one that the env factory comes from."""
    if ray.is_initialized():
        raise RuntimeError("This process is connected to Ray already.")
    usual: Any = multiprocessing.util.get_temp_dir()  # The harness removes this one even after a kill.
    parent = next((str(f) for f in (usual, Path(usual).parent) if len(str(f)) + 9 <= _LONGEST_FOLDER), "/tmp")
    with tempfile.TemporaryDirectory(prefix="", dir=parent, ignore_cleanup_errors=True) as scratch:
        try:
            if address is None:
                with staying_local(), mock.patch.dict(os.environ, PYTHONPATH=os.pathsep.join(sys.path)):
                    sizes: dict[str, Any] = {
                        "num_cpus": cpus,
                        "num_gpus": 0,
                        "object_store_memory": _OBJECT_STORE_BYTES,
                    }
                    ray.init("local", include_dashboard=False, _temp_dir=scratch, **sizes, **_QUIET)
            else:
                _copy_own_code(package, Path(scratch))
                threads = {name: os.environ[name] for name in THREAD_VARIABLES if name in os.environ}
                ray.init(address, runtime_env={"working_dir": scratch, "env_vars": threads}, **_QUIET)
            yield
        finally:
            ray.shutdown()
