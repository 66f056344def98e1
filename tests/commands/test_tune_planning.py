"""Which cases `tune` tries."""

import pytest

from vecbackends.protocol import Api
from vecbench import InputError
from vecbench.commands.tune.pipeline import choose_trainer, plan_search


def test_the_trainer_chooses_the_backends_and_fixed_axes_stay_fixed():
    def cases(trainer=None, **flags):
        run = plan_search("CartPole-v1", flags, choose_trainer(trainer, flags.get("backends")))
        return run.live(run.plan.cases)

    for_sb3, for_gymnasium = ({case.backend for case in cases(trainer)} for trainer in (None, Api.GYMNASIUM))
    assert for_sb3 >= {"dummy", "subproc", "envpool", "gym-native-sb3"}
    assert for_gymnasium >= {"gym-sync", "gym-async", "envpool-native", "gym-native", "ale"}
    assert for_sb3 & for_gymnasium == {"sharded", "ale"}
    never_tried = {"bare", "envpool-async", "sharded-pipe", "sharded-sb3", "ale-sb3", "torchrl", "ray"}
    assert not (for_sb3 | for_gymnasium) & never_tried
    assert {case.num_envs for case in cases(num_envs=6)} == {6}
    assert {case.workers for case in cases(workers=3) if case.backend not in ("dummy", "gym-native-sb3")} == {3}
    assert {(case.num_envs, case.workers) for case in cases(num_envs=8, envs_per_worker=4)} == {(8, 1), (8, 2)}
    for flags, message in [({"backends": "gym-sync"}, "not a backend for sb3"), ({"backends": "bare"}, "ceiling")]:
        with pytest.raises(InputError, match=message):
            cases(Api.SB3, **flags)
