"""Workers that the caller can lose and replace, one at a time."""

import mmap
from collections.abc import Sequence
from contextlib import suppress
from copy import copy
from dataclasses import replace
from typing import Any, NoReturn

from vecbackends.process import system
from vecbackends.process.helpers import Helpers
from vecbackends.sharded.errors import DeadlinePassed, Setback, WorkerDiedError
from vecbackends.sharded.processes import Caller, WorkerProcess
from vecbackends.sharded.worker import WorkerConfig
from vecbackends.sharded.workers import Reply, WorkerProcesses

NO_RESULT = ()
"""What a worker that is `lost` replies."""


class ReplaceableWorkers(WorkerProcesses):
    """Once all have started, the end of one raises nothing in `send` and `receive`."""

    _has_started = False

    def start(self, method: str, configs: list[WorkerConfig], memory: system.Memory) -> None:
        self._method, self._configs, self._memory = method, configs, memory
        super().start(method, configs, memory)
        self._helpers = [Helpers(own.process.pid or 0) for own in self._processes]

    def choose_channels(self, block: mmap.mmap | None, start: int) -> None:
        super().choose_channels(block, start)
        self._mailboxes, self._has_started = (block, start), True

    def send(self, number: int, request: bytes) -> None:
        try:
            super().send(number, request)
        except WorkerDiedError:
            if not self._has_started:
                raise

    def receive(self, number: int, deadline_s: float) -> Reply:
        while number not in self.lost:
            try:
                return super().receive(number, deadline_s)
            except WorkerDiedError:  # It may be another's death.
                if not self._has_started:
                    raise
        return True, NO_RESULT

    def result(self, number: int, deadline_s: float) -> Any:
        """For the requests of a restart. Whatever goes wrong is a `Setback`."""
        try:
            succeeded, content = self.receive(number, deadline_s)
        except DeadlinePassed:
            self.kill(number, "took too long to restart")
        if number in self.lost:
            raise Setback(copy(self.lost[number]))
        if not succeeded:
            raise Setback(content)
        return content

    def note_helpers(self, number: int) -> None:
        if self._processes[number].exit_code() is None:
            self._helpers[number].look()

    def kill(self, number: int, offence: str) -> None:
        if self._has_started:
            self.note_helpers(number)
        super().kill(number, offence)

    def kill_late(self, numbers: Sequence[int]) -> NoReturn:
        """All of these must be late, since asking would take a reply that is still needed."""
        for number in numbers[1:]:
            with suppress(TimeoutError):
                super().kill_late([number])
        super().kill_late(numbers[:1])

    def retire(self, number: int, limit_s: float) -> None:
        """A worker that lives gets that long to close its envs. What they have started ends too."""
        process = self._processes[number]
        if number not in self.lost:
            self.note_helpers(number)
            self._channels[number].hang_up()
            process.pipes.commands.close()
            process.exit_code(limit_s)
            self.kill(number, "was retired")
        process.end(release=False)
        self._helpers[number].end()

    def replace(self, number: int, attach_request: bytes, deadline_s: float) -> None:
        """Start the successor of a worker that has been retired."""
        config = self._configs[number]
        self._configs[number] = config = replace(config, predecessors=config.predecessors + 1)
        try:
            process = WorkerProcess(self._method, config, self._memory, Caller.now(self._method))
        except (OSError, EOFError) as error:  # Memory is short, or the fork server has died too.
            raise Setback(error.with_traceback(None)) from None
        old, self._processes[number] = self._processes[number], process
        self._channels[number] = self.pipe_channels[number] = process.channel
        self._helpers[number] = Helpers(process.process.pid or 0)
        del self.lost[number]
        old.end(release=not self._lent)
        if self._lent:
            self._lent[number] = process.process
        if process.first_message:
            self.result(number, deadline_s)
            self._send_first_message(number)
        self.result(number, deadline_s)  # Its greeting.
        self.send(number, attach_request)
        self.result(number, deadline_s)
        self._choose_channel(number, *self._mailboxes)

    def close(self, deadline_s: float, *, drops_calls: bool, quietly: bool = False) -> None:
        try:
            super().close(deadline_s, drops_calls=drops_calls, quietly=quietly)
        finally:
            self._mailboxes = (None, 0)
            for number in self.lost if self._has_started else ():
                self._helpers[number].end()
