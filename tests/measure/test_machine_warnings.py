from dataclasses import replace

import pytest

from vecbench.measure.machine import describe_machine
from vecbench.measure.machine_warnings import machine_warnings
from vecbench.model import Budget


@pytest.mark.parametrize(
    ("changes", "other_cpus", "environ", "expected"),
    [
        ({}, 0, {}, []),
        ({}, 2, {}, ["Other programs"]),
        ({"tracer": "debugpy"}, 0, {}, ["under a tracer"]),
        ({"budget": Budget(1.5, "cgroup quota", 8000, "")}, 0, {}, ["budget is 1.5", "--no-interleave"]),
        ({"budget": Budget(4, "CPU affinity", 900, "")}, 0, {}, ["900 MB"]),
        ({"physical_cores": 2}, 0, {}, ["threads of 2 cores"]),
        ({"inherited_threads": {"OMP_NUM_THREADS": "8"}}, 0, {}, ["--threads"]),
        ({}, 0, {"PMI_RANK": "0", "PYTHONDEVMODE": "1"}, ["MPI", "PYTHONDEVMODE"]),
    ],
)
def test_each_warning_is_given_when_it_applies(tmp_path, changes, other_cpus, environ, expected):
    sound = {"logical_cpus": 4, "usable_cpus": 4, "physical_cores": 4, "inherited_threads": {}, "tracer": None}
    machine = replace(describe_machine(Budget(4, "CPU affinity", 8000, "")), **sound | changes)
    found = list(machine_warnings(machine, other_cpus, environ, tmp_path))
    assert [part in text for part, text in zip(expected, found, strict=True)] == [True] * len(expected)
