"""The findings of `explain`, in plain sentences."""

from vecbench.commands.explain.figures import Trained, is_vague
from vecbench.model import counted
from vecbench.report.wording import number, with_interval
from vecbench.stats import intervals
from vecbench.training import figures
from vecbench.training.records import Learner, Phase, TrainingRun

_MISPREDICTED, _SLOWED = 0.15, 1.1


def heading(learner: Learner, reference: Trained) -> str:
    algo = learner.algo if ":" in learner.algo else learner.algo.upper()
    threads = counted(learner.torch_threads, "torch thread") if learner.torch_threads else "torch's default threads"
    sizes = f"{counted(reference.case.num_envs, 'env')}, {threads}"
    return f"{algo} on {reference.case.env} ({sizes})"


def _gain(own: Trained, reference: Trained) -> str:
    gain, loss = own.gain(reference), reference.gain(own)
    if gain is None or loss is None:
        return f"{own.case} shares no round with the reference."
    if is_vague(gain):
        return f"{own.case} varied too much between rounds to compare. Raise --rounds."
    standing = (
        "faster" if intervals.is_slower(loss) else "slower" if intervals.is_slower(gain) else "not shown to differ"
    )
    return (
        f"{own.case} steps {own.stepping_rate / reference.stepping_rate:.2f}x as fast alone, and trains "
        f"{with_interval(gain, ratio=True)} as fast: {standing}."
    )


def cause(run: TrainingRun, own: Trained, reference: Trained) -> str:
    """Why training is not as fast as the backend's stepping rate predicts, or nothing if it is."""
    predicted, cpus = own.predicted_rate(reference), run.machine.budget.cpus
    threads = run.learner.torch_threads or run.machine.budget.whole_cpus
    env_factor, learner_factor = own.env_s * own.stepping_rate, own.learner_s / reference.learner_s
    crowded = own.case.workers > 1 and threads > 1 and own.case.workers + threads - 1 > cpus
    # Every backend steps more slowly between inferences, so only a loss beyond the reference's is a fight.
    env_suffers = env_factor > 1.5 * _SLOWED * max(1, reference.env_s * reference.stepping_rate)
    fighting = crowded and (learner_factor > _SLOWED or env_suffers)
    said = []
    if not is_vague(own.rate) and (abs(predicted / own.rate.value - 1) > _MISPREDICTED or fighting):
        in_env = f"stepping takes {env_factor:.2f}x as long in training as alone"
        in_learner = f"the learner takes {learner_factor:.2f}x as long as with {reference.case.entry}"
        env_matters_more = abs(own.env_s - 1 / own.stepping_rate) > abs(own.learner_s - reference.learner_s)
        why = "Either the machine's speed varied, or the policy's actions are cheaper than random ones."
        if env_matters_more and env_factor > 1:
            why = "Between calls the learner evicts the env from the CPU's caches, and workers fall asleep."
        elif not env_matters_more:
            why = "The learner's work is the same, so the backend disturbs it, or the machine's speed varied."
        said += [
            f"Its stepping rate predicts {number(predicted)} steps/s, against {number(own.rate.value)} measured: "
            f"{in_env if env_matters_more else in_learner}.",
            f"torch's threads and the workers fight for {cpus:g} CPUs: try --torch-threads 1." if fighting else why,
        ]
    return " ".join(said)


def conclusions(run: TrainingRun, peers: list[Trained]) -> list[str]:
    reference = peers[0]
    share, most = figures.share(reference.watch, Phase.ENV), figures.most_gain(reference.watch).value
    lines = [
        f"With {reference.case.entry}, stepping the envs is {share:.0%} of the training time, so no backend can "
        f"make it more than {most:.2f}x as fast. {cause(run, reference, reference)}".strip()
    ]
    lines += [f"{_gain(own, reference)} {cause(run, own, reference)}".strip() for own in peers[1:]]
    if len(reference.trainings) == 1 or is_vague(reference.rate) or figures.is_too_uncertain(reference.watch):
        return [*lines, "The learner's time between calls is too uncertain to advise a --policy-ms. Raise --rounds."]
    sizes = f"--num-envs {reference.case.num_envs} --policy-ms {figures.policy_ms(reference.watch):.3g}"
    return [*lines, f"To choose a backend for this training, give tune: {sizes}"]
