"""Describes the machine and the software, without naming either the host or the user."""

import os
import platform
import subprocess
import sys
from contextlib import suppress
from importlib import metadata

import psutil

from vecbackends.process import system
from vecbackends.process.environment_variables import THREAD_VARIABLES
from vecbench.host import kernel
from vecbench.host.systems import host
from vecbench.model import Budget, Machine

PACKAGES = (
    "vecenv-bench",
    "gymnasium",
    "numpy",
    "stable-baselines3",
    "torch",
    "envpool",
    "ale-py",
    "opencv-python-headless",
    "opencv-python",
    "mujoco",
    "box2d",
    "minigrid",
    "torchrl",
    "ray",
    "pufferlib",
    "tianshou",
    "pettingzoo",
    "supersuit",
    "gymnax",
    "jax",
)
# EnvPool doesn't report the MuJoCo that it is built with; a test pins these against its binary.
_MUJOCO_IN_ENVPOOL = {"1.2.5": "3.6.0"}


def versions() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for name in PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            found[name] = metadata.version(name)
    if "envpool" in found:
        found["mujoco in envpool"] = _MUJOCO_IN_ENVPOOL.get(found["envpool"], "unknown")
    return found


def _git(*arguments: str) -> str:
    """It leaves the index as it is, which `git describe --dirty` would not."""
    try:
        command = ["git", "--no-optional-locks", *arguments]
        return subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=10).stdout.strip()
    except (OSError, subprocess.TimeoutExpired):
        return ""


def _commit() -> str | None:
    """Of the repository that the run is started in."""
    if not (commit := _git("rev-parse", "--verify", "--quiet", "--short=12", "HEAD")):
        return None
    return f"{commit}-dirty" if _git("status", "--porcelain", "--untracked-files=no") else commit


def tracer() -> str | None:
    """The debugger or tracer that this process runs under, if any."""
    if "pydevd" in sys.modules:
        return "debugpy" if "debugpy" in sys.modules else "pydevd"
    if (function := sys.gettrace()) is not None:
        return str(getattr(function, "__module__", None) or type(function).__module__).partition(".")[0]
    return "ptrace" if kernel.is_traced() else None


def describe_machine(budget: Budget) -> Machine:
    model, sockets = host.cpu_model_and_sockets()
    return Machine(
        cpu=model or platform.machine(),
        logical_cpus=os.cpu_count() or 1,
        usable_cpus=len(system.allowed_cpus()),
        physical_cores=psutil.cpu_count(logical=False),
        sockets=sockets,
        budget=budget,
        load=host.load(),
        system=f"{platform.system()} {platform.release().partition('-')[0]} {platform.machine()}",
        versions=versions(),
        commit=_commit(),
        inherited_threads={name: os.environ[name] for name in THREAD_VARIABLES if name in os.environ},
        tracer=tracer(),
        has_launchers=host.forks_safely,
        memory_kind=host.memory_name,
    )
