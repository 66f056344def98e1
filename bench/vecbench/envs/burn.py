"""Spends CPU time. Time off the CPU doesn't count, so sharing a core can't pass for parallelism."""

from time import perf_counter, thread_time

from vecbackends.process import system

_OFF_THE_CPU_S = 50e-6
"""Two readings of the clock that lie this far apart had another thread's turn between them."""


def burn_by_cpu_clock(cpu_s: float) -> None:
    end_s = thread_time() + cpu_s
    while (left_s := end_s - thread_time()) > 0:
        # The CPU clock is a system call, and a stream of those slows the code that runs next.
        until_s = perf_counter() + left_s
        while perf_counter() < until_s:
            pass


def burn_by_wall_clock(cpu_s: float) -> None:
    """For a system whose CPU clock ticks too seldom."""
    before_s = perf_counter()
    while cpu_s > 0:
        if (passed_s := (now_s := perf_counter()) - before_s) < _OFF_THE_CPU_S:
            cpu_s -= passed_s
        before_s = now_s


burn, work_clock = (burn_by_wall_clock, perf_counter) if system.thread_tick_s else (burn_by_cpu_clock, thread_time)
