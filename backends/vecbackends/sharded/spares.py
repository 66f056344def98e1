"""`background_reset`: each env has a spare copy, which is reset ahead of time and swapped in when an episode ends.

A reset that mostly waits, as on a simulator, runs in a thread. One that computes would only take the GIL from the
steps there. Its worker does it between two steps instead, at a moment that `Renewals` chooses.
"""

import threading
import time
from collections.abc import Callable, Sequence
from concurrent import futures
from itertools import islice
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode

from vecbackends.process import system
from vecbackends.sharded.copies import own_copy
from vecbackends.sharded.errors import note_env_index
from vecbackends.sharded.shard import Env, EnvFn, Shard, ShardResult, Start, Targets

_WAITING_CPU_SHARE, _LEAST_WAIT_S = 0.2, 0.001
_LONGEST_DELAY = 0.25
"""As a share of the mean episode."""


def spare_seed(seed: int) -> int:
    """The seed of an env's second copy. It is far from `seed + 1`, which the next env has."""
    return int(np.random.SeedSequence([int(seed), 1]).generate_state(1)[0])


class _Spare:
    def __init__(self, env: Env) -> None:
        self.env = env
        self._keywords: dict[str, int] = {}
        self._start: futures.Future[Start] | None = None
        """None while the copy is used up and its reset has not begun. An error waits in it until the swap."""

    def reseed(self, seed: int) -> None:
        self.wait()
        self._start, self._keywords = None, {"seed": seed}

    def _reset(self, start: futures.Future[Start], keywords: dict[str, Any]) -> None:
        try:
            start.set_result(self.env.reset(**keywords))
        except Exception as error:
            start.set_exception(error)
        except BaseException as error:  # Such as Ctrl-C, after which nothing may wait for this reset.
            start.set_exception(error)
            raise

    def renew(self, *, in_a_thread: bool = False) -> futures.Future[Start]:
        """Reset it, unless that has begun already."""
        if self._start is None:
            self._start, keywords, self._keywords = futures.Future(), self._keywords, {}
            if in_a_thread:  # A daemon, so that a reset that hangs can't keep the process alive.
                threading.Thread(target=self._reset, args=(self._start, keywords), daemon=True).start()
            else:
                self._reset(self._start, keywords)
        return self._start

    def wait(self) -> None:
        if self._start:
            self._start.exception()

    def swap(self, used: Env) -> tuple[Env, Start]:
        """The copy with the start of its episode, in exchange for the used one."""
        start = self.renew()
        self.wait()
        self._start = None
        first = start.result()
        fresh, self.env = self.env, used
        return fresh, first

    def close(self) -> None:
        self.wait()
        self.env.close()


class SpareShard(Shard):
    def __init__(self, env_fns: Sequence[EnvFn], first: int, mode: AutoresetMode) -> None:
        self._spares: list[_Spare] = []
        self._due: list[int] = []
        self._resets_wait = False
        super().__init__(env_fns, first, mode)
        try:
            for make in env_fns:
                self._spares.append(_Spare(self._checked(make())))
        except Exception as error:
            note_env_index(error, first + len(self._spares))
            self.close()
            raise

    def _next_episode(self, row: int) -> Start:
        self._envs[row], start = self._spares[row].swap(self._envs[row])
        if self._resets_wait:  # It takes nothing from the steps, so there is no better moment.
            self._spares[row].renew(in_a_thread=True)
        return start

    def _reset_one(self, row: int, keywords: dict[str, Any]) -> Start:
        """A call of `reset` shows which kind of reset the env has. It resets the spare copy too."""
        start_s, start_cpu_s = time.perf_counter(), time.thread_time()
        start = super()._reset_one(row, keywords)
        elapsed_s, cpu_s = time.perf_counter() - start_s, time.thread_time() - start_cpu_s + system.thread_tick_s
        self._resets_wait = elapsed_s > max(_LEAST_WAIT_S, cpu_s / _WAITING_CPU_SHARE)
        if (seed := keywords.get("seed")) is not None:
            self._spares[row].reseed(spare_seed(seed))
        self._spares[row].renew(in_a_thread=self._resets_wait)
        return start

    def step(self, actions: Any = None, rows: range | None = None) -> ShardResult:
        self.catch_up()  # The caller's own shard has had no earlier chance.
        return super().step(actions, rows)

    def renew(self, rows: Sequence[int]) -> None:
        self._due += rows

    def catch_up(self) -> None:
        while self._due:
            self._spares[self._due.pop()].renew(in_a_thread=self._resets_wait)

    def wait_for_spares(self) -> None:
        self.catch_up()
        for spare in self._spares:
            spare.wait()

    def apply(self, function: Callable[..., Any], targets: Targets, changes: bool = False) -> list[Any]:
        for_spares = [(index, own_copy(arguments)) for index, arguments in targets if changes]
        results = super().apply(function, targets)
        for index, arguments in for_spares:
            # The change always comes after the spare's reset, so that no result depends on timing.
            spare = self._spares[index - self._first]
            spare.renew()
            spare.wait()
            function(spare.env, *arguments)
        return results

    def _closers(self) -> list[Callable[[], None]]:
        spares, self._spares = self._spares, []
        return [*super()._closers(), *(spare.close for spare in spares)]


class Renewals:
    """Chooses when the used copies are reset.

    A worker that reset a copy by itself would keep all the others waiting, just as without spares.
    So a used copy waits until every shard has one, and all reset together. None waits so long that it is likely
    to be needed first.
    """

    def __init__(self, shards: list[range]) -> None:
        self._used: list[dict[int, int]] = [{} for _ in shards]
        """For each shard, the call in which each row's episode ended, oldest first."""
        self._homes = [(used, row) for used, envs in zip(self._used, shards, strict=True) for row in range(len(envs))]
        self._calls = self._episodes = 0

    def due(self, ended: list[int]) -> list[list[int]] | None:
        """Given which envs the last step ended, the rows that each shard is to renew after the next, if any."""
        self._calls += 1
        for index in ended:
            used, row = self._homes[index]
            used.setdefault(row, self._calls)
            self._episodes += 1
        if not any(self._used):
            return None
        overdue = self._calls - _LONGEST_DELAY * self._calls * len(self._homes) / max(self._episodes, len(self._homes))
        most_overdue = max(sum(call < overdue for call in used.values()) for used in self._used)
        if not (count := max(most_overdue, min(map(len, self._used)))):
            return None
        chosen = [list(islice(used, count)) for used in self._used]
        for used, rows in zip(self._used, chosen, strict=True):
            for row in rows:
                del used[row]
        return chosen
