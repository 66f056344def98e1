"""Prints the lowest version that pyproject.toml admits of each dependency, as pip constraints."""

import re
import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parent.parent / "pyproject.toml").read_text())["project"]
for requirements in (project["dependencies"], *project["optional-dependencies"].values()):
    for requirement in requirements:
        if found := re.match(r"([\w-]+)(?:\[.*\])?>=([\d.]+)", requirement):
            print(f"{found[1]}=={found[2]}")
