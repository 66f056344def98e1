"""Building an env again must not cost the files that the old one wrote. `Monitor`, for one, empties its file."""

import filecmp
import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from itertools import count
from pathlib import Path
from typing import Any, cast

import gymnasium as gym

Aside = dict[Path, Path]
"""Where the earlier content of each file is now."""
_watching: list[Aside] = []


def _move_aside(event: str, arguments: tuple[Any, ...]) -> None:
    if event != "open" or not _watching or isinstance(arguments[0], int) or not arguments[2] & os.O_TRUNC:
        return
    path, aside = Path(os.fsdecode(arguments[0])).resolve(), _watching[0]
    if path not in aside and path.is_file() and path.stat().st_size:
        # The name ends as it did, so that `load_results` finds a monitor's file that a crash leaves here.
        names = (path.with_name(f"before-restart-{number}.{path.name}") for number in count(1))
        aside[path] = path.rename(next(name for name in names if not name.exists()))


@cache
def _add_hook() -> None:
    sys.addaudithook(_move_aside)


@contextmanager
def keeping_files() -> Iterator[Aside]:
    """A file that Python is about to empty gets another name first.

    It gets its own back if the block fails, or writes the same content again.
    """
    _add_hook()
    _watching.append(aside := Aside())
    failed = True
    try:
        yield aside
        failed = False
    finally:
        _watching.clear()
        for path, old in aside.items():
            with suppress(OSError):  # It is safe where it is.
                if failed:
                    old.replace(path)
                elif filecmp.cmp(old, path, shallow=False):
                    old.unlink()


def continue_monitors(env: gym.Env[Any, Any], aside: Aside) -> None:
    """Have each of Stable-Baselines3's `Monitor`s append to its earlier file, and count time from that one's start."""
    monitors = sys.modules.get("stable_baselines3.common.monitor")
    layer: Any = env
    while monitors and isinstance(layer, gym.Wrapper):
        own, layer = cast(Any, layer), layer.env
        writer = own.results_writer if isinstance(own, monitors.Monitor) else None
        if writer and (path := Path(writer.file_handler.name).resolve()) in aside:
            with aside[path].open() as file:
                own.t_start = json.loads(file.readline().removeprefix("#"))["t_start"]
            writer.close()
            aside.pop(path).replace(path)
            extra_keys = own.reset_keywords + own.info_keywords
            own.results_writer = monitors.ResultsWriter(str(path), extra_keys=extra_keys, override_existing=False)
