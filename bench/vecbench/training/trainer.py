"""The script that `explain --env` watches. It trains Stable-Baselines3 on one case's vector env, without end.

torch is imported late, since workers import this file too.
"""

import copy
import pickle
import sys
from pathlib import Path
from typing import Any, NamedTuple

from vecbench import sealing
from vecbench.envs import imports
from vecbench.errors import Exit, InputError
from vecbench.model import EnvFacts
from vecbench.training.records import Learner
from vecbench.training.watch import hooks
from vecbench.trial.session import Session, prepare_process
from vecbench.trial.spec import TrialSpec

_FOR_EVER = 10**15


class Task(NamedTuple):
    spec: TrialSpec
    learner: Learner
    facts: EnvFacts
    import_path: tuple[str, ...]


def _model(task: Task, env: Any) -> Any:
    from stable_baselines3.common.base_class import BaseAlgorithm
    from stable_baselines3.common.vec_env import VecMonitor, VecNormalize

    from vecbench.training import recipes

    spec, learner, facts, _ = task
    algorithm: Any = recipes.ALGORITHMS.get(learner.algo) or imports.load_callable(learner.algo)
    if BaseAlgorithm not in getattr(algorithm, "__mro__", ()) or not hasattr(algorithm, "train"):
        raise InputError(f"{learner.algo} is not a Stable-Baselines3 algorithm class with a train method.")
    env = env if facts.records_episodes else VecMonitor(env)
    usually = facts.family in recipes.NORMALIZED_FAMILIES and not spec.env.vector_wrappers
    if usually if learner.normalize is None else learner.normalize:
        env = VecNormalize(env)
    settings = {"seed": spec.seed, "device": learner.device}
    settings |= copy.deepcopy(recipes.settings(algorithm, facts.family)) | learner.kwargs
    try:
        return algorithm(learner.policy or facts.sb3_policy, env, **settings)
    except (TypeError, ValueError, AssertionError, RuntimeError) as error:
        raise InputError(f"{learner.algo} can't be built with these settings: {error}") from error


def train(task: Task) -> None:
    sys.path[:0] = [folder for folder in task.import_path if folder not in sys.path]
    import stable_baselines3  # noqa: F401  Before the fork server starts, whose workers then share it.
    import torch

    prepare_process(task.spec)
    (session := Session(task.spec)).load()
    session.build()
    torch.set_num_threads(task.learner.torch_threads)
    model = _model(task, session.outermost)
    update = model.train

    def noted_update(*arguments: Any, **keywords: Any) -> None:
        update(*arguments, **keywords)
        hooks.note_update()

    model.train = noted_update
    model.learn(_FOR_EVER)


if __name__ == "__main__":
    try:
        train(pickle.loads(sealing.unseal(Path(sys.argv.pop()).read_bytes())))
    except InputError as mistake:
        print(*str(mistake).split(), file=sys.stderr)
        sys.exit(Exit.BAD_INPUT)
