"""Finds and describes the other interpreters that trials may run in."""

import json
import platform
import shutil
import subprocess
import sysconfig
from collections.abc import Mapping
from importlib import metadata
from pathlib import Path

from vecbench.errors import InputError
from vecbench.host.machine import PACKAGES
from vecbench.host.systems import host
from vecbench.model import Interpreter
from vecbench.plan.builtin import RIVALS_FOLDER

# It must run on any Python 3, to say that the interpreter is too old.
_DESCRIBE = """
import json, platform, sys, sysconfig
found = {"python": platform.python_version()}
if sysconfig.get_config_var("Py_GIL_DISABLED"):
    found["python"] += " free-threaded"
if sys.version_info >= (3, 11):
    from importlib import metadata
    for each in metadata.distributions():
        found.setdefault((each.metadata["Name"] or "").lower().replace("_", "-"), each.version)
print(json.dumps({"prefix": sys.prefix, "versions": found}))
"""
_INSTALLERS = ("pip", "setuptools", "wheel")


def find_python(given: str, folder: str | None = None) -> str | None:
    """`given` is the program or its environment, in the current folder or else in `folder`."""
    for path in (Path(given).expanduser(), Path(folder or ".", given)):
        programs = (
            [path / own for own in ("bin/python", "Scripts/python.exe", "python.exe")] if path.is_dir() else [path]
        )
        if found := next(filter(None, map(shutil.which, map(str, programs))), None):
            return str(Path(found).absolute())  # Not resolved: a venv's python is a link out of the venv.
    return None


def describe(python: str, named: str) -> tuple[str, dict[str, str]]:
    """An interpreter's environment and all the versions in it, if trials can run there. Errors call it `named`."""
    try:
        done = subprocess.run([python, "-c", _DESCRIBE], stdin=subprocess.DEVNULL, capture_output=True, timeout=60)
        found = json.loads(done.stdout.splitlines()[-1])
        prefix, versions = found["prefix"], found["versions"]
    except (OSError, ValueError, LookupError, TypeError, subprocess.TimeoutExpired):
        raise InputError(f"{named} {python} does not run as a Python 3 interpreter.") from None
    if _major_and_minor(versions["python"]) < (3, 11):
        raise InputError(f"{named} is Python {versions['python']}, and trials need 3.11 or later.")
    if "gymnasium" not in versions:
        raise InputError(f"{named} has no Gymnasium. Run: {python} -m pip install gymnasium")
    if "psutil" not in versions and not host.forks_safely:
        raise InputError(
            f"{named} has no psutil, which trials need on this system. Run: {python} -m pip install psutil"
        )
    if _major_and_minor(versions["gymnasium"]) < (1, 1):
        raise InputError(f"{named} has Gymnasium {versions['gymnasium']}, and trials need 1.1 or later.")
    return prefix, versions


def _major_and_minor(version: str) -> tuple[int, ...]:
    return tuple(int(part) for part in version.split(".")[:2] if part.isdigit())


def _own_versions() -> dict[str, str]:
    build = " free-threaded" if sysconfig.get_config_var("Py_GIL_DISABLED") else ""
    packages = {
        (own.name or "").lower().replace("_", "-"): own.version for own in reversed([*metadata.distributions()])
    }
    return {"python": platform.python_version() + build, **dict(sorted(packages.items()))}


def changes(theirs: Mapping[str, str]) -> dict[str, str]:
    """Our version of each package that they have in another. An env may depend on any of them."""
    ours = _own_versions()
    return {name: ours[name] for name in ours if theirs.get(name, ours[name]) != ours[name] and name not in _INSTALLERS}


def describe_all(paths: Mapping[str, str], suite_folder: str | None) -> dict[str, Interpreter]:
    """One that `make rivals` has not built is left out, so that only its own cases are skipped."""
    found = {}
    for name, path in paths.items():
        if python := find_python(path, suite_folder):
            theirs = describe(python, f"--python {name}")[1]
            ours = changes(theirs)
            versions = {key: theirs[key] for key in ("python", *PACKAGES, *ours) if key in theirs}
            found[name] = Interpreter(path, versions, ours)
        elif not Path(path).is_relative_to(RIVALS_FOLDER):
            raise InputError(f"--python {name}: there is no program {path}. Give the python of the other environment.")
    return found
