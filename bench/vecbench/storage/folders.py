"""Where runs go, and which folders can take one."""

import os
import shutil
from pathlib import Path

from vecbench.errors import InputError
from vecbench.storage import store

RESULTS = Path("results")
PROFILES = Path("profiles")
LATEST = RESULTS / "latest"
_OUR_FILES = (
    *("summary.csv", "overview.png", "snippet.py", "recommendation.json", "gate.json", "breakdown.csv", "explain.csv"),
    *("change.diff", "offers", "wrappers.csv"),
    *(f"{page}.{ending}" for page in ("report", "gate", "profile", "explain") for ending in ("html", "md")),
)
_LEAST_FREE_MB = 20


def require_usable(out: Path | None, *, resume: bool = False) -> None:
    """Refuse, before any work, a folder that can't take a run or holds something that a run would replace."""
    try:
        if out is not None and not (resume and (out / store.RUN_FILE).exists()):
            if (out / store.RUN_FILE).exists():
                raise InputError(f"{out} holds a run already. Choose another --out. To go on with it, add --resume.")
            if taken := [name for name in _OUR_FILES if (out / name).exists()]:
                raise InputError(f"{out} holds a {taken[0]}, which the run would replace. Choose another --out.")
        path = (out or RESULTS).absolute()
        nearest = next(folder for folder in (path, *path.parents) if folder.exists())
        if not nearest.is_dir():
            raise InputError(f"Can't write to {out or RESULTS}: {nearest} is not a folder.")
        if not os.access(nearest, os.W_OK | os.X_OK):
            raise InputError(f"Can't write to {out or RESULTS}: {nearest} is read-only. Choose another --out.")
        if (free_mb := shutil.disk_usage(nearest).free / 2**20) < _LEAST_FREE_MB:
            raise InputError(
                f"Can't write to {out or RESULTS}: its disk is full ({free_mb:.1f} MB free, and a run needs "
                f"{_LEAST_FREE_MB}). Free some space, or choose another --out."
            )
    except OSError as error:
        raise InputError(f"Can't write to {out or RESULTS}: {error.strerror}.") from None


def derived_folder(folder: Path) -> Path:
    """Make a folder for files that can be derived again, and so may be replaced. A run's own is refused."""
    if (folder / store.RUN_FILE).exists():
        raise InputError(f"{folder} holds a run. Choose another --out.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Can't write to {folder}: {error.strerror}.") from None
    return folder
