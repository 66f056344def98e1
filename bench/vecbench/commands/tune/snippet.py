"""The script that builds the recommended vector env and trains on it."""

import textwrap
from dataclasses import replace
from pathlib import Path

from vecbackends.protocol import Api
from vecbench.measure.lab import Lab
from vecbench.plan.cases import Case

_SB3_TRAINING = """\
model = PPO({policy!r}, env, n_steps=64, seed=SEED, verbose=1)
model.learn(total_timesteps=64 * env.num_envs)  # One short rollout. Put your own settings here.
"""
_RANDOM_STEPS = """\
env.reset({seed})
for _ in range(100):  # Put your training loop here.
    env.step({actions})
"""


def _folder_source(folder: str) -> str:
    path = Path(folder)
    if path.is_relative_to(Path.home()):
        return f"os.path.expanduser({str('~' / path.relative_to(Path.home()))!r})"
    return repr(folder)


def _main(lab: Lab, case: Case, api: Api | None) -> tuple[list[str], str]:
    """The imports and the body of the main block."""
    actions, policy = lab.run.plan.workloads[case.env].env.actions, lab.run.facts[case.env].sb3_policy
    # A native pool took its seed when it was built, and declares one env's action space.
    seed = "" if api is Api.SB3 or case.native else "seed=SEED"
    if actions != "random":
        trainer = "sb3-contrib's MaskablePPO" if api is Api.SB3 and actions.startswith("mask") else "your trainer"
        return [], f"env.reset({seed})\n# This env needs legal actions, so give it to {trainer} here.\n"
    if api is Api.SB3 and policy:
        return ["from stable_baselines3 import PPO"], _SB3_TRAINING.format(policy=policy)
    if api is Api.GYMNASIUM and not case.native:
        return [], _RANDOM_STEPS.format(seed=seed, actions="env.action_space.sample()")
    batch = "np.array([env.action_space.sample() for _ in range(env.num_envs)])"
    why = "# Stable-Baselines3's policies don't take this env's spaces as they are.\n" * (api is Api.SB3)
    return ["import numpy as np"], why + _RANDOM_STEPS.format(seed=seed, actions=batch)


def make_snippet(lab: Lab, case: Case) -> str:
    backend, facts = lab.backend(case), lab.run.facts[case.env]
    workload = lab.run.plan.workloads[case.env]
    assert backend.code is not None
    code = backend.code(replace(lab.order(case, workload.seed), warm=False).job())
    imports, main = _main(lab, case, backend.api)
    imports.append(code.import_line)
    build = [f"env = {code.expression}"]
    build += ["env.seed(SEED)"] if backend.api is Api.SB3 else []
    if facts.records_episodes:
        build += ["return env  # Each env records its own episodes."]
    elif backend.api is Api.SB3:
        imports.append("from stable_baselines3.common.vec_env import VecMonitor")
        build += ["return VecMonitor(env)"]
    else:
        imports.append("from gymnasium.wrappers.vector import RecordEpisodeStatistics")
        build += ["return RecordEpisodeStatistics(env)"]
    blocks = [f"SEED = {workload.seed}"]
    if not case.native:
        blocks[0] += "".join(f"\nsys.path.insert(0, {_folder_source(f)})" for f in facts.source_folders)
        blocks.append(_function("make_env", [*facts.source, "return env"]))
        build.insert(0, f"env_fns = [make_env] * {case.num_envs}")
    blocks.append(_function("make_vec_env", build))
    guard = 'if __name__ == "__main__":  # Worker processes import this file too.\n'
    blocks.append(guard + textwrap.indent(f"env = make_vec_env()\n{main}env.close()", "    "))
    body = "\n\n\n".join(blocks)
    used = {"importlib.": "importlib", "os.path.": "os", "sys.path.": "sys", "gym.": "gymnasium as gym"}
    imports += [f"import {module}" for sign, module in used.items() if sign in body]
    ordered = sorted(set(imports), key=lambda line: (line.startswith("from"), line))
    heading = f"# {case}. Measured with OMP_NUM_THREADS={workload.threads}."
    return "\n".join([heading, *ordered, "", body, ""])


def _function(name: str, lines: list[str]) -> str:
    return f"def {name}():\n" + textwrap.indent("\n".join(lines), "    ")
