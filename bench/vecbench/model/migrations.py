"""Brings the JSON of an earlier format up to date. A key that is simply missing gets its field's default."""

from typing import Any

from vecbench.model.text import counted

_SB3, _GYMNASIUM = {"api": "sb3", "imports_torch": True}, {"api": "gymnasium"}
_INTERFACES_OF_FORMAT_1 = {
    **dict.fromkeys(("dummy", "subproc", "envpool", "sharded-sb3"), _SB3),
    **dict.fromkeys(("gym-sync", "gym-async", "gym-native", "envpool-native", "ale"), _GYMNASIUM),
    **dict.fromkeys(("sharded", "sharded-pipe"), _GYMNASIUM | {"has_sb3_front": True}),
    "torchrl": {"api": None, "imports_torch": True},
}


def from_format_1(run: dict[str, Any]) -> None:
    """Format 1 lacks the backends' interfaces, leaves a gate's baseline unmarked, and has trainings in the records."""
    interfaces = run.setdefault("interfaces", {})
    base_ids = {pairing["base_id"] for pairing in run["gating"]["pairings"].values()} if run.get("gating") else set()
    for case in run["plan"]["cases"]:
        record = run["records"][case["case_id"]]
        if (record["measured_class"] or "").endswith(".ShardedVecEnv"):
            interfaces[case["backend"]] = _SB3
        interfaces.setdefault(case["backend"], _INTERFACES_OF_FORMAT_1.get(case["backend"], {"api": None}))
        if case["case_id"] in base_ids:
            run["plan"]["workloads"][case["env"]]["is_baseline"] = True
        if trainings := record.pop("trainings", None):
            run.setdefault("trainings", {})[case["case_id"]] = trainings


def _laps(watch: dict[str, Any]) -> list[dict[str, Any]]:
    """Its updates were not counted, so each step stands for one."""
    laps = []
    for stretch in watch["stretches"]:
        steps, times_s = stretch["calls"] * watch["steps_per_call"], stretch["phases_s"]
        collecting_s = times_s["collecting"] + times_s["wrappers"]
        laps.append({"steps": steps, "updates": steps, "phases_s": times_s | {"collecting": collecting_s}})
    return laps


def from_format_2(run: dict[str, Any]) -> None:
    """Its `tune` tried one backend in a script, in whole runs with it and without. Each pair becomes a heat."""
    if not (script := run.get("script")) or not (change := script.get("change")):
        return
    case = next(own for own in run["plan"]["cases"] if own["case_id"] == change["case_id"])
    name, kind = (
        case["backend"],
        (run["records"][case["case_id"]]["measured_class"] or case["backend"]).rpartition(".")[2],
    )
    title = f"{kind} on {counted(case['workers'], 'worker')}" if case["start_method"] else kind
    backend = {"name": name, "workers": case["workers"], "start_method": case["start_method"]}
    instruction = change["instruction"] or f"Use {title}."
    script["changes"] = {name: {"title": title, "phases": ["env"], "instruction": instruction, "backend": backend}}
    script["finalists"] = [
        {"changes": [name], "diff": "change.diff", **{key: change[key] for key in ("failure", "predicted_gain")}}
    ]
    if proof := change.get("proof"):
        script["finalists"][0]["proof"] = proof | {"updates": 0}
    alike = [own for own in script["watches"] if own["coverage"] == script["watches"][0]["coverage"]]
    before, after = ([own for own in alike if own["is_changed"] == changed] for changed in (False, True))
    script["heats"] = [
        {"is_final": True, "is_interleaved": False, "laps": {"unchanged": _laps(one), name: _laps(other)}}
        for one, other in zip(before, after, strict=False)
    ]
