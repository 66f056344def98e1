"""The script that `explain --env` watches. It trains Stable-Baselines3 on one case's vector env, without end.

torch is imported late, since workers import this file too.
"""

import multiprocessing
import pickle
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from vecbench import sealing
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


def train(task: Task) -> None:
    sys.path[:0] = [folder for folder in task.import_path if folder not in sys.path]
    import torch

    from vecbench.training import recipes

    multiprocessing.set_forkserver_preload(["stable_baselines3"])  # Or each worker would import torch for itself.
    prepare_process(replace(task.spec, warm=False))
    (session := Session(task.spec)).load()
    session.build()
    if task.learner.torch_threads:
        torch.set_num_threads(task.learner.torch_threads)
    described = task.spec, task.learner, task.facts
    model = recipes.build_model(recipes.wrap(session.outermost, *described), *described)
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
