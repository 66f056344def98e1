"""Fills in what runs of earlier formats lack. Every other field that they lack has a default that means the same."""

from vecbackends.protocol import Api
from vecbench.model.run import Interface, Run

_INTERFACES_OF_FORMAT_1 = {
    **dict.fromkeys(("dummy", "subproc", "envpool", "sharded-sb3"), Interface(Api.SB3, imports_torch=True)),
    **dict.fromkeys(("gym-sync", "gym-async", "gym-native", "envpool-native", "ale"), Interface(Api.GYMNASIUM)),
    **dict.fromkeys(("sharded", "sharded-pipe"), Interface(Api.GYMNASIUM, has_sb3_front=True)),
    "torchrl": Interface(None, imports_torch=True),
}


def from_format_1(run: Run) -> None:
    """Format 1 doesn't say which trainers can use a backend."""
    for case in run.plan.cases:
        interface = _INTERFACES_OF_FORMAT_1.get(case.backend, Interface(None))
        measured_class = run.records[case.case_id].measured_class if case.case_id in run.records else None
        if measured_class and measured_class.endswith(".ShardedVecEnv"):
            run.interfaces[case.backend] = _INTERFACES_OF_FORMAT_1["sharded-sb3"]
        run.interfaces.setdefault(case.backend, interface)
