"""Switches experiment trackers off, or keeps them local, by their own documented settings."""

import inspect
from functools import partial, reduce, wraps
from pathlib import Path
from typing import Any

from vecbench.training.protection.after_import import after_import


def _mlflow_store(folder: Path) -> str:
    return (folder / "mlruns").as_uri()


def variables(folder: Path) -> dict[str, str]:
    """`folder` takes what is kept."""
    return {
        "WANDB_MODE": "disabled",
        "WANDB_ERROR_REPORTING": "false",
        "MLFLOW_TRACKING_URI": _mlflow_store(folder),
        "MLFLOW_REGISTRY_URI": _mlflow_store(folder),
        "MLFLOW_ALLOW_FILE_STORE": "true",
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "COMET_START_ONLINE": "false",
        "COMET_AUTO_LOG_DISABLE": "true",
        "COMET_ERROR_TRACKING_ENABLE": "false",
        "NEPTUNE_MODE": "offline",
        "CLEARML_OFFLINE_MODE": "1",
    }


def _force(path: str, forced: dict[str, object], module: Any) -> None:
    *owners, name = path.split(".")
    owner = reduce(lambda found, part: getattr(found, part, None), owners, module)
    if owner is None or (function := getattr(owner, name, None)) is None:  # Another version lacks it.
        return
    signature = inspect.signature(function)

    @wraps(function)
    def with_forced(*arguments: Any, **keywords: Any) -> Any:
        bound = signature.bind_partial(*arguments, **keywords)
        bound.arguments |= {key: value for key, value in forced.items() if key in signature.parameters}
        return function(*bound.args, **bound.kwargs)

    setattr(owner, name, with_forced)


def overrule_arguments(folder: Path) -> None:
    """An argument, as in `wandb.init(mode="online")`, would win over a variable."""
    store = _mlflow_store(folder)
    calls: list[tuple[str, str, dict[str, object]]] = [
        ("wandb.sdk.wandb_init", "init", {"mode": "disabled"}),
        ("mlflow.tracking._tracking_service.utils", "set_tracking_uri", {"uri": store}),
        ("mlflow.tracking._model_registry.utils", "set_registry_uri", {"uri": store}),
        ("mlflow.tracking.client", "MlflowClient.__init__", {"tracking_uri": store, "registry_uri": store}),
        ("comet_ml", "start", {"online": False}),
        ("neptune", "Run.__init__", {"mode": "offline"}),
        ("neptune_scale", "Run.__init__", {"mode": "offline"}),
        ("clearml", "Task.set_offline", {"offline_mode": True}),
    ]
    for module, path, forced in calls:
        after_import(module, partial(_force, path, forced))
