"""Shows that a pool does the work of the envs that the factories really built, or refuses them.

Each env is compared with a stock one, new from the same constructor, and that in turn with the pool.
"""

from collections.abc import Callable, Sequence
from contextlib import closing
from copy import deepcopy
from typing import Any

import envpool
import numpy as np

from vecbackends.envpool import common_start, edits
from vecbackends.envpool.translation import Env, Translation, refuse
from vecbackends.wrapping import wrappers_of

_STEPS = 20
_LEAST_TOLERANCE = 1e-3
"""Another version of MuJoCo than EnvPool's own may round otherwise. Smaller edits are found by name."""
_PARTS = ("observation", "reward", "termination")
_MOST_NAMED = 6


def _stock(core: Any, **more: Any) -> Any:
    stock = type(core)(**{**core.spec.kwargs, **more, "render_mode": None})
    stock.spec = core.spec
    return stock


def _restart(core: Any) -> None:
    """Without a seed, which would make the Atari emulator forget its settings."""
    core.render_mode, core.np_random = None, np.random.default_rng(0)
    core.reset()


def _first_difference(stock: Any, step: Callable[[Any], Sequence[Any]], steps: int, tolerance: float) -> str | None:
    actions = deepcopy(stock.action_space)
    actions.seed(0)
    for number in range(1, steps + 1):
        action = actions.sample()
        ours, theirs = step(action), stock.step(action)
        for part, our, their in zip(_PARTS, ours, theirs, strict=False):
            if np.shape(our) != np.shape(their) or not np.allclose(our, their, tolerance, tolerance):
                return f"the {part} of step {number}"
        if theirs[2]:
            break
    return None


def _require_stock(env: Env, stock: Any, is_atari: bool) -> None:
    core: Any = env.unwrapped
    changed: list[str] = []
    for layer in (core, *wrappers_of(env)):
        changed += [*edits.replaced_methods(layer), *edits.in_class(type(layer))]
    if not changed:
        _restart(core)
        _restart(stock)
        changed = list(edits.in_env(core, stock))
    if changed:
        named = ", ".join(changed[:_MOST_NAMED]) + (" and more" if len(changed) > _MOST_NAMED else "")
        raise refuse(f"it has only the stock {core.spec.id}, and this one differs in {named}")
    # This finds edits to a simulator that can't be looked into. Two emulators would not stick on the same frames.
    if not is_atari and (found := _first_difference(stock, core.step, _STEPS, _LEAST_TOLERANCE)):
        raise refuse(f"it has only the stock {core.spec.id}, and from the same start this one differs in {found}")


def _require_agreement(core: Any, translation: Translation, agreed: common_start.Agreement) -> None:
    options = translation.options | agreed.options | {"max_episode_steps": agreed.steps + 1}
    with (
        closing(envpool.make_gymnasium(translation.task_id, num_envs=1, seed=0, **options)) as pool,
        closing(_stock(core, **agreed.options)) as stock,
    ):

        def step(action: Any) -> list[Any]:
            return [column[0] for column in pool.step(np.array([action]))[:3]]

        if pool.observation_space.shape != stock.observation_space.shape:
            raise refuse(f"its {translation.task_id} observes {pool.observation_space}, unlike the Python env")
        stock.reset(seed=0)
        common_start.adopt_start(stock, pool.reset()[0][0])
        if found := _first_difference(stock, step, agreed.steps, max(agreed.tolerance, _LEAST_TOLERANCE)):
            raise refuse(f"from the same start, its {translation.task_id} differs from the Python env in {found}")


def require(envs: Sequence[Env], translation: Translation) -> None:
    """It resets and steps the unwrapped envs, so no wrapper records anything."""
    core: Any = envs[0].unwrapped
    for env in envs:
        with closing(_stock(env.unwrapped)) as stock:
            _require_stock(env, stock, translation.is_atari)
    if agreed := common_start.agreement(core.spec, core.spec.kwargs):
        _require_agreement(core, translation, agreed)
