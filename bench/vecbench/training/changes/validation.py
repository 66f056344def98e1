"""torch's distributions check their arguments and each sample, which costs much beside a small network."""

from collections.abc import Iterator

from vecbench.training.changes.change import LEARNER, LEAST_SHARE, Change, Seen
from vecbench.training.changes.edits import Edits
from vecbench.training.records import Described

_CALL = "distributions.Distribution.set_default_validate_args(False)"
_CAVEAT = "Without validation, a NaN in the policy's output may go unnoticed for longer."


def propose(seen: Seen) -> Iterator[Change]:
    def edit(edits: Edits) -> None:
        edits.source(site := seen.learner_site).call_torch_first(_CALL, site)

    if seen.torch.validates and seen.share(LEARNER) > LEAST_SHARE:
        described = Described("No validation in torch.distributions", LEARNER, f"Call torch.{_CALL}.", _CAVEAT)
        yield Change("no-validation", described, edit)
