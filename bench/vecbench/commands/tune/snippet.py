"""The script that builds the recommended vector env and trains on it."""

import re
import textwrap
from dataclasses import replace
from pathlib import Path

from vecbackends.protocol import Api
from vecbench import privacy
from vecbench.measure.harness import Harness
from vecbench.model import Case
from vecbench.report.wording import listed, number

_SB3_TRAINING = """\
model = PPO({policy!r}, env, n_steps=64, seed=SEED, verbose=1)
model.learn(total_timesteps=64 * env.num_envs)  # One short rollout. Put your own settings here.
"""
_RATE = """\
def print_rate(env, seconds=2):
    \"""Step with random actions for a moment, with no policy in between.\"""
    batches = itertools.cycle([{actions} for _ in range(100)])
    env.reset({seed})
    env.step(next(batches))
    steps, start = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < seconds:
{count}
    print(f"{{steps / elapsed:,.0f}} steps/s now. tune measured {measured}. The machine's load moves both.")"""
_COUNT_ALL = """\
        env.step(next(batches))
        steps += env.num_envs"""
_COUNT_BUT_RESETS = """\
        _, _, terminated, truncated, _ = env.step(next(batches))
        steps += env.num_envs - (terminated | truncated).sum()  # Their next call only resets them."""
_SAME_STEP = "# Autoreset mode: same step. The call that ends an episode returns the next one's first observation."
_NEXT_STEP = "# Autoreset mode: next step. The call after an episode's end ignores that env's action and resets it."
_EPISODE_RECORDERS = {
    True: ("stable_baselines3.common.vec_env", "VecMonitor"),
    False: ("gymnasium.wrappers.vector", "RecordEpisodeStatistics"),
}
"""By whether the vector env is Stable-Baselines3's."""
_IMPORTS = {
    "importlib.": "import importlib",
    "itertools.": "import itertools",
    "partial(": "from functools import partial",
    "os.path.": "import os",
    "os.environ": "import os",
    "sys.path.": "import sys",
    "time.perf_counter": "import time",
    "gym.": "import gymnasium as gym",
    "np.array": "import numpy as np",
    "PPO(": "from stable_baselines3 import PPO",
}
"""What the script imports if its text has the key."""
_STRING_OR_HIDDEN_NUMBER = re.compile(rf"""(?P<quote>["'])(?P<text>(?:\\.|[^\\\n])*?)(?P=quote)|{privacy.HIDDEN}""")


def _folder_source(folder: str) -> str:
    path = Path(folder)
    if path.is_relative_to(Path.home()):
        return f"os.path.expanduser({str('~' / path.relative_to(Path.home()))!r})"
    return repr(folder)


def _shareable(source: str) -> tuple[str, list[str]]:
    """Code that looks the home folder up and reads secrets from the environment, and the variables that it reads."""
    variables: list[str] = []

    def look_up(mark: str) -> str:
        if mark == privacy.HOME:
            return 'os.path.expanduser("~")'
        variables.append(f"SECRET_{len(variables) + 1}")
        return f'os.environ["{variables[-1]}"]'

    def rewrite(found: re.Match[str]) -> str:
        if not found["quote"]:
            return f"int({look_up(found[0])})"
        parts = re.split(f"({privacy.HOME}|{privacy.HIDDEN})", found["text"])
        terms = [
            look_up(part) if place % 2 else part.join([found["quote"]] * 2) for place, part in enumerate(parts) if part
        ]
        return " + ".join(terms) or found[0]

    return _STRING_OR_HIDDEN_NUMBER.sub(rewrite, privacy.hide(source, is_code=True)), variables


def _seed_argument(case: Case, api: Api | None) -> str:
    """A native pool took its seed when it was built."""
    return "" if api is Api.SB3 or case.native else "seed=SEED"


