"""On a CPU, torch's optimizers loop over the weights in Python unless they are told `foreach=True`."""

import ast
from collections.abc import Iterator

from vecbench.training.changes.change import LEAST_SHARE, Change, Seen, users
from vecbench.training.changes.edits import Edits, NoEditError
from vecbench.training.records import Described, Phase


def _in_stable_baselines3(edits: Edits, seen: Seen) -> None:
    """Its `optimizer_kwargs` would replace its own defaults, and a loaded model takes none."""
    built_at = users([seen.torch.model_at])
    algorithm = str(seen.torch.update_stack[0].helper).partition(".")[0]
    if algorithm not in ast.unparse(edits.source(built_at).call_at(built_at).func):
        raise NoEditError("the script may use another algorithm, which has other optimizers")
    source = edits.source(site := users(seen.torch.update_stack[:1]))
    match (learn := source.call_at(site)).func:
        case ast.Attribute(ast.Name() | ast.Attribute() as model, "learn"):
            paths = [f"{source.text(model)}.{path}" for path in seen.torch.sb3_optimizers]
            source.insert([f'{path}.param_groups[0]["foreach"] = True' for path in paths], source.statement_of(learn))
        case _:
            raise NoEditError("the model has no name")


def propose(seen: Seen) -> Iterator[Change]:
    def edit(edits: Edits) -> None:
        if seen.torch.sb3_optimizers:
            return _in_stable_baselines3(edits, seen)
        for site in dict.fromkeys(seen.torch.looping_optimizers):
            if site.helper is not None:
                raise NoEditError("a library builds the optimizer")
            source = edits.source(users([site]))
            source.set_keywords(source.call_at(site), foreach="True")
        return None

    if seen.torch.looping_optimizers and seen.share([Phase.LEARNING]) > LEAST_SHARE:
        how = "Give the optimizer foreach=True."
        yield Change("foreach", Described("The optimizer's foreach", [Phase.LEARNING], how), edit)
