"""A shard's infos, packed for the way to the caller.

Most envs give the same few numbers on every step. Pickling numpy's scalars one by one, and batching them
one by one, costs a large part of a MuJoCo step, so such infos travel as columns of Python numbers.
"""

from typing import Any

import numpy as np

Info = dict[Any, Any]
Columns = tuple[tuple[str, ...], tuple[int, ...], list[list[Any]]]
"""The keys, the type of each as an index into `_TYPES`, and each key's values."""
Packed = None | Columns | list[Info]
"""None if all the infos are empty."""

_INTEGERS = (np.int64, np.int32, np.int16, np.int8, np.uint64, np.uint32, np.uint16, np.uint8)
_TYPES: tuple[Any, ...] = (float, int, bool, np.float64, np.float32, np.float16, *_INTEGERS)
_PYTHON_TYPES = 3
_CODES = {kind: code for code, kind in enumerate(_TYPES)}


def pack(infos: list[Info]) -> Packed:
    if not any(infos):
        return None
    keys = tuple(infos[0])
    for info in infos:
        if type(info) is not dict or tuple(info) != keys:
            return infos
    codes, columns = [], []
    for key, values in zip(keys, zip(*map(dict.values, infos), strict=True), strict=True):
        kind = type(values[0])
        if kind not in _CODES or len(set(map(type, values))) > 1 or key == "final_obs":
            return infos
        codes.append(_CODES[kind])
        plain: Any = kind if codes[-1] < _PYTHON_TYPES else int if kind in _INTEGERS else float
        columns.append(list(map(plain, values)))
    return keys, tuple(codes), columns


def unpack(packed: Packed, size: int) -> list[Info]:
    if packed is None:
        return [{} for _ in range(size)]
    if isinstance(packed, list):
        return packed
    keys, codes, columns = packed
    typed = [map(_TYPES[code], column) for code, column in zip(codes, columns, strict=True)]
    return [dict(zip(keys, values, strict=True)) for values in zip(*typed, strict=True)]


def batch_columns(shards: list[Packed], everyone: np.ndarray) -> Info | None:
    """Gymnasium's batched info, if every shard gave the same columns."""
    first = shards[0]
    if not isinstance(first, tuple):
        return None
    columns = first[2]
    for other in shards[1:]:
        if not isinstance(other, tuple) or other[:2] != first[:2]:
            return None
        columns = [ours + theirs for ours, theirs in zip(columns, other[2], strict=True)]
    batched = {}
    for key, code, column in zip(first[0], first[1], columns, strict=True):
        batched[key] = np.array(column, _TYPES[code])
        batched[f"_{key}"] = everyone.copy()
    return batched
