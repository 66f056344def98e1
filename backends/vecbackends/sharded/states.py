"""What a pool can be in the middle of, and the error for a call that needs it to be in something else."""

from enum import Enum

from gymnasium import error


class State(Enum):
    """The values of the pending calls are the names that Gymnasium's errors give them."""

    NEEDS_RESET = "new"
    READY = "ready"
    STEPPING = "step"
    RESETTING = "reset"
    CALLING = "call"
    SENT = "send"
    """Some envs have results that `recv` has not given yet."""
    OVERDUE = "overdue"
    """A wait has timed out, and replies are still to come that nobody wants."""
    BROKEN = "broken"
    CLOSED = "closed"


PENDING = (State.STEPPING, State.RESETTING, State.CALLING)
IDLE = (State.READY, State.NEEDS_RESET, State.SENT)


def refusal(state: State, wanted: State) -> Exception:
    """Each is the error that `AsyncVectorEnv` raises."""
    if state is State.CLOSED:
        return error.ClosedEnvironmentError("This vector env is closed.")
    if state is State.BROKEN:
        return RuntimeError(
            "This vector env lost a worker or was interrupted in mid-call. Close it, and build a new one."
        )
    if wanted in PENDING:
        return error.NoAsyncCallError(f"Call {wanted.value}_async() before {wanted.value}_wait().", wanted.value)
    if state in PENDING:
        advice = f"A {state.value} is in progress: call {state.value}_wait() first."
        return error.AlreadyPendingCallError(advice, state.value)
    if state is State.SENT:
        return error.AlreadyPendingCallError(
            "Some envs have results to give: call recv() or reset() first.", state.value
        )
    return error.ResetNeeded("Call reset() first.")
