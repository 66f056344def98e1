"""A trial that steps its vector env inside Stable-Baselines3's PPO. torch is imported late, as the runner imports this.

Whole cycles would take minutes. An update costs the same under every backend, so the collecting and the update are
timed apart, each in short turns.
"""

import math
from dataclasses import replace
from time import perf_counter
from typing import Any, NamedTuple

from vecbench.model import EnvFacts
from vecbench.training.records import Learner
from vecbench.trial.session import Session

IMPORTS = ("stable_baselines3", "torch._dynamo")
"""torch imports the second when the first optimizer is made, which takes over a second."""
_PPO = Learner("ppo", {}, policy=None, normalize=None, torch_threads=None, device="auto")
_FOR_EVER = 10**15


class Collected(NamedTuple):
    elapsed_s: float
    episodes: int


class PpoTrial(Session):
    def build_learner(self, facts: EnvFacts) -> None:
        from vecbench.training import recipes

        self._facts, self._env = facts, recipes.wrap(self.outermost, self._spec, _PPO, facts)
        self._collector = recipes.build_model(self._env, self._spec, _PPO, facts)
        self._collector.train = lambda: None

    def collect(self, lead_in: int, calls: int, *, one_thread: bool) -> Collected:
        """`lead_in` calls, which must be at least one, and then those that are timed."""
        from stable_baselines3.common.callbacks import ConvertCallback

        from vecbackends import OneThreadCallback

        steps: list[tuple[float, Any]] = []

        def goes_on(variables: dict[str, Any], _: object) -> bool:
            steps.append((perf_counter(), variables["dones"]))
            return len(steps) < lead_in + calls

        callbacks = [ConvertCallback(goes_on), *([OneThreadCallback()] if one_thread else [])]
        self._collector.learn(_FOR_EVER, callbacks, reset_num_timesteps=False)
        return Collected(steps[-1][0] - steps[lead_in - 1][0], sum(int(dones.sum()) for _, dones in steps[lead_in:]))

    def build_updater(self, turn_s: float) -> None:
        """A second PPO, whose rollout is about one of the first's minibatches, and whose epochs fill a turn."""
        from vecbench.training import recipes

        usual, num_envs = self._collector, self._spec.num_envs
        n_steps = max(1, round(min(usual.n_steps, usual.batch_size / num_envs)))
        batch_size = usual.batch_size if num_envs > usual.batch_size else n_steps * num_envs
        # Learning from one minibatch for ever could drive the weights to values that are slower to compute with.
        sizes = {"n_steps": n_steps, "batch_size": batch_size, "n_epochs": 1, "learning_rate": 0.0}
        self._updater = recipes.build_model(self._env, self._spec, replace(_PPO, kwargs=sizes), self._facts)
        self._updater.learn(n_steps * num_envs)
        self._updater.n_epochs = math.ceil(turn_s / self._train_s())

    def _train_s(self) -> float:
        start_s = perf_counter()
        self._updater.train()
        return perf_counter() - start_s

    def update(self) -> float:
        """What the usual update takes for each step that was collected."""
        samples = self._updater.n_epochs * self._updater.n_steps * self._spec.num_envs
        return float(self._collector.n_epochs * self._train_s() / samples)
