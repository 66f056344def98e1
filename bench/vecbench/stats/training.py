"""What a backend gains inside PPO, from its turns at collecting and its reference's turns at the update."""

import statistics

from vecbench.model import Case, Run, Trial
from vecbench.stats import comparison, intervals
from vecbench.stats.figures import Gain, InPpo
from vecbench.stats.intervals import Sample


def _collecting_share(reference: Trial) -> float:
    return 1 / (1 + (reference.update_s or 0) * reference.steps_per_s)


def _in_training(collecting: Sample, share: float) -> Sample:
    def whole(speedup: float) -> float:
        return 1 / (1 - share + share / speedup)

    return Sample(whole(collecting.value), list(map(whole, collecting.blocks)))


def _gain(ours: list[Trial], theirs: list[Trial]) -> Gain | None:
    """Each round has its own share of collecting, so the interval allows for the noise in that too."""
    pairs = [(our, their) for our in ours for their in theirs if (our.round, our.group) == (their.round, their.group)]
    if not (pairs and (collecting := comparison.paired(ours, theirs))):
        return None
    if ours is theirs:
        return Gain(collecting, collecting)
    shares = [_collecting_share(their) for _, their in pairs]
    samples = [
        _in_training(comparison.ratio_samples([our], [their])[0], share)
        for (our, their), share in zip(pairs, shares, strict=True)
    ]
    error = comparison.ratio_error(samples, statistics.fmean(shares))
    return Gain(collecting, intervals.around(statistics.geometric_mean(own.value for own in samples), error))


def in_ppo(run: Run, case: Case, peers: list[Case]) -> InPpo | None:
    """Its reference is the one among `peers` that took turns at the update."""
    record = run.record(case)
    for reference in peers:
        theirs = [trial for trial in run.record(reference).collecting if trial.update_s]
        usual = _gain(theirs if case == reference else record.collecting, theirs)
        if usual and (one_thread := _gain(record.collecting_on_one_thread, theirs)):
            return InPpo(
                reference,
                usual,
                one_thread,
                one_thread_gain=comparison.paired(record.collecting_on_one_thread, record.collecting),
                update_share=1 - statistics.fmean(map(_collecting_share, theirs)),
                reference_rate=statistics.fmean(own.steps_per_s * _collecting_share(own) for own in theirs),
            )
    return None
