"""A host that runs a user's training script, so that its supervisor ends whatever the script leaves."""

import shutil
import subprocess
import sys
from contextlib import ExitStack, suppress

from vecbackends.process import system


class ScriptKeeper:
    def __init__(self, command: list[str], variables: dict[str, str]) -> None:
        # Left to itself, Windows would look for the program beside this one first.
        words = [shutil.which(command[0]) or command[0], *command[1:]]
        streams = {"stdin": subprocess.DEVNULL, "stdout": sys.stdout, "stderr": sys.stderr}
        self._kept = ExitStack()
        self._process = self._kept.enter_context(system.group(words, env=variables, **streams))
        self.pid = self._process.pid

    def exit_code(self, wait_s: float) -> int | None:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(wait_s)
        return self._process.returncode

    def interrupt(self) -> None:
        """As a terminal does on Ctrl-C."""
        system.interrupt(self.pid)
