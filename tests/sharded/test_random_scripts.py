"""Scripts that are put together at random show the same on our classes as on the stock ones."""

import textwrap

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from programs import LOOPS, REPLACED, Raised

WORLD = """
CONFIG, TALLY = {"level": 1}, []

class Curriculum:
    def __init__(self):
        self.level, self.visits = 0, []

class Env(Counting):
    def __init__(self, number=0, curriculum=None, level=0, counter=None):
        self.number, self.curriculum, self.level, self.counter = number, curriculum or Curriculum(), level, counter
        self.gift, self.options, self.shared = None, None, None

    def reset(self, *, seed=None, options=None):
        gym.Env.reset(self, seed=seed)
        if options:
            self.options = options["list"]
            self.options.append(self.number)
        return super().reset()

    def step(self, action):
        TALLY.append(self.number)
        self.curriculum.visits.append(self.number)
        observation, _, *others = super().step(action)
        return observation, self.np_random.random() + CONFIG["level"] + 10 * self.curriculum.level, *others

    def take(self, gift):
        self.gift = gift

    def use_gift(self):
        if isinstance(self.gift, dict):
            self.gift["users"].append(self.number)
        if self.shared is not None:
            self.shared[self.number] += 1

    def own_state(self):
        setting = CONFIG["level"], self.level, logging.getLogger().level, os.path.basename(os.getcwd()) == "other"
        held = vars(self.curriculum), self.gift, self.options, self.counter and self.counter.value
        return repr((self.number, setting, held, self.shared))

    def process_state(self):
        return repr(TALLY)

gym.register("Own-v0", Env, kwargs={"level": 1})
"""
MAIN_CLASS = """
LEVEL = 1
class Local(world.Env):
    def own_state(self):
        return super().own_state() + repr(LEVEL)
"""
LEVELS = st.integers(2, 9)


def lines(*templates):
    return st.builds(str.format, st.sampled_from(templates), LEVELS)


SETTINGS = (
    'world.CONFIG["level"] = {}',
    "LEVEL = {}",
    'gym.register("Own-v0", world.Env, kwargs={{"level": {}}})',
    "logging.getLogger().setLevel({})",
)
CHANGES = (*SETTINGS, "curriculum.level = {}", "counter.value = {}", "tensor.add_({})", 'gift["users"].append({})')
FACTORIES = (
    "world.Env",
    "Local",
    "lambda: world.Env(number, curriculum)",
    "lambda number=number: Local(number, curriculum, LEVEL)",
    "functools.partial(world.Env, number, curriculum)",
    'lambda number=number: gym.make("Own-v0", number=number, curriculum=curriculum)',
    "closure(number, curriculum)",
    "Maker(number, curriculum).make",
    "functools.partial(world.Env, number, counter=counter)",
)
CALLS = (
    "show([batch.step()[1].tolist() for _ in range({})])",
    "show(batch.reset(seed={}).tolist())",
    "batch.reset(seed=1, list=[{}])",
    'batch.set("gift", gift)',
    'batch.call("take", gift)',
    'batch.call("use_gift")',
    'batch.set("level", {})',
    'batch.set("shared", tensor)',
    'show(batch.call("own_state"))',
    'show(("process-wide", batch.call("process_state")))',
)
OBJECTS = """
def closure(number, curriculum):
    def make():
        return world.Env(number, curriculum)
    return make
class Maker:
    def __init__(self, *arguments):
        self.arguments = arguments
    def make(self):
        return world.Env(*self.arguments)
curriculum, gift = world.Curriculum(), {"users": []}
counter, tensor = multiprocessing.RawValue("i") if FORKS else multiprocessing.Manager().Value("i", 0), torch.zeros(5)
tensor.share_memory_()
"""


def is_process_wide(shown):
    return isinstance(shown, tuple) and shown[0] == "process-wide"


@pytest.mark.linux
@pytest.mark.parametrize("ours", REPLACED)
@settings(max_examples=50)
@given(
    top=st.lists(lines(*SETTINGS), max_size=2),
    before=st.lists(lines(*CHANGES, 'os.makedirs("other", exist_ok=True); os.chdir("other")'), max_size=4),
    factory=st.sampled_from(FACTORIES),
    after=st.lists(lines(*CALLS) | lines(*CALLS, *CHANGES), min_size=3, max_size=12),
    num_envs=st.integers(1, 5),
    workers=st.integers(1, 5),
)
def test_ours_sides_with_the_class_that_it_replaces(run, ours, top, before, factory, after, num_envs, workers):
    main = [f"FORKS = {ours == 'ShardedVectorEnv'}", OBJECTS, *before]
    main += [f"batch = Batch([{factory} for number in range({num_envs})])", "batch.reset(seed=0)", *after]
    main += ['show(batch.call("own_state"))', "show((vars(curriculum), gift, tensor.tolist(), world.TALLY))"]
    # In a function, since the main block's own variables are globals, which are process-wide.
    script = "def main():\n    global LEVEL\n" + textwrap.indent("\n".join(main), "    ") + "\nmain()"
    parts = {"world": WORLD, "top": "\n".join([MAIN_CLASS, *top]), "workers": workers}
    shown, replaced, loop = (run(kind, script, **parts) for kind in (ours, REPLACED[ours], LOOPS[ours]))
    assert not isinstance(replaced[-1], Raised), replaced[-1]
    for our, their, loops in zip(shown, replaced, loop, strict=True):
        if not is_process_wide(our) or their == loops or workers >= num_envs:
            assert our == their
