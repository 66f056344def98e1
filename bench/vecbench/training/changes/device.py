"""The CPU against the GPU. A small network can wait longer for a GPU than it would compute without one."""

import ast
from collections.abc import Iterator

from vecbench.training.changes.change import LEARNER, LEAST_SHARE, Change, Seen, users
from vecbench.training.changes.edits import Edits, NoEditError, Source
from vecbench.training.cycles import is_users
from vecbench.training.records import Described, Outcome, Phase


def _assign(source: Source, wanted: str) -> bool:
    """To each variable that is named for the device, and is given one by its name."""
    found = False
    for node in ast.walk(source.tree):
        match node:
            case ast.Assign([target], value) | ast.AnnAssign(target, _, ast.expr() as value):
                texts = [own.value for own in ast.walk(value) if isinstance(own, ast.Constant)]
                names_one = any(str(text).startswith(("cuda", "cpu")) for text in texts)
                if ast.unparse(target).lower().endswith("device") and names_one:
                    is_object = isinstance(value, ast.Call) and ast.unparse(value.func).endswith("device")
                    maker = source.text(getattr(value, "func", value))
                    source.replace(value, f'{maker}("{wanted}")' if is_object else f'"{wanted}"')
                    found = True
    return found


def propose(seen: Seen) -> Iterator[Change]:
    wanted = "cpu" if seen.torch.device != "cpu" else "cuda"

    def edit(edits: Edits) -> None:
        if seen.torch.model_at:
            source = edits.source(site := users([seen.torch.model_at]))
            return source.set_keywords(source.call_at(site), device=f'"{wanted}"')
        files = {site.file: site for site in (*seen.torch.update_stack, *seen.build.stack) if is_users(site.file)}
        if not sum(_assign(edits.source(site), wanted) for site in files.values()):
            raise NoEditError("no variable named `device` chooses it")
        return None

    if (seen.torch.has_gpu or wanted == "cpu") and seen.torch.update_stack and seen.share(LEARNER) > LEAST_SHARE:
        title = f"The learner on the {'CPU' if wanted == 'cpu' else 'GPU'}"
        described = Described(title, [Phase.ENV, *LEARNER], f'Use the device "{wanted}".')
        yield Change(f"on-{wanted}", described, edit, "device", Outcome.SAME_TASK)
