"""`vecbench.run` and `vecbench.tune` on what a notebook's cells define."""

import threading

import nbclient
import nbformat
import pytest

import vecbench
from support import BRIEF, nothing_left

CELLS = [
    """
import gymnasium as gym
import vecbench

class Short(gym.Wrapper):
    def __init__(self):
        super().__init__(gym.make("CartPole-v1", max_episode_steps=LENGTH))

LENGTH = 3
""",
    """
results = vecbench.run(
    envs=[Short, lambda: Short()], wrappers=lambda env: gym.wrappers.TimeLimit(env, 2),
    backends=["gym-sync", "sharded"], num_envs=2, workers=2, rounds=1, seconds=0.05, cold_num_envs=[],
)
assert list(results.summary.episode_steps) == [2] * 4, results.summary.reason
results
""",
    """
tuned = vecbench.tune(Short, trainer="gymnasium", backends=["gym-sync", "gym-async"], num_envs=2, budget=5)
assert tuned.recommendation["episode_steps"] == 3
tuned
""",
]


@pytest.mark.slow
def test_a_class_and_a_lambda_from_a_cell_are_measured_and_shown():
    notebook = nbclient.execute(nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, CELLS))))
    for cell in notebook.cells[1:]:
        kinds = {output.output_type: output.get("data", {}) for output in cell.outputs}
        assert "text/html" in kinds["display_data"]  # The progress bar.
        assert all(text in kinds["execute_result"]["text/html"] for text in ("<table", "gym-sync", "image/svg"))


def test_what_cannot_reach_a_trial_is_refused_with_the_cause():
    lock = threading.Lock()
    with nothing_left(), pytest.raises(vecbench.InputError, match=r"can't be sent.*lock"):
        vecbench.run(lambda: lock, **BRIEF)
    with pytest.raises(vecbench.InputError, match="rather than an env"):
        vecbench.tune(vecbench.SyntheticEnv())
