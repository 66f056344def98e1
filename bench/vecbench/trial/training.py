"""A trial that also trains with Stable-Baselines3, in turns, and times each phase."""

import copy
from collections.abc import Callable
from time import perf_counter
from typing import Any

import torch
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.vec_env import VecMonitor, VecNormalize
from torch.optim.optimizer import register_optimizer_step_post_hook

from vecbench.envs import imports
from vecbench.errors import InputError
from vecbench.training import recipes
from vecbench.trial.session import Session
from vecbench.trial.spec import TrialSpec

_FOR_EVER = 10**15
_PHASES = ("env", "inference", "update", "other")


class PhaseClock:
    """Charges time to the phase that was entered first: inference inside an update belongs to the update."""

    def __init__(self, settle: Callable[[], None]) -> None:
        self.phase, self._settle = "other", settle
        self.clear()

    def clear(self) -> None:
        self.spent_s, self.since_s = dict.fromkeys(_PHASES, 0.0), perf_counter()

    def switch(self, phase: str) -> None:
        self._settle()
        now_s = perf_counter()
        self.spent_s[self.phase] += now_s - self.since_s
        self.phase, self.since_s = phase, now_s

    def time(self, owner: Any, method: str, phase: str, then: Callable[[], None] = lambda: None) -> None:
        real = getattr(owner, method)

        def timed(*arguments: Any, **keywords: Any) -> Any:
            if self.phase != "other":
                return real(*arguments, **keywords)
            self.switch(phase)
            try:
                result = real(*arguments, **keywords)
            finally:
                self.switch("other")
            then()
            return result

        setattr(owner, method, timed)


class TrainingSession(Session):
    """`learn` is called once, and waits for its next turn inside one of its own calls.

    A turn can end at any tick: a step of the envs or of an optimizer. An iteration ends when `train` returns.
    """

    def __init__(self, spec: TrialSpec, pause: Callable[[Any, str], dict[str, Any]]) -> None:
        """`pause` is `Host.pause`."""
        super().__init__(spec)
        self._pause = pause

    def _build_model(self, learner: dict[str, Any]) -> BaseAlgorithm:
        algorithm: Any = recipes.ALGORITHMS.get(learner["algo"]) or imports.load_callable(learner["algo"])
        if not (isinstance(algorithm, type) and issubclass(algorithm, BaseAlgorithm) and hasattr(algorithm, "train")):
            raise InputError(f"{learner['algo']} is not a Stable-Baselines3 algorithm class with a train method.")
        env = self._wrappers[-1] if self._wrappers else self._vector.raw
        env = env if learner["records_episodes"] else VecMonitor(env)
        usually = learner["family"] in recipes.NORMALIZED_FAMILIES and not self._wrappers
        if usually if learner["normalize"] is None else learner["normalize"]:
            env = VecNormalize(env)
        settings = {"seed": self._spec.seed, "device": learner["device"]}
        settings |= copy.deepcopy(recipes.settings(algorithm, learner["family"])) | learner["kwargs"]
        try:
            model: BaseAlgorithm = algorithm(learner["policy"], env, **settings)
        except (TypeError, ValueError, AssertionError, RuntimeError) as error:
            raise InputError(f"{learner['algo']} can't be built with these settings: {error}") from error
        return model

    def start_training(self) -> None:
        """Build the model and train. The first answer comes after one iteration, which doesn't count."""
        learner = self._spec.learner
        assert learner is not None
        torch.set_num_threads(learner["torch_threads"])
        self._model = model = self._build_model(learner)
        on_gpu = model.device.type == "cuda"
        self._clock = clock = PhaseClock(torch.cuda.synchronize if on_gpu else lambda: None)
        for method in ("step_async", "env_method", "get_attr"):
            clock.time(self._vector.raw, method, "env")
        clock.time(self._vector.raw, "step_wait", "env", self._tick)
        for method in ("forward", "predict", "predict_values"):
            if hasattr(model.policy, method):
                clock.time(model.policy, method, "inference")
        clock.time(model, "train", "update", self._end_iteration)
        register_optimizer_step_post_hook(lambda *_: self._tick())
        self._iterations = self._ticks = self._ticks_before = self._period = self._done = 0
        self._goal, self._start_s = (1, 0), perf_counter()
        model.learn(_FOR_EVER)
        raise RuntimeError("learn() returned before its time.")

    def forget_training(self) -> None:
        """What came before was warm-up."""
        self._steps_before = self._model.num_timesteps
        self._clock.clear()

    def _pause_if_due(self) -> None:
        """The runner asks for a number of ticks. A multiple of an iteration's ticks always ends with an iteration."""
        while (self._iterations, self._ticks) >= self._goal:
            self._clock.switch(self._clock.phase)
            elapsed_s = self._clock.since_s - self._start_s
            if not self._period:
                self._period = self._ticks_before
                self.forget_training()
            self._done += self._pause({"ticks": self._period, "elapsed_s": elapsed_s}, "train")["ticks"]
            self._goal = (1 + self._done // self._period, self._done % self._period)
            self._start_s = self._clock.since_s = perf_counter()

    def _tick(self) -> None:
        self._ticks += 1
        self._pause_if_due()

    def _end_iteration(self) -> None:
        self._iterations, self._ticks, self._ticks_before = self._iterations + 1, 0, self._ticks
        self._pause_if_due()

    def count_training(self) -> dict[str, Any]:
        steps = self._model.num_timesteps - self._steps_before
        return {"steps": steps, "calls": steps // self._spec.num_envs, "phases_s": self._clock.spent_s}
