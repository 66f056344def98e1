"""`vecbench list`: the envs, backends and suites that there are."""

from vecbackends import registry
from vecbench.envs.families import FAMILIES
from vecbench.model import ENV_FORMS, SYNTHETIC
from vecbench.plan.builtin import SUITES
from vecbench.report.document import Document, Table


def _backend_row(name: str) -> list[str]:
    try:
        backend = registry.get(name)
    except Exception as error:
        return [name, "A plug-in", f"can't be loaded: {error!r}"]
    return [name, backend.summary, backend.missing() or "ready"]


def describe_catalogue() -> Document:
    envs = [[family.name, family.examples, family.missing() or "ready"] for family in FAMILIES]
    envs.append(
        [SYNTHETIC, "kwargs: step_ms, jitter, reset_ms, episode_steps, episode_jitter, obs_bytes, sleep", "ready"]
    )
    envs.append(["your own", ENV_FORMS, "ready"])
    backends = [_backend_row(name) for name in registry.locations()]
    suites = [[name, make.__doc__ or ""] for name, make in SUITES.items()]
    return Document(
        [
            Table(["envs", "for --env", "state"], envs, 3),
            Table(["backend", "what it is", "state"], backends, 3),
            Table(["suite", "what it measures"], suites),
        ]
    )
