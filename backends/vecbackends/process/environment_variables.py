"""The variables that a worker or a trial gets."""

from collections.abc import MutableMapping

THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "BLIS_NUM_THREADS",
    "NUMEXPR_NUM_THREADS",
    "NUMBA_NUM_THREADS",
    "OPENCV_FOR_THREADS_NUM",
)
# With these, a process that loads MPI takes itself for one of the job's ranks, and hangs or aborts.
MPI_PREFIXES = ("OMPI_", "PMI_", "PMIX_")


def adapt_for_child(variables: MutableMapping[str, str], threads: int | None) -> None:
    """Remove MPI's variables, and limit the libraries' threads unless `threads` is None."""
    for name in [name for name in variables if name.startswith(MPI_PREFIXES)]:
        del variables[name]
    variables.update(dict.fromkeys(THREAD_VARIABLES if threads else (), str(threads)))
