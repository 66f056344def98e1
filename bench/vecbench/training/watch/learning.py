"""What `tune` notes of a script's learner: how it uses torch, and checksums of its weights."""

import sys
import traceback
import zlib
from collections.abc import Callable, Iterable
from functools import wraps
from typing import Any
from weakref import WeakKeyDictionary

from vecbench.training.protection.after_import import after_import
from vecbench.training.watch import sites
from vecbench.training.watch.messages import Site, TorchUse

_EVERY, _LAST_UPDATE = 64, 200_000


def weights_are_due(update: int) -> bool:
    return update < _LAST_UPDATE and (update % _EVERY == 0 or update.bit_count() == 1)


def _weights(optimizer: Any) -> list[Any]:
    return [own for group in optimizer.param_groups for own in group["params"]]


def checksum(optimizers: Iterable[Any]) -> int:
    running, as_bytes = 0, sys.modules["torch"].uint8
    for weights in (own for optimizer in optimizers for own in _weights(optimizer)):
        running = zlib.crc32(weights.detach().cpu().contiguous().flatten().view(as_bytes).numpy(), running)
    return running


def _before(owner: Any, name: str, action: Callable[..., None]) -> Any:
    """Returns the function as it was."""
    plain = getattr(owner, name)

    @wraps(plain)
    def noted(*arguments: Any, **keywords: Any) -> Any:
        action(*arguments, **keywords)
        return plain(*arguments, **keywords)

    setattr(owner, name, noted)
    return plain


def _sb3_model() -> Any:
    for frame, _ in traceback.walk_stack(None):
        if frame.f_code.co_name == "learn" and hasattr(model := frame.f_locals.get("self"), "_get_torch_save_params"):
            return model
    return None


class Observer:
    """It fills a `TorchUse` as the script goes."""

    def __init__(self) -> None:
        self._use = TorchUse()
        self._new_optimizers: WeakKeyDictionary[Any, Site] = WeakKeyDictionary()
        after_import("torch", self._watch_torch)
        after_import("stable_baselines3.common.base_class", self._watch_sb3)

    def _watch_torch(self, torch: Any) -> None:
        def note_threads(*_: Any) -> None:
            self._use.threads_set_at = sites.callers()[0]

        def note_optimizer(optimizer: Any, *_: Any, **__: Any) -> None:
            site, constructors = sites.callers()[0], [f"{kind.__name__}.__init__" for kind in type(optimizer).__mro__]
            self._new_optimizers[optimizer] = site._replace(helper=None) if site.helper in constructors else site

        def note_distribution(*_: Any, validate_args: bool | None = None, **__: Any) -> None:
            self._use.validates = validate_args is None and distribution._validate_args
            distribution.__init__ = plain_constructor

        _before(torch, "set_num_threads", note_threads)
        _before(torch.optim.Optimizer, "__init__", note_optimizer)
        plain_constructor = _before(distribution := torch.distributions.Distribution, "__init__", note_distribution)

    def _watch_sb3(self, module: Any) -> None:
        def note_model(*_: Any, **__: Any) -> None:
            self._use.model_at = sites.callers()[0]

        _before(module.BaseAlgorithm, "__init__", note_model)

    def after_update(self, optimizer: Any) -> TorchUse | None:
        """If there is news, as after an optimizer's first step."""
        if (site := self._new_optimizers.pop(optimizer, None)) is None:
            return None
        use, torch, options = self._use, sys.modules["torch"], optimizer.param_groups[0]
        use.threads, use.update_stack = torch.get_num_threads(), use.update_stack or sites.callers()
        use.device, use.has_gpu = options["params"][0].device.type, torch.cuda.is_available()
        if use.device == "cuda":
            free, total = torch.cuda.mem_get_info(options["params"][0].device)
            use.gpu_memory_share = 1 - free / total
        if use.device == "cpu" and options.get("foreach", False) is None and not options.get("fused"):
            use.looping_optimizers.append(site)
        if model := _sb3_model():
            use.sb3_optimizers = [name for name in model._get_torch_save_params()[0] if name.endswith(".optimizer")]
        return use
