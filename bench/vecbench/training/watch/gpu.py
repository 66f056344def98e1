"""What watching must know of CUDA. Its work is queued, and a graph repeats work without calling Python."""

import sys
from collections.abc import Callable
from functools import wraps
from typing import Any
from weakref import WeakKeyDictionary


def _cuda() -> Any:
    cuda = sys.modules.get("torch.cuda")
    return cuda if cuda and cuda.is_initialized() else None


def wait() -> None:
    """Or a queue would be worked off the clock. Waiting for an unused GPU would take memory there."""
    if (cuda := _cuda()) and not cuda.is_current_stream_capturing():
        for device in range(cuda.device_count()):
            if cuda.memory_reserved(device):
                cuda.synchronize(device)


class Graphs:
    """Tells `note_update` of each step of an optimizer when it happens, which in a graph is at each replay.

    While a graph is captured, nothing is computed, and reading the weights would end the capture with an error.
    """

    def __init__(self, note_update: Callable[[object], None]) -> None:
        self._note_update = note_update
        self._optimizers: WeakKeyDictionary[object, list[object]] = WeakKeyDictionary()
        self._being_captured: list[object] = []

    def note_step(self, optimizer: object, *_: object) -> None:
        if (cuda := _cuda()) and cuda.is_current_stream_capturing():
            self._being_captured.append(optimizer)
        else:
            self._note_update(optimizer)

    def watch(self, module: Any) -> None:
        """`module` is `torch.cuda.graphs`."""
        kind = module.CUDAGraph
        plain_end, plain_replay = kind.capture_end, kind.replay

        @wraps(plain_end)
        def capture_end(graph: Any) -> None:
            self._optimizers[graph], self._being_captured = self._being_captured, []
            plain_end(graph)

        @wraps(plain_replay)
        def replay(graph: Any) -> None:
            plain_replay(graph)
            for optimizer in self._optimizers.get(graph, ()):
                self._note_update(optimizer)

        kind.capture_end, kind.replay = capture_end, replay