def _rate_function(case: Case, api: Api | None, resets_next_step: bool, steps_per_s: float) -> str:
    actions = "env.action_space.sample()"
    if api is not Api.GYMNASIUM or case.native:  # These declare one env's action space.
        actions = f"np.array([{actions} for _ in range(env.num_envs)])"
    count = _COUNT_BUT_RESETS if resets_next_step else _COUNT_ALL
    measured = number(steps_per_s) + (f" with a policy of {case.policy_ms:g} ms" if case.policy_ms else "")
    return _RATE.format(actions=actions, seed=_seed_argument(case, api), count=count, measured=measured)


def _training(harness: Harness, case: Case, api: Api | None) -> str:
    """The part of the main block that users replace."""
    actions, policy = harness.run.plan.workloads[case.env].env.actions, harness.run.facts[case.env].sb3_policy
    reset = f"env.reset({_seed_argument(case, api)})\n"
    if actions != "random":
        trainer = "sb3-contrib's MaskablePPO" if api is Api.SB3 and actions.startswith("mask") else "your trainer"
        return f"{reset}# This env needs legal actions, so give it to {trainer} here.\n"
    if api is not Api.SB3:
        return f"{reset}# Put your training loop here.\n"
    if policy:
        return _SB3_TRAINING.format(policy=policy)
    return f"{reset}# Stable-Baselines3's policies don't take this env's spaces as they are. Wrap it, and train here.\n"


def make_snippet(harness: Harness, case: Case, steps_per_s: float) -> str:
    """`steps_per_s` is what was measured, which the script prints beside its own rate."""
    backend, facts = harness.backend(case), harness.run.facts[case.env]
    workload = harness.run.plan.workloads[case.env]
    assert backend.code is not None
    code = backend.code(replace(harness.trial_spec(case, workload.seed), warm=False).job())
    imports, resets_next_step = code.import_line.splitlines(), harness.run.record(case).resets_next_step
    build = [f"env = {code.expression}"]
    build += ["env.seed(SEED)"] if backend.api is Api.SB3 else []
    recorder = _EPISODE_RECORDERS[backend.api is Api.SB3]
    if not (facts.records_episodes or any(recorder[1] in line for line in facts.vector_source)):
        imports.append("from {} import {}".format(*recorder))
        build.append(f"env = {recorder[1]}(env)")
    build += [*facts.vector_source, "return env"]
    blocks = [f"SEED = {workload.seed}"]
    blocks[0] += "".join(f"\nsys.path.insert(0, {_folder_source(f)})" for f in facts.source_folders)
    if not case.native:
        ranked, alike = f"[partial(make_env, rank) for rank in range({case.num_envs})]", f"[make_env] * {case.num_envs}"
        blocks.append(_function("make_env(rank)" if facts.takes_rank else "make_env()", [*facts.source, "return env"]))
        build.insert(0, f"env_fns = {ranked if facts.takes_rank else alike}")
    blocks.append(_function("make_vec_env()", build))
    main = _training(harness, case, backend.api)
    if workload.env.actions == "random":
        blocks.append(_rate_function(case, backend.api, resets_next_step, steps_per_s))
        main = f"print_rate(env)\n{main}"
    guard = 'if __name__ == "__main__":  # Worker processes import this file too.\n'
    blocks.append(guard + textwrap.indent(f"env = make_vec_env()\n{main}env.close()", "    "))
    body, secrets = _shareable("\n\n\n".join(blocks))
    imports += [line for sign, line in _IMPORTS.items() if sign in body]
    ordered = sorted(set(imports), key=lambda line: (line.startswith("from"), line))
    heading = f"# {case}. Measured with OMP_NUM_THREADS={workload.threads}."
    if secrets:
        heading += f"\n# Your secrets were left out. Set {listed(secrets)} in the environment."
    return "\n".join([heading, _NEXT_STEP if resets_next_step else _SAME_STEP, *ordered, "", body, ""])


def _function(head: str, lines: list[str]) -> str:
    return f"def {head}:\n" + textwrap.indent("\n".join(lines), "    ")
