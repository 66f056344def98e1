from dataclasses import replace
from types import SimpleNamespace

import psutil
import pytest

from vecbench.host.machine import describe_machine
from vecbench.host.machine_warnings import machine_warnings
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
def test_each_warning_is_given_when_it_applies(tmp_path, monkeypatch, changes, other_cpus, environ, expected):
    monkeypatch.setattr(psutil, "sensors_battery", lambda: None)
    sound = {"logical_cpus": 4, "usable_cpus": 4, "physical_cores": 4, "inherited_threads": {}, "tracer": None}
    machine = replace(describe_machine(Budget(4, "CPU affinity", 8000, "")), **sound | changes)
    found = list(machine_warnings(machine, other_cpus, environ, tmp_path))
    assert [part in text for part, text in zip(expected, found, strict=True)] == [True] * len(expected)


@pytest.mark.parametrize(
    ("files", "is_mixed"),
    [
        ({"cpu_atom/cpus": "8-15"}, True),
        ({"system/cpu/cpu0/cpu_capacity": "1024", "system/cpu/cpu1/cpu_capacity": "440"}, True),
        ({"system/cpu/cpu0/cpu_capacity": "1024", "system/cpu/cpu1/cpu_capacity": "1001"}, False),
    ],
)
@pytest.mark.parametrize("is_plugged", [True, False])
def test_a_laptops_battery_and_slow_cores(tmp_path, monkeypatch, files, is_mixed, is_plugged):
    monkeypatch.setattr(psutil, "sensors_battery", lambda: SimpleNamespace(power_plugged=is_plugged))
    for name, text in files.items():
        (path := tmp_path / "sys/devices" / name).parent.mkdir(parents=True)
        path.write_text(text)
    said = " ".join(machine_warnings(describe_machine(Budget(4, "CPU affinity", 8000, "")), 0, {}, tmp_path))
    assert ("on battery" in said, "fast and slow cores" in said) == (not is_plugged, is_mixed)
