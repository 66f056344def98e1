"""The synthetic env does what its kwargs say."""

import numpy as np
import pytest

from vecbench import SyntheticEnv


def test_episode_jitter_spreads_the_lengths_around_their_mean():
    env, lengths = SyntheticEnv(episode_steps=40, episode_jitter=0.5), []
    for seed in range(600):
        env.reset(seed=seed)
        lengths.append(next(step for step in range(1, 1000) if env.step(0)[3]))
    assert (np.mean(lengths), np.std(lengths)) == pytest.approx((40, 20), abs=2.5)
