"""What an env's resets and stalls mean for the slices of a trial."""

from vecbackends.protocol import Backend
from vecbench.measure import slicing
from vecbench.model import Case, EnvFacts, EpisodeEnds, Run

_LEAST_RESET_SHARE = 0.005
_ENOUGH_EPISODES = 5


def resets_matter(facts: EnvFacts) -> bool:
    if not facts.episode_steps:
        return False
    return facts.reset_s > _LEAST_RESET_SHARE * facts.episode_steps * facts.step_s


def parallel_slice_s(facts: EnvFacts, case: Case, call_s: float) -> float:
    stall_s = facts.reset_s if facts.has_slow_resets and not facts.episodes_end_together else 0
    return slicing.slice_length_s(slicing.PARALLEL_SLICE_S, stall_s, call_s if case.batch_size else 0)


def stalls_at_episode_ends(facts: EnvFacts) -> bool:
    """Whether whole periods of its stalls are whole episodes too. An env, or a busy machine, can stall more often."""
    return facts.episodes_end_together and facts.stall_period == facts.episode_steps


def stall_period(run: Run, case: Case) -> int | None:
    """In calls."""
    if case.batch_size:
        return None  # Its envs drift apart.
    facts = run.facts[case.env]
    if facts.stall_period and run.record(case).resets_next_step and stalls_at_episode_ends(facts):
        return facts.stall_period + 1
    return facts.stall_period


def episode_ends(run: Run, case: Case, backend: Backend, reset_s: float | None, calls: int) -> EpisodeEnds | None:
    """What ends of episodes cost, if that matters and `calls` are too few to meet them at their true rate.

    `reset_s` is what resetting all the trial's envs took.
    """
    facts = run.facts[case.env]
    if not (resets_matter(facts) and reset_s and facts.episode_steps):
        return None
    if calls * (case.batch_size or case.num_envs) >= _ENOUGH_EPISODES * facts.episode_steps * case.num_envs:
        return None
    if backend.resets_ahead:  # All its workers reset at once, or threads hide the wait.
        at_once = min(case.workers, run.machine.budget.cpus)
        return None if facts.reset_waits else EpisodeEnds(facts.reset_s / at_once, facts.episode_steps)
    if facts.episodes_end_together:
        return EpisodeEnds(reset_s / case.num_envs, facts.episode_steps)
    # An env that ends alone holds up the whole call, except where workers never wait for each other.
    never_waits = case.ceiling or case.batch_size
    alone_s = reset_s / case.num_envs if never_waits else min(reset_s, facts.reset_s)
    return EpisodeEnds(alone_s, facts.episode_steps)
