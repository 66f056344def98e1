"""torch's threads, while it collects or throughout. Idle ones spin on the CPUs that the envs' workers need."""

import ast
from collections.abc import Iterator
from functools import partial

from vecbench.model import counted
from vecbench.training.changes.change import LEARNER, LEAST_SHARE, ROLLOUT, Change, Seen, users
from vecbench.training.changes.edits import Edits, NoEditError
from vecbench.training.cycles import is_users
from vecbench.training.records import Described, Phase

GROUP = "threads"
_FEWEST_CALLS, _LEAST_POLICY_SHARE = 16, 0.02
"""In a cycle. Each switch of threads takes time."""


def _add_callback(seen: Seen, edits: Edits) -> None:
    source = edits.source(site := users(seen.torch.update_stack[:1]))
    learn = source.call_at(site)
    if not str(site.helper).endswith(".learn"):
        raise NoEditError("a library calls `learn`")
    if old := source.argument(learn, "callback", 1):
        source.replace(old, f"OneThreadCallback.added_to({source.text(old)})")
    else:
        source.set_keywords(learn, callback="OneThreadCallback()")
    source.add_import("vecbackends", "OneThreadCallback", site)


def _wrap_loop(seen: Seen, edits: Edits) -> None:
    """The outermost `for` that holds the step and no update."""
    shared = 0
    steps, updates = seen.step_stack[::-1], seen.torch.update_stack[::-1]
    while steps[shared : shared + 1] == updates[shared : shared + 1] != ():
        shared += 1
    for site in filter(lambda own: is_users(own.file), steps[shared:]):
        source, lines = edits.source(site), [own.span[0] for own in updates if own.file == site.file]
        for loop in ast.walk(source.tree):
            if isinstance(loop, ast.For):
                body = range(loop.body[0].lineno, (loop.end_lineno or 0) + 1)
                if site.span[0] in body and not any(line in body for line in lines):
                    source.replace(loop.iter, f"on_one_torch_thread({source.operand(loop.iter)})")
                    return source.add_import("vecbackends", "on_one_torch_thread", site)
    raise NoEditError("no `for` loop of yours does the collecting alone")


def _set_threads(seen: Seen, count: int, edits: Edits) -> None:
    if (site := seen.torch.threads_set_at) and is_users(site.file) and site.helper is None:
        source = edits.source(site)
        call = source.call_at(site)
        source.replace(call, f"{source.text(call.func)}({count})")
    else:
        edits.source(site := seen.learner_site).call_torch_first(f"set_num_threads({count})", site)


def propose(seen: Seen) -> Iterator[Change]:
    watch, now = seen.watch, seen.torch.threads
    has_long_rollouts = watch.cycles and watch.calls / watch.cycles >= _FEWEST_CALLS
    if (
        now > 1
        and has_long_rollouts
        and seen.build.num_envs > 1
        and seen.share([Phase.COLLECTING]) > _LEAST_POLICY_SHARE
    ):
        how = "Put the collecting under vecbackends.one_torch_thread()."
        edit = partial(_add_callback if seen.torch.sb3_optimizers else _wrap_loop, seen)
        yield Change(
            "one-thread-collecting",
            Described("One torch thread while collecting", ROLLOUT, how),
            edit,
            GROUP,
            frees_cpus=True,
        )
    if seen.torch.update_stack and seen.share(LEARNER) > LEAST_SHARE:
        counts = [1] if seen.torch.device != "cpu" else [1, min(4, seen.cpus), seen.cpus]
        for count in (own for own in dict.fromkeys(counts) if own != now):
            title, how = f"{counted(count, 'torch thread')} throughout", f"Call torch.set_num_threads({count})."
            described = Described(title, [Phase.ENV, *LEARNER], how)
            yield Change(
                f"threads-{count}", described, partial(_set_threads, seen, count), GROUP, frees_cpus=count == 1
            )
