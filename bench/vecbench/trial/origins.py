"""Where the code in this process came from, for the gate to prove that each side runs its own."""

import json
from dataclasses import dataclass
from functools import cached_property
from importlib import metadata
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path
from typing import Any
from urllib.parse import urlparse

from vecbench.envs.redirect import is_installed
from vecbench.envs.source import module_files
from vecbench.host.systems import host
from vecbench.model import grouped


@dataclass(frozen=True)
class Origins:
    """The files that a process has loaded."""

    modules: dict[str, str]
    libraries: list[str]
    env_file: str | None
    local_installs: list[dict[str, Any]]

    @cached_property
    def own_files(self) -> set[Path]:
        """Those that belong neither to Python nor to an installed package."""
        return {path for path in map(Path, [*self.modules.values(), *self.libraries]) if not is_installed(path)}

    def installed_packages(self) -> dict[str, list[str]]:
        """For each top-level name, the paths of its loaded modules below the folder of installed packages."""
        found = []
        for name, file in self.modules.items():
            parts, top = Path(file).parts, name.partition(".")[0]
            folders = [index for index, part in enumerate(parts) if part in ("site-packages", "dist-packages")]
            if folders and top != "vecbench" and parts[folders[-1] + 1].partition(".")[0] == top:
                found.append((top, "/".join(parts[folders[-1] + 1 :])))
        return {top: [path for _, path in own] for top, own in grouped(found, lambda pair: pair[0]).items()}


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


def describe(env: Any) -> Origins:
    """`env` is one that this process has made, or None for a native one."""
    modules, libraries = {name: path.resolve() for name, path in module_files().items()}, host.loaded_libraries()
    own_class = modules.get(type(env.unwrapped).__module__) if env is not None else None
    return Origins(
        modules={name: str(path) for name, path in modules.items()},
        libraries=sorted(map(str, libraries)),
        env_file=str(own_class) if own_class else None,
        local_installs=_local_installs({*modules.values(), *libraries}),
    )
