"""The one table of what makes EnvPool do a Gymnasium env's work. The benchmark and `from_env_fns` both read it."""

from typing import Any

from gymnasium.envs.registration import EnvSpec

_OPTIONS: dict[str, dict[str, Any]] = {
    "gymnasium.envs.classic_control": {},
    "gymnasium.envs.box2d": {},
    "gymnasium.envs.toy_text": {},
    # Gymnasium always computes contact forces. EnvPool does by default only for v5, and gives zeros otherwise.
    "gymnasium.envs.mujoco": {"post_constraint": True},
    # Pressing FIRE after a reset is a wrapper's job, and EnvPool does it in another way.
    "ale_py": {"use_fire_reset": False},
}
_TALLER_GAMES = (
    *("adventure", "air_raid", "carnival", "journey_escape", "keystone_kapers", "king_kong", "klax"),
    *("laser_gates", "mr_do", "pacman", "pooyan", "sir_lancelot", "space_war"),
)
_DIFFERENCES = {
    "Taxi": "EnvPool has an older Taxi, which makes no action mask",
    "Blackjack": "EnvPool's Blackjack has other observations",
    "CarRacing": "EnvPool draws its frames in another way",
    **dict.fromkeys(_TALLER_GAMES, "EnvPool keeps only the top 210 rows of this game's taller screen"),
}


def options(spec: EnvSpec) -> dict[str, Any] | None:
    """What to set on top of EnvPool's defaults, or None for a kind of env that is not in the table."""
    return next((dict(own) for module, own in _OPTIONS.items() if str(spec.entry_point).startswith(module)), None)


def difference(spec: EnvSpec) -> str | None:
    """How EnvPool's env differs whatever its options, if it is known to."""
    return _DIFFERENCES.get(spec.kwargs.get("game", spec.name))


def installed_task(task_id: str) -> str | None:
    """The id as EnvPool spells it, if it has that task. Gymnasium's TicTacToe3D is its TicTacToe3d."""
    import envpool

    return next((str(name) for name in envpool.list_all_envs() if name.lower() == task_id.lower()), None)
