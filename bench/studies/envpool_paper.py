"""Repeats EnvPool's published benchmark under equal work: `make envpool_paper`. Run nothing else meanwhile."""

import tempfile

import parts
import vecbench
from vecbench.report.wording import with_interval
from vecbench.stats.intervals import Estimate

COLUMNS = {
    "gym-async": "Subprocess",
    "envpool-native": "EnvPool in lockstep",
    "envpool-async": "EnvPool asynchronously",
}


def speedups() -> parts.Rows:
    """Over the for-loop. The lockstep backends have one env a worker, and the asynchronous one has three."""
    with tempfile.TemporaryDirectory() as folder:
        summary = vecbench.run("envpool-paper", out=folder).summary
    for env, own in summary.groupby("env", sort=False):
        row = {"Env": str(env)}
        for backend, heading in COLUMNS.items():
            found = own[own.backend == backend].iloc[-1 if backend == "envpool-async" else 0]
            row[heading] = with_interval(Estimate(found.speedup, found.speedup_low, found.speedup_high), ratio=True)
        yield row


if __name__ == "__main__":
    parts.main(speedups)
