from time import perf_counter, thread_time


def burn(cpu_s: float) -> None:
    """Spend CPU time. Time off the CPU doesn't count, so sharing a core can't pass for parallelism."""
    end_s = thread_time() + cpu_s
    while (left_s := end_s - thread_time()) > 0:
        # The CPU clock is a system call, and a stream of those slows the code that runs next.
        until_s = perf_counter() + left_s
        while perf_counter() < until_s:
            pass
