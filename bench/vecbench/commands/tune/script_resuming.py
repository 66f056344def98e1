"""Opens a stored `tune` of a script, to go on with it."""

from pathlib import Path

from vecbench import privacy
from vecbench.errors import InputError
from vecbench.host.budget import read_budget
from vecbench.host.machine import describe_machine
from vecbench.model import FORMAT, command_line
from vecbench.storage import store
from vecbench.storage.folders import LATEST
from vecbench.training.records import ScriptRun


def stored_run(out: Path | None, command: list[str] | None) -> tuple[ScriptRun, Path, list[str]]:
    """With its folder and its script's command, if more heats would be comparable with those that it has."""
    folder = store.folder_of(out or LATEST)
    folder = folder.parent / folder.readlink() if out is None and folder.is_symlink() else folder
    plain, now = store.read(folder), describe_machine(read_budget())
    if plain.command != "tune" or not store.has_part(folder, "script"):
        raise InputError(f"{folder} is not from `vecbench tune` on a script, so tune can't resume it.")
    if plain.format != FORMAT:
        raise InputError(f"{folder} is from an earlier release, which measured in another way. Start a new run.")
    if (plain.machine.cpu, plain.machine.budget.cpus, plain.machine.versions) != (
        now.cpu,
        now.budget.cpus,
        now.versions,
    ):
        raise InputError(f"Can't resume {folder}, since the CPUs or the libraries have changed. Start a new run.")
    run = store.read_as(ScriptRun, folder, to_resume=True)
    if command is None and privacy.HIDDEN in str(run.script.command):
        raise InputError(f"The script's command in {folder} lacks a secret. Give it again, after --.")
    if command and privacy.HIDDEN not in str(run.script.command) and command != run.script.command:
        raise InputError(f"{folder} is about another command: {command_line(run.script.command)}")
    return run, folder, command or run.script.command
