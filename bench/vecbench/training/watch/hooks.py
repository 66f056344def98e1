"""Sets the watch up in a process of the script."""

import atexit
import os
import pickle
import sys
from pathlib import Path
from typing import Any

from vecbench import sealing
from vecbench.training.protection.after_import import after_import
from vecbench.training.watch import edited, gpu, messages, transcript
from vecbench.training.watch.builds import Builds
from vecbench.training.watch.journal import Journal
from vecbench.training.watch.libraries import Libraries

_installed: list[Journal] = []


def note_update() -> None:
    """For a script of ours, whose learner may use none of torch's optimizers."""
    for journal in _installed:
        journal.note_update()


def install(folder: Path, has_backends: bool) -> None:
    orders = pickle.loads(sealing.unseal((folder / messages.ORDERS_FILE).read_bytes()))
    _installed.append(journal := Journal(folder, orders))
    Libraries(journal, Builds(journal, orders, has_backends)).watch()
    graphs = gpu.Graphs(journal.note_update)

    def watch_torch(module: Any) -> None:
        if hasattr(module, "register_optimizer_step_post_hook"):  # From torch 2 on.
            module.register_optimizer_step_post_hook(graphs.note_step)

    after_import("torch.optim.optimizer", watch_torch)
    after_import("torch.cuda.graphs", graphs.watch)
    # Workers that all had one seed might all choose one port.
    if orders.transcribes and not any(word.startswith("from multiprocessing.") for word in sys.orig_argv):
        transcript.seed_libraries()
    atexit.register(journal.flush)
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=journal.forget)
    if orders.edited:
        edited.install(orders.edited)
