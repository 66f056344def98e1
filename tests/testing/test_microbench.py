import json
import subprocess
import sys

import pytest

import vecbench
from support import doc_blocks


@pytest.mark.slow
def test_the_documented_lines_save_and_compare(tmp_path, monkeypatch):
    monkeypatch.delenv("PYTEST_XDIST_WORKER", raising=False)  # With it, pytest-benchmark times nothing.
    (tmp_path / "warehouse.py").write_text("from vecbench import SyntheticEnv as Warehouse")
    (tmp_path / "test_speed.py").write_text(doc_blocks("ci.md", "python")[0])
    command = [sys.executable, "-m", "pytest", "--benchmark-max-time=0.05", "--benchmark-autosave"]
    subprocess.run([*command, "--benchmark-json=out.json"], check=True)
    (found,) = json.loads((tmp_path / "out.json").read_text())["benchmarks"]
    assert found["extra_info"]["steps_per_s"] > 0
    again = subprocess.run([*command, "--benchmark-compare"], check=True, capture_output=True, text=True)
    assert "(0001_" in again.stdout


class Once:
    def __init__(self):
        self.extra_info = {}

    def __call__(self, function):
        function()


def test_reset_slots_are_not_steps():
    def make():
        return vecbench.SyntheticEnv(step_ms=2, reset_ms=2, episode_steps=1, sleep=True)

    assert vecbench.microbench(Once(), make, num_envs=1) < 250
    with pytest.raises(vecbench.InputError, match="envpool-native can't run this env"):
        vecbench.microbench(Once(), make, "envpool-native")
