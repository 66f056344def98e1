"""What `AsyncVectorEnv`'s arguments mean for a sharded env."""

from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
from gymnasium import Space
from gymnasium.spaces.utils import is_space_dtype_shape_equiv
from gymnasium.vector.utils import batch_differing_spaces, batch_space

from vecbackends.process.children import current_start_method
from vecbackends.sharded import observations
from vecbackends.sharded.options import Keywords, Options

ObservationMode = str | tuple[Space[Any], Space[Any]]


def _start_method(start_method: str | None, context: str | None) -> str:
    if start_method and context and start_method != context:
        raise ValueError("context is another name for start_method. Give one of them.")
    return start_method or context or current_start_method()


def pool_options(
    shared_memory: bool,
    context: str | None,
    max_concurrency: int | None,
    start_method: str | None,
    batch_size: int | None,
    keywords: Keywords,
) -> Options:
    store = observations.cast if shared_memory else observations.cast_within_kind
    options = Options.given(_start_method(start_method, context), store, keywords)
    if max_concurrency is not None and not (isinstance(max_concurrency, Integral) and int(max_concurrency) >= 1):
        raise ValueError(f"max_concurrency must be a whole number of at least 1, not {max_concurrency!r}.")
    transport = options.transport if shared_memory else "pipe"
    return replace(options, transport=transport, most_workers=max_concurrency, batch_size=batch_size)


def check_observation_mode(mode: ObservationMode) -> None:
    if isinstance(mode, tuple) and len(mode) == 2:
        if not all(isinstance(space, Space) for space in mode):
            raise TypeError(f"Both parts of observation_mode must be spaces, not {mode!r}.")
    elif mode not in ("same", "different"):
        raise ValueError(f"observation_mode must be 'same', 'different' or two spaces, not {mode!r}.")


def observation_spaces(
    mode: ObservationMode, observed: list[Space[Any]], acted: list[Space[Any]]
) -> tuple[Space[Any], Space[Any]]:
    """The batched space and that of one env, once every env is known to fit."""
    single = mode[1] if isinstance(mode, tuple) else observed[0]
    for index, (seen, action_space) in enumerate(zip(observed, acted, strict=True)):
        if not (seen == single if mode == "same" else is_space_dtype_shape_equiv(seen, single)):
            raise (ValueError if mode == "different" else RuntimeError)(
                f"Env {index} has the observation space {seen}, not {single}. "
                "If only their bounds differ, pass observation_mode='different'."
            )
        if action_space != acted[0]:
            raise RuntimeError(f"Env {index} has the action space {action_space}, not {acted[0]}.")
    if isinstance(mode, tuple):
        return mode
    return batch_space(single, len(observed)) if mode == "same" else batch_differing_spaces(observed), single


def reset_requests(num_envs: int, seed: Any, options: dict[str, Any] | None) -> list[dict[str, Any] | None]:
    """See `Shard.reset`."""
    seeds = [None] * num_envs if seed is None else seed
    if isinstance(seeds, Integral):
        seeds = range(int(seeds), int(seeds) + num_envs)
    if len(seeds) != num_envs:
        raise ValueError(f"Expected {num_envs} seeds, one for each env, not {len(seeds)}.")
    mask = np.ones(num_envs, bool)
    if options is not None and "reset_mask" in options:
        options = dict(options)
        mask = np.asarray(options.pop("reset_mask"))
        if mask.shape != (num_envs,) or mask.dtype != bool or not mask.any():
            kind = ValueError if mask.dtype == bool else TypeError
            raise kind(f"reset_mask must be {num_envs} booleans, of which at least one is true.")
    return [{"seed": own, "options": options} if due else None for own, due in zip(seeds, mask, strict=True)]
