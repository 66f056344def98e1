"""An env that is built again must not cost the files that the old one wrote. `Monitor`, for one, empties its file."""

import filecmp
import json
import os
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from itertools import count
from pathlib import Path
from typing import Any

import gymnasium as gym

from vecbackends.sharded.shard import Env
from vecbackends.wrapping import wrappers_of

_NO_REAL_FILES = ("/proc/", "/sys/")
_emptied: dict[str, Path | None] = {}
"""Each file that Python has emptied since the last restart, and where its earlier content is."""


def _move_aside(event: str, arguments: tuple[Any, ...]) -> None:
    if event != "open" or isinstance(arguments[0], int) or not arguments[2] & os.O_TRUNC:
        return
    if (name := os.path.realpath(os.fsdecode(arguments[0]))) in _emptied or name.startswith(_NO_REAL_FILES):
        return
    path, kept = Path(name), None
    if path.is_file() and path.stat().st_size:
        # The name ends as it did, so that `load_results` finds a monitor's file that a crash leaves here.
        names = (path.with_name(f"before-restart-{number}.{path.name}") for number in count(1))
        with suppress(FileNotFoundError):  # Another worker was quicker.
            kept = path.rename(next(own for own in names if not own.exists()))
    _emptied[name] = kept


@cache
def _start_watching() -> None:
    sys.addaudithook(_move_aside)


def _kept() -> list[tuple[str, Path]]:
    return [(name, kept) for name, kept in _emptied.items() if kept]


def _continue_monitor(monitor: Any) -> None:
    """It appends to its earlier file, and counts time from that one's start."""
    writer = monitor.results_writer
    if writer and (kept := _emptied.get(name := os.path.realpath(writer.file_handler.name))):
        with kept.open() as file:
            monitor.t_start = json.loads(file.readline().removeprefix("#"))["t_start"]
        writer.close()
        kept.replace(name)
        del _emptied[name]
        extra_keys = monitor.reset_keywords + monitor.info_keywords
        monitor.results_writer = type(writer)(name, extra_keys=extra_keys, override_existing=False)


def _continue_videos(recorder: Any) -> None:
    """It counts on from its last video. ffmpeg writes those, where Python can't see it."""
    names = "\n".join(path.name for path in Path(recorder.video_folder).iterdir())
    for unit in ("episode", "step"):
        numbers = re.findall(rf"^{re.escape(recorder.name_prefix)}-{unit}-(\d+)\.mp4$", names, re.MULTILINE)
        setattr(recorder, f"{unit}_id", max(map(int, numbers), default=-1))


def build_keeping_files(env_fn: Callable[[], Env]) -> Env:
    """From now on, a file that Python is about to empty for the first time gets another name before.

    It gets its own back if the factory fails, or writes the same content again.
    """
    _start_watching()
    _emptied.clear()
    try:
        env = env_fn()
    except Exception:
        for name, kept in _kept():
            with suppress(OSError):  # It is safe where it is.
                kept.replace(name)
        raise
    monitors = sys.modules.get("stable_baselines3.common.monitor")
    for layer in wrappers_of(env):
        if monitors and isinstance(layer, monitors.Monitor):
            _continue_monitor(layer)
        elif isinstance(layer, gym.wrappers.RecordVideo):
            _continue_videos(layer)
    for name, kept in _kept():
        with suppress(OSError):
            if filecmp.cmp(kept, name, shallow=False):
                kept.unlink()
    return env
