"""Trains with the RL Zoo as it is, on another vector env.

python -m vecbackends.zoo --vec-env envpool --vec-env-kwargs num_threads:2 --algo ppo --env BreakoutNoFrameskip-v4
"""

import argparse
import ast
import json
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import vecbackends

_CHOICES = ("envpool", "sharded", "dummy", "subproc")


def _keywords(word: str) -> dict[str, Any]:
    """One JSON object, or `key:value` as the Zoo writes its other kwargs."""
    if word.lstrip().startswith("{"):
        try:
            return dict(json.loads(word))
        except ValueError as error:
            raise argparse.ArgumentTypeError(f"{word!r} is not JSON: {error}") from None
    key, colon, text = word.partition(":")
    if not (colon and key.isidentifier()):
        raise argparse.ArgumentTypeError(f"write {word!r} as key:value, such as workers:2")
    try:
        return {key: ast.literal_eval({"true": "True", "false": "False"}.get(text, text))}
    except (ValueError, SyntaxError):
        return {key: text}


def _vec_env_class(name: str) -> Callable[..., Any]:
    from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv

    if name == "envpool":
        return vecbackends.EnvPoolVecEnv.from_env_fns
    return vecbackends.ShardedVecEnv if name == "sharded" else DummyVecEnv if name == "dummy" else SubprocVecEnv


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m vecbackends.zoo",
        description="Train with the RL Zoo on another vector env.",
        epilog="All other arguments are the Zoo's: see python -m rl_zoo3.train --help.",
        allow_abbrev=False,
    )
    parser.add_argument("--vec-env", choices=_CHOICES, default="dummy")
    parser.add_argument("--vec-env-kwargs", nargs="+", type=_keywords, default=[], metavar="KEY:VALUE")
    own, sys.argv[1:] = parser.parse_known_args()
    keywords = {key: value for given in own.vec_env_kwargs for key, value in given.items()}
    # Imported here, since workers import this module again.
    try:
        from rl_zoo3.exp_manager import ExperimentManager
        from rl_zoo3.train import train

        make = partial(_vec_env_class(own.vec_env), **keywords)
    except ModuleNotFoundError as error:
        parser.error(f"{error}. The Zoo itself comes with: pip install rl_zoo3")
    manager: Any = ExperimentManager
    manager.default_vec_env_cls = staticmethod(make)
    train()


if __name__ == "__main__":
    main()
