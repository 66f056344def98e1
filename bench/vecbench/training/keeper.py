"""A server that runs a user's training script, so that its supervisor ends whatever the script leaves."""

import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack, suppress
from typing import Any

from vecbench.host.systems import host


class ScriptKeeper:
    def __init__(self, command: list[str], variables: dict[str, str]) -> None:
        # Left to itself, Windows would look for the program beside this one first.
        words = [shutil.which(command[0]) or command[0], *command[1:]]
        streams: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": sys.stdout, "stderr": sys.stderr}
        # A shell's background job ignores Ctrl-C. A script that inherited that would be killed before it could save.
        signal.signal(signal.SIGINT, signal.default_int_handler)
        self._kept = ExitStack()
        self._process = self._kept.enter_context(host.group(words, env=variables, bufsize=0, **streams))

    def pid(self) -> int:
        return self._process.pid

    def exit_code(self, wait_s: float) -> int | None:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(wait_s)
        return self._process.returncode

    def interrupt(self) -> None:
        """As a terminal does on Ctrl-C."""
        host.interrupt(self._process.pid)
