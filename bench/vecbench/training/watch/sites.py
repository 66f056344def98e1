"""Which lines of the script led to a call."""

import os
import sys
from collections.abc import Iterator
from itertools import islice
from types import FrameType

from vecbench.training.protection.sandbox import Sandbox
from vecbench.training.watch.messages import Site

_LIBRARIES = {
    *("vecbench", "vecbackends", "typing", "torch", "gymnasium", "gym", "pettingzoo", "supersuit", "envpool"),
    *("stable_baselines3", "sb3_contrib", "tianshou", "torchrl", "tensordict"),
}
_SANDBOX = Sandbox.inherited()


def real_path(file: str) -> str:
    """In a copy of the working folder, a file has another path in each run."""
    path = os.path.abspath(file)  # noqa: PTH100
    return _SANDBOX.real_path(path) if _SANDBOX else path


def _sites(frame: FrameType | None) -> Iterator[Site]:
    helper = None
    while frame:
        code, module = frame.f_code, str(frame.f_globals.get("__name__"))
        if (package := module.partition(".")[0]) not in _LIBRARIES:
            _, last_line, column, last_column = next(islice(code.co_positions(), max(0, frame.f_lasti // 2), None))
            span = (frame.f_lineno or 0, column or 0, last_line or 0, last_column or 0)
            yield Site(real_path(code.co_filename), span, helper)
            helper = None
        elif package not in ("vecbench", "typing"):
            helper = code.co_qualname
        frame = frame.f_back


def callers() -> tuple[Site, ...]:
    """The calls that are running outside the libraries, innermost first."""
    return tuple(_sites(sys._getframe())) or (Site("", (0, 0, 0, 0), None),)
