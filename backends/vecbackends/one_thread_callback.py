"""Gives torch one thread while Stable-Baselines3 collects steps."""

from contextlib import ExitStack

from stable_baselines3.common.callbacks import BaseCallback, ConvertCallback
from stable_baselines3.common.type_aliases import MaybeCallback

from vecbackends.torch_threads import one_torch_thread


class OneThreadCallback(BaseCallback):
    """`one_torch_thread` for each rollout: `model.learn(steps, callback=OneThreadCallback())`."""

    def __init__(self) -> None:
        super().__init__()
        self._rollout = ExitStack()

    @classmethod
    def added_to(cls, callback: MaybeCallback) -> list[BaseCallback]:
        """Beside whatever else `learn` may be given: a callback, a list of them, a function or None."""
        if callback is None or isinstance(callback, list):
            return [*(callback or ()), cls()]
        return [callback if isinstance(callback, BaseCallback) else ConvertCallback(callback), cls()]

    def _on_rollout_start(self) -> None:
        self._rollout.enter_context(one_torch_thread())

    def _on_step(self) -> bool:
        return True

    def _on_rollout_end(self) -> None:
        self._rollout.close()

    def _on_training_end(self) -> None:
        """A rollout that another callback has stopped gets no `_on_rollout_end`."""
        self._rollout.close()
