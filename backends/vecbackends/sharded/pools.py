"""Which kind of pool the options need."""

from vecbackends.sharded.first_ready import FirstReadyPool
from vecbackends.sharded.options import Options
from vecbackends.sharded.pool import Pool
from vecbackends.sharded.replacing import ReplaceableWorkers
from vecbackends.sharded.restarts import RestartingPool
from vecbackends.sharded.restarts_first_ready import RestartingFirstReadyPool
from vecbackends.sharded.workers import WorkerProcesses


def choose(options: Options) -> tuple[type[Pool], WorkerProcesses]:
    """The class, and the workers to give it."""
    if options.replaces_workers:
        return RestartingFirstReadyPool if options.batch_size else RestartingPool, ReplaceableWorkers()
    return FirstReadyPool if options.batch_size else Pool, WorkerProcesses()
