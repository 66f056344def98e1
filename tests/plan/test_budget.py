import os

import pytest

from vecbench.host.budget import read_budget


@pytest.fixture(autouse=True)
def _eight_cpus(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(8)))


def budget(root, files, **environ):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return read_budget(root, environ)


@pytest.mark.parametrize(
    ("cgroup", "files", "environ", "expected"),
    [
        ("0::/", {"cpu.max": "max 100000"}, {}, (8, "CPU affinity")),
        ("0::/", {"cpu.max": "150000 100000"}, {}, (1.5, "cgroup quota")),
        ("0::/a/b", {"a/cpu.max": "200000 100000", "a/b/cpu.max": "max 100000"}, {}, (2, "cgroup quota")),
        ("0::/not/mounted/here", {"cpu.max": "50000 100000"}, {}, (0.5, "cgroup quota")),
        *(
            (
                f"3:{listed}:/job",
                {f"{mount}/job/cpu.cfs_quota_us": "300000", f"{mount}/job/cpu.cfs_period_us": "100000"},
                {},
                (3, "cgroup quota"),
            )
            for listed in ("cpu,cpuacct", "cpuacct,cpu")
            for mount in ("cpu,cpuacct", "cpuacct,cpu", "cpu")
        ),
        ("1:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, {}, (8, "CPU affinity")),
        ("", {}, {"SLURM_CPUS_PER_TASK": "1"}, (1, "SLURM_CPUS_PER_TASK")),
        ("", {}, {"SLURM_CPUS_PER_TASK": "64", "SLURM_CPUS_ON_NODE": "2(x3)"}, (8, "CPU affinity")),
    ],
)
def test_the_cpu_budget_is_the_least_limit(tmp_path, cgroup, files, environ, expected):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()} | {"proc/self/cgroup": cgroup}
    found = budget(tmp_path, files, **environ)
    assert (found.cpus, found.cpus_source) == expected


def test_the_memory_budget_is_the_least_limit(tmp_path):
    files = {"proc/self/cgroup": "0::/", "sys/fs/cgroup/memory.max": str(64 * 2**20)}
    assert budget(tmp_path, files).memory_mb == 64
    assert budget(tmp_path, files, SLURM_MEM_PER_CPU="8", SLURM_CPUS_PER_TASK="2").memory_mb == 16
