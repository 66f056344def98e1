"""Brings the JSON of an earlier format up to date. A key that is simply missing gets its field's default."""

from typing import Any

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
