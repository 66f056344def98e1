"""A shard's infos, packed for the way to the caller.

Most envs give the same few numbers on every step. Pickling numpy's scalars one by one, and batching them
one by one, costs a large part of a MuJoCo step. So such infos are written to the buffers, as one record an env.
"""

import pickle
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

Info = dict[Any, Any]
Packed = None | bytes | list[Info]
"""None if all the infos are empty. If they are in the records, it is their signature: their keys and types."""
RECORD_BYTES = 128

_FIELD_BYTES = 8
_PYTHON_TYPES = (float, int, bool)
_INTEGERS = (np.int64, np.int32, np.int16, np.int8, np.uint64, np.uint32, np.uint16, np.uint8)
_TYPES = {*_PYTHON_TYPES, np.float64, np.float32, *_INTEGERS}
_fields = lru_cache(64)(pickle.loads)


class Column(NamedTuple):
    key: str
    kind: type
    values: np.ndarray
    """A view of the records."""

    def scalars(self) -> Any:
        """Each env's value, of the type that it gave."""
        return self.values.tolist() if self.kind in _PYTHON_TYPES else self.values


def columns(signature: bytes | None, records: np.ndarray) -> list[Column]:
    return [
        Column(key, kind, np.ndarray(len(records), kind, records, place * _FIELD_BYTES, RECORD_BYTES))
        for place, (key, kind) in enumerate(_fields(signature) if signature else ())
    ]


def _read(found: list[Column], count: int) -> list[Info]:
    scalars = [(column.key, column.scalars()) for column in found]
    return [{key: values[row] for key, values in scalars} for row in range(count)]


def _fits_a_record(info: Info) -> bool:
    return (
        type(info) is dict
        and len(info) <= RECORD_BYTES // _FIELD_BYTES
        and all(type(key) is str and key != "final_obs" and type(value) in _TYPES for key, value in info.items())
    )


class Packer:
    """Writes infos that have the keys and types which this shard's envs gave before."""

    def __init__(self, records: np.ndarray) -> None:
        self._records = records
        self._learn({})

    def _learn(self, info: Info) -> None:
        self.signature = pickle.dumps([(key, type(value)) for key, value in info.items()]) if info else None
        self._slots: list[Any] = [(key, kind, own.data) for key, kind, own in columns(self.signature, self._records)]

    def put(self, row: int, info: Info) -> bool:
        """Whether it fitted."""
        if type(info) is not dict or len(info) != len(self._slots):
            return False
        try:
            for key, kind, values in self._slots:
                if type(value := info[key]) is not kind:
                    return False
                values[row] = value
        except (KeyError, ValueError):  # An int may be too large.
            return False
        return True

    def with_misfits(self, misfits: dict[int, Info], rows: range) -> list[Info]:
        """The infos of `rows`, of which `put` has taken all but `misfits`."""
        if len(misfits) < len(rows):
            fitted = _read(columns(self.signature, self._records[rows.start : rows.stop]), len(rows))
            return [misfits.get(row, own) for row, own in zip(rows, fitted, strict=True)]
        if _fits_a_record(misfits[rows.start]):
            self._learn(misfits[rows.start])
        return list(misfits.values())


def unpack(shards: Sequence[Packed], rows: Sequence[range], records: np.ndarray) -> list[Info]:
    """The info of each env, from those of each shard and its `rows` of the records."""
    infos: list[Info] = []
    for packed, own in zip(shards, rows, strict=True):
        infos += packed if isinstance(packed, list) else _read(columns(packed, records[own.start : own.stop]), len(own))
    return infos
