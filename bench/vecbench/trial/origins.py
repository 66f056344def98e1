"""Where the code in this process came from, for the gate to prove that each side runs its own."""

import json
from importlib import metadata
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path
from typing import Any
from urllib.parse import urlparse

from vecbackends.process import system
from vecbench.envs.source import module_files


def _local_installs(loaded: set[Path]) -> list[dict[str, Any]]:
    """Packages that were installed from a folder or file of this machine (PEP 610), and whose copies are in use."""
    from urllib.request import url2pathname  # Only the gate needs it, and it is slow to import.

    found = []
    for package in metadata.distributions():
        source = json.loads(package.read_text("direct_url.json") or "{}")
        if (url := urlparse(source.get("url", ""))).scheme != "file":
            continue
        used = loaded & {Path(str(package.locate_file(file))).resolve() for file in package.files or ()}
        if source.get("dir_info", {}).get("editable"):
            # Its Python files there only lead to the sources, but some builders keep compiled ones there too.
            used = {path for path in used if path.name.endswith(tuple(EXTENSION_SUFFIXES))}
        if used:
            found.append({"name": package.metadata["Name"], "source": url2pathname(url.path), "file": str(min(used))})
    return found


def describe(env: Any) -> dict[str, Any]:
    """`env` is one that this process has made, or None for a native one."""
    modules, libraries = {name: path.resolve() for name, path in module_files().items()}, system.loaded_libraries()
    own_class = modules.get(type(env.unwrapped).__module__) if env is not None else None
    return {
        "modules": {name: str(path) for name, path in modules.items()},
        "libraries": sorted(map(str, libraries)),
        "env_file": own_class and str(own_class),
        "local_installs": _local_installs({*modules.values(), *libraries}),
    }
