"""Tries the ray backend on a real two-node cluster on this machine: `make ray_cluster`.

The env's file lies where the nodes can't import it, so it works only if it is shipped.
"""

import os
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

from ray.cluster_utils import Cluster

import vecbench
from vecbackends.ray.session import staying_local

ENV = "from vecbench import SyntheticEnv\n\ndef make():\n    return SyntheticEnv(step_ms=2)\n"


def main() -> None:
    with staying_local(), tempfile.TemporaryDirectory() as logs, tempfile.TemporaryDirectory() as folder:
        os.environ["RAY_TMPDIR"] = logs
        cluster = Cluster()
        try:
            for _ in range(2):
                cluster.add_node(num_cpus=1, include_dashboard=False)
            Path(folder, "shipped.py").write_text(ENV)
            with chdir(folder):
                options = {"ray": {"address": cluster.address}}
                settings = {"num_envs": 8, "workers": 2, "rounds": 3, "cold_num_envs": [], "backend_kwargs": options}
                rows = vecbench.run(None, envs="shipped.py:make", backends="gym-sync,ray", **settings).summary  # type: ignore[arg-type]
        finally:
            cluster.shutdown()
    print(rows[["backend", "status", "reason", "steps_per_s", "speedup", "speedup_low", "speedup_high"]].to_string())
    print(rows.warnings.iloc[-1])
    if "2 of 2 nodes" not in rows.warnings.iloc[-1]:
        sys.exit("The actors did not run on both nodes.")


if __name__ == "__main__":
    main()
