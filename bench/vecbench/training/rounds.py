"""Watches `trainer.py` on each case. The cases of one env and size take turns."""

import pickle
import random
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace

from vecbench import sealing
from vecbench.errors import Exit, InputError
from vecbench.host import scratch
from vecbench.measure.harness import Harness
from vecbench.measure.launchers import LIBRARY_TIMEOUT_S
from vecbench.measure.remote import RemoteError
from vecbench.model import Case, Status, grouped
from vecbench.plan import estimates
from vecbench.training import figures, launching, trainer
from vecbench.training.records import Coverage, Training, TrainingRun
from vecbench.training.turn_taking import Turnstile
from vecbench.training.watch.messages import Orders

_MEMORY_SHARE = 0.5


@contextmanager
def _trainer(harness: Harness, run: TrainingRun, case: Case, number: int) -> Iterator[launching.RunningScript]:
    runtime, spec = harness.runtime_of(case), harness.trial_spec(case, run.plan.workloads[case.env].seed_of(number))
    if run.learner.torch_threads is None:
        runtime = replace(runtime, threads=None)
    task = trainer.Task(spec, run.learner, run.facts[case.env], runtime.import_path)
    with scratch.folder() as folder:
        (path := folder / "task").write_bytes(sealing.seal(pickle.dumps(task)))
        command, variables = [sys.executable, "-P", "-m", trainer.__name__, str(path)], runtime.environ()
        with (
            closing(Turnstile()) as turnstile,
            launching.running(command, Orders(), folder, harness.progress, None, None, turnstile, variables) as script,
        ):
            yield script


def _take_turn(harness: Harness, run: TrainingRun, case: Case, script: launching.RunningScript, number: int) -> bool:
    """Whether the case is done with this round."""
    workload = run.plan.workloads[case.env]
    try:
        script.take_turn(timeout_s := workload.timeout_s + (0 if script.envs else LIBRARY_TIMEOUT_S))
        watch = script.so_far()
    except TimeoutError:
        harness.rule_out([case], Status.TIMEOUT, f"in training: no answer within {timeout_s:g} s", script.output())
    except RemoteError as error:
        harness.fail([case], error)
    except launching.ScriptError as error:
        if script.exit_code == Exit.BAD_INPUT:
            raise InputError(error.last_line) from None
        harness.rule_out([case], Status.FAILED, f"in training: {error.last_line or error.reason}", error.output)
    else:
        if not (watch and watch.coverage is Coverage.CYCLES and watch.wall_s >= workload.seconds):
            return False
        steps, parts_s = watch.calls * watch.steps_per_call, figures.parts_s(watch)
        run.trainings.setdefault(case.case_id, []).append(Training(number, steps, watch.calls, watch.wall_s, parts_s))
    return True


def _train_together(harness: Harness, run: TrainingRun, cases: list[Case], number: int) -> None:
    workload, generator = run.plan.workloads[cases[0].env], random.Random(number)
    with ExitStack() as running:
        scripts = [(case, running.enter_context(_trainer(harness, run, case, number))) for case in cases]
        ends_s = None
        while scripts and time.monotonic() < (ends_s or float("inf")):
            generator.shuffle(scripts)
            scripts = [pair for pair in scripts if not _take_turn(harness, run, *pair, number)]
            ends_s = ends_s or time.monotonic() + len(cases) * (2 * workload.timeout_s + 20 * workload.seconds)
        reason = "in training: too few whole cycles of collecting and learning. If it is only slow, raise --timeout."
        harness.rule_out([case for case, _ in scripts], Status.TIMEOUT, reason)


def train(harness: Harness, run: TrainingRun, cases: list[Case], number: int) -> None:
    """One round. Each case gets its env's `seconds` of whole cycles, after a first one that doesn't count."""
    for peers in grouped(run.live(cases), lambda case: case.peers).values():
        harness.progress.begin(f"Training, round {number + 1}: {peers[0].env}")
        fits = sum(estimates.memory_mb(run, case) for case in peers) < _MEMORY_SHARE * run.machine.budget.memory_mb
        for together in [peers] if fits and run.plan.interleave else [[case] for case in peers]:
            _train_together(harness, run, together, number)
