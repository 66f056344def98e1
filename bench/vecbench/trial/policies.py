"""What a trial does between two calls in place of a learner: a script's own policy calls, or a busy loop."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from vecbench.envs.burn import burn

Call = tuple[Any, tuple[Any, ...], dict[str, Any]]
"""A module, with its arguments and keywords."""
STOOD_IN = "a busy loop stood in for the script's policy, which fails outside the script"


class PolicyCalls(NamedTuple):
    """The torch modules that a script called between two steps."""

    calls: list[Call]
    threads: int | None
    """None if the script left them alone. Even setting the default number changes how many MKL takes."""
    share: float
    """Of the script's time between two steps."""

    def run(self) -> None:
        import torch

        with torch.no_grad():
            for module, arguments, keywords in self.calls:
                module(*arguments, **keywords)


def between_calls(policy_s: float, recorded: PolicyCalls | None) -> Callable[[], None] | None:
    """Real calls leave torch's threads spinning and the caches cold, which a busy loop doesn't."""
    if recorded is None:
        return partial(burn, policy_s) if policy_s else None
    if recorded.threads:
        import torch

        torch.set_num_threads(recorded.threads)

    def policy() -> None:
        recorded.run()
        burn(policy_s * (1 - recorded.share))

    return policy
