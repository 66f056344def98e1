from time import thread_time


def burn(cpu_s: float) -> None:
    """Spend CPU time. Time off the CPU doesn't count, so sharing a core can't pass for parallelism."""
    end = thread_time() + cpu_s
    while thread_time() < end:
        pass
