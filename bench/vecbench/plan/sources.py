"""Where a suite comes from: a built-in name or a file, with flags on top."""

import io
import json
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from vecbench.errors import InputError, did_you_mean
from vecbench.model import limits
from vecbench.model.settings import ENV_SETTINGS, SETTINGS, Suite, parse
from vecbench.plan.builtin import SUITES


def read_file(path: Path) -> Suite:
    if path.suffix == ".py":
        raise InputError(f"{path} is no suite. Name an env as --env {path}:make_env, or a script as -- python {path}")
    try:
        with path.open("rb") as file:
            content = file.read(limits.MAX_SUITE_BYTES + 1)
        if len(content) > limits.MAX_SUITE_BYTES:
            raise InputError(f"{path} is over the limit of 1 MiB for a suite file.")
        text = io.TextIOWrapper(io.BytesIO(content), json.detect_encoding(content)).read()
        data = tomllib.loads(text)
    except FileNotFoundError:
        known = [*SUITES, *map(str, path.parent.glob("*.toml"))]
        raise InputError(
            f"{str(path)!r} is neither a built-in suite ({', '.join(SUITES)}) nor a file."
            + (did_you_mean(str(path), known) or " Name an env with --env, and join a flag's values with commas: 2,4.")
        ) from None
    except OSError as error:
        raise InputError(f"Can't read {path}: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 (byte {error.start}). Save it as UTF-8.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        is_pasted = set(text) & set("\xa0\u201c\u201d")
        hint = " It has no-break spaces or curly quotes: retype them." if is_pasted else ""
        raise InputError(f"{path} is not valid TOML: {error}.{hint}") from None
    return parse(data, str(path))


def overridden(base: Mapping[str, Any], top: Mapping[str, Any]) -> dict[str, Any]:
    """`top` replaces what it sets. Kwargs are merged, and the two ways to count workers are one axis."""
    counts = {"workers", "envs_per_worker"}
    kept = {key: value for key, value in base.items() if not (key in counts and counts & set(top))}
    if counts & set(top) and "backend_workers" not in top:
        kept.pop("backend_workers", None)
    merged = kept | dict(top)
    if "python" in base and "python" in top:
        merged["python"] = base["python"] | top["python"]
    if "kwargs" in base and "kwargs" in top:
        merged["kwargs"] = base["kwargs"] | top["kwargs"]
    if "backend_kwargs" in base and "backend_kwargs" in top:
        under, over = base["backend_kwargs"], top["backend_kwargs"]
        merged["backend_kwargs"] = {name: under.get(name, {}) | over.get(name, {}) for name in under | over}
    return merged


def suite_folder(source: str | Path | None) -> str | None:
    """The folder of a suite file, where the files that it names are looked for too."""
    return None if source is None or source in SUITES else str(Path(source).expanduser().parent)


def assemble(source: str | Path | None, flags: Mapping[str, Any], cpus: int) -> Suite:
    """The suite to run. A flag replaces that setting for every env, even one that overrides it."""
    top = parse(flags).given()
    if "envs" not in top and (stray := [SETTINGS[key].flag for key in ENV_SETTINGS if key in top]):
        raise InputError(f"{stray[0]} applies to the envs given with --env. In a suite, set it on the env.")
    if source is None and "envs" in top:
        base = {}
    elif source is None or source in SUITES:
        base = parse(SUITES[str(source or "default")](cpus)).given()
    else:
        base = read_file(Path(source).expanduser()).given()
    if suite_folder(source) is None and {"rounds", "seconds", "interleave"} & set(top):
        base.pop("budget", None)  # A built-in suite's budget would cut these rounds short.
    if "envs" not in top:
        if "envs" not in base:
            raise InputError(f'{source} names no env. Add envs = ["CartPole-v1"] or [[envs]], or use --env.')
        shared = {key: value for key, value in top.items() if key not in ("interleave", "budget", "python")}
        base["envs"] = [overridden(entry, shared) for entry in base["envs"]]
    return parse(overridden(base, top))
