"""Lets the runner's py-spy attach under Yama, which otherwise admits only a process's ancestors."""

import ctypes
import os

VARIABLE = "VECBENCH_RUNNER_PID"
_PR_SET_PTRACER = 0x59616D61


def _name_the_runner() -> None:
    """Yama then admits that process and its descendants. Without Yama, the call fails and is not needed."""
    ctypes.CDLL(None).prctl(_PR_SET_PTRACER, ctypes.c_ulong(int(os.environ.get(VARIABLE, 0))), 0, 0, 0)


def permit() -> None:
    """For this process and all its forks, which don't inherit the permission."""
    _name_the_runner()
    os.register_at_fork(after_in_child=_name_the_runner)
