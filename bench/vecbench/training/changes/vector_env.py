"""Another vector env for a script: as a class with arguments, and as a diff, an instruction or a snippet."""

import ast
from pathlib import Path
from typing import Any

from vecbackends.process import children
from vecbackends.protocol import Api, Code, Constructor
from vecbench import privacy
from vecbench.envs.redirect import is_installed
from vecbench.measure.harness import Harness
from vecbench.model import Case, Run, command_line
from vecbench.storage import store
from vecbench.training import cycles, runs
from vecbench.training.changes import edits
from vecbench.training.records import DIFF, Change
from vecbench.training.watch.messages import Build, Replacement


def default_start_method(api: Api) -> str:
    """How that library's vector envs start their workers, and so ours."""
    return children.sb3_start_method() if api is Api.SB3 else children.current_start_method()


def _read(code: Code) -> Constructor:
    """A plug-in may give its constructor as source."""
    call: Any = ast.parse(code.expression, mode="eval").body
    options = {keyword.arg: ast.literal_eval(keyword.value) for keyword in call.keywords}
    return Constructor(code.import_line.split()[1], ast.unparse(call.func), options)


def replacement(harness: Harness, case: Case, build: Build) -> Replacement:
    """The case's class, with the arguments that the script must give it."""
    describe = harness.backend(case).code
    assert describe is not None
    code = describe(harness.trial_spec(case, 0).job())
    new = code if isinstance(code, Constructor) else _read(code)
    given = {name: value for name, value in new.options.items() if name != "autoreset_mode"}  # The script's stays.
    if given.get("start_method") == default_start_method(Api(build.api)):
        del given["start_method"]
    if build.casts and new.name == "ShardedVecEnv":
        given["cast"] = True  # Or rewards in double precision would change the rounding of what is learned.
    return Replacement(new.module, new.name, given)


def _call(new: Replacement) -> str:
    return f"{new.name}({', '.join(['env_fns', *edits.keywords(new.keywords)])})"


def instruction(build: Build, case: Case, new: Replacement) -> str:
    if "rl_zoo3" in Path(build.site.file).parts:
        options = [f"{key}:{value}" for key, value in new.keywords.items()]
        ours = ["--vec-env", runs.BACKENDS.get(new.name, case.backend)]
        ours += ["--vec-env-kwargs", *options] if options else []
        theirs = privacy.hide_values(build.process.arguments[1:])
        return f"Train with: {command_line(['python', '-m', 'vecbackends.zoo', *theirs, *ours])}"
    return f"At {cycles.place_of(build)}, build {_call(new)} instead. It comes from {new.module}."


def snippet(new: Replacement, case: Case) -> str:
    return (
        f"from {new.module} import {new.name}\n\n\ndef make_vec_env(env_fns):\n"
        f'    """Takes your script\'s list of {case.num_envs} env factories."""\n    return {_call(new)}\n'
    )


def write(folder: Path, run: Run, build: Build, pick: Case, new: Replacement, change: Change) -> None:
    if new.module == "vecbackends" and not build.process.has_backends:
        run.warn("The change needs vecenv-bench in the script's own environment. Install it there first.")
    try:
        if is_installed(Path(build.site.file)):
            raise edits.NoEditError
        content = edits.diff(build.site, new)
    except edits.NoEditError as error:
        change.instruction = f"{instruction(build, pick, new)} {error}".strip()
    else:
        store.write_atomically(folder / DIFF, lambda draft: draft.write_bytes(content))
