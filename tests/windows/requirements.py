"""Prints what the tests need on Windows, by following the installed packages' requirements with its markers."""

from importlib import metadata

from packaging.requirements import Requirement

WINDOWS = {"sys_platform": "win32", "platform_system": "Windows", "os_name": "nt", "platform_machine": "AMD64"}
found = {}


def add(name, extras=()):
    if found.setdefault(name, set()) >= {"", *extras}:
        return
    found[name] |= {"", *extras}
    for own in map(Requirement, next((each.requires for each in metadata.distributions(name=name)), None) or []):
        if own.marker is None or any(own.marker.evaluate(WINDOWS | {"extra": extra}) for extra in found[name]):
            add(own.name, own.extras)


add("vecenv-bench", ["sb3", "envpool", "mujoco"])
for tool in ("pytest", "pytest-xdist", "hypothesis", "sb3-contrib"):
    add(tool)
print(*sorted(set(found) - {"vecenv-bench"}), sep="\n")
