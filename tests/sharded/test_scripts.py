"""What a script sets up, shares or gets wrong has the outcome that it has under the class that ours replaces.

There are 4 envs, and our classes have 2 workers.
"""

import numpy as np
import pytest

from programs import REPLACED, Raised

pytestmark = pytest.mark.linux  # Elsewhere AsyncVectorEnv doesn't fork.
GYMNASIUM, SB3 = REPLACED
both = pytest.mark.parametrize("ours", REPLACED)


@pytest.fixture
def agreed(run):
    """What the script shows on our class, which must be what it shows on the stock one."""

    def on_both(ours, main, **parts):
        shown = run(ours, main, **parts)
        assert repr(shown) == repr(run(REPLACED[ours], main, **parts))
        return shown

    return on_both


@pytest.mark.parametrize(("ours", "level"), [(GYMNASIUM, 5), (SB3, 1)])
def test_a_setting_made_in_the_main_block_reaches_all_envs_or_none(agreed, ours, level):
    world = """
        CONFIG = {"level": 1}
        class Env(Counting):
            def step(self, action):
                return np.zeros(1, np.float32), CONFIG["level"], False, False, {}
    """
    main = """
        world.CONFIG["level"] = 5
        batch = Batch([world.Env] * 4)
        batch.reset()
        show(batch.step()[1].tolist())
    """
    assert agreed(ours, main, world=world) == [[level] * 4]


LEVELS = """
    class Env(Counting):
        def __init__(self, level):
            self.level = level
        def see(self):
            return getattr(self.level, "level", self.level)
    class Curriculum:
        level = 0
    gym.register("Own-v0", Env, kwargs={"level": 1}, disable_env_checker=True, order_enforce=False)
"""


@pytest.mark.parametrize(("ours", "level"), [(GYMNASIUM, 2), (SB3, 1)])
def test_an_id_that_is_registered_again_has_one_version(agreed, ours, level):
    main = """
        gym.register("Own-v0", world.Env, kwargs={"level": 2})
        show(Batch([lambda: gym.make("Own-v0")] * 4).call("see"))
    """
    assert agreed(ours, main, world=LEVELS) == [[level] * 4]


@both
def test_an_id_that_only_the_main_block_registers_is_found(run, ours):
    main = """
        gym.register("Late-v0", world.Env, kwargs={"level": 2})
        show(Batch([lambda: gym.make("Late-v0")] * 4).call("see"))
    """
    assert run(ours, main, world=LEVELS) == [[2] * 4]


@both
def test_a_later_change_to_what_the_factories_hold_reaches_no_env(agreed, ours):
    main = """
        curriculum = world.Curriculum()
        batch = Batch([lambda: world.Env(curriculum)] * 4)
        curriculum.level = 3
        show(batch.call("see"))
    """
    assert agreed(ours, main, world=LEVELS) == [[0] * 4]


@both
def test_envs_leave_the_callers_generator_and_folder_alone(run, ours):
    world = """
        class Env(Counting):
            def __init__(self):
                os.chdir("/")
            def reset(self, **keywords):
                np.random.seed(0)
                return super().reset()
    """
    main = """
        folder = os.getcwd()
        batch = Batch([world.Env] * 4)
        np.random.seed(7)
        batch.reset()
        show((np.random.random(), os.getcwd() == folder))
    """
    draw = np.random.RandomState(7).random()
    assert run(ours, main, world=world) == [(draw, True)]
    # AsyncVectorEnv builds one more env in the caller, to read its spaces.
    assert run(REPLACED[ours], main, world=world) == [(draw, ours == SB3)]


SHARING = """
    class Env(Counting):
        def __init__(self, number, queue=None):
            self.number, self.queue = number, queue
        def write(self):
            self.seen[self.number] = True
        def set_opponent(self, weights):
            self.weights = weights
        def see(self):
            return self.weights.tolist()
        def report(self):
            self.queue.put(self.number)
"""


@both
def test_a_managers_dict_is_shared(agreed, ours):
    main = """
        batch = Batch([functools.partial(world.Env, number) for number in range(4)])
        with multiprocessing.Manager() as manager:
            batch.set("seen", seen := manager.dict())
            batch.call("write")
            show(sorted(seen.keys()))
            batch.raw.close()
    """
    assert agreed(ours, main, world=SHARING) == [[0, 1, 2, 3]]


@both
def test_a_tensor_in_shared_memory_stays_shared(agreed, ours):
    main = """
        batch = Batch([lambda: world.Env(0)] * 4)
        batch.call("set_opponent", weights := torch.zeros(2).share_memory_())
        weights.fill_(7)
        show(batch.call("see"))
    """
    assert agreed(ours, main, world=SHARING) == [[[7, 7]] * 4]


QUEUE = """
    queue = multiprocessing.get_context({!r}).Queue()
    Batch([lambda number=number: world.Env(number, queue) for number in range(4)]).call("report")
    show(sorted(queue.get(timeout=30) for _ in range(4)))
"""


@pytest.mark.parametrize(("kind", "context"), [(GYMNASIUM, None), ("AsyncVectorEnv", None), (SB3, "forkserver")])
def test_a_factory_may_hold_a_queue(run, kind, context):
    assert run(kind, QUEUE.format(context), world=SHARING) == [[0, 1, 2, 3]]


def test_a_queue_that_was_made_for_forks_is_refused_as_by_subproc_vec_env(agreed):
    assert "use the same context" in agreed(SB3, QUEUE.format("fork"), world=SHARING)[0].message


@pytest.mark.parametrize(("ours", "lines"), [(GYMNASIUM, 4), (SB3, 0)])
def test_the_scripts_logging_set_up_reaches_all_envs_or_none(agreed, ours, lines):
    world = """
        class Env(Counting):
            def log(self):
                logging.getLogger("env").info("here")
    """
    main = """
        logging.basicConfig(filename="log.txt", level=logging.INFO, format="%(message)s", force=True)
        Batch([world.Env] * 4).call("log")
        show(open("log.txt").read().split())
    """
    assert agreed(ours, main, world=world) == [["here"] * lines]


DRAWING = """
    rng = np.random.default_rng({seed})
    class Env(Counting):
        def draw(self):
            return rng.random()
"""


@both
@pytest.mark.parametrize("method", [None, "fork", "forkserver", "spawn"])
def test_a_generator_that_a_module_makes_gives_distinct_draws(run, ours, method):
    main = f"show(Batch([world.Env] * 4, start_method={method!r}).call('draw') + [world.rng.random()])"
    (draws,) = run(ours, main, world=DRAWING.format(seed=""))
    assert len(set(draws)) == 5


def test_under_fork_a_seeded_generator_repeats_from_run_to_run_and_is_left_alone_in_the_caller(run):
    main = "show(Batch([world.Env] * 4).call('draw') + [world.rng.random()])"
    (first,), (second,) = (run(GYMNASIUM, main, world=DRAWING.format(seed=3)) for _ in range(2))
    assert (first, len(set(first)), first[-1]) == (second, 5, np.random.default_rng(3).random())


@both
def test_close_waits_for_envs_that_write_their_files(run, ours):
    world = """
        class Env(Counting):
            def __init__(self, number):
                self.number = number
            def close(self):
                with open(f"{self.number}.mp4", "w") as file:
                    time.sleep(2)
                    file.write("whole")
    """
    main = """
        Batch([functools.partial(world.Env, number) for number in range(8)]).raw.close()
        show([open(f"{number}.mp4").read() for number in range(8)])
    """
    assert run(ours, main, world=world) == [["whole"] * 8]


def observing(run, kind, space, observation):
    """Env 2 gives that observation in its first step."""
    world = f"""
        class Env(Counting):
            observation_space = gym.spaces.{space}
            def __init__(self, is_odd):
                self.is_odd, self.usual = is_odd, np.zeros(self.observation_space.shape, self.observation_space.dtype)
            def reset(self, **keywords):
                return self.usual, {{}}
            def step(self, action):
                return {observation} if self.is_odd else self.usual, 0.0, False, False, {{}}
    """
    main = """
        batch = Batch([functools.partial(world.Env, number == 2) for number in range(4)])
        batch.reset()
        show(batch.step()[0])
    """
    return run(kind, main, world=world)[0]


FLOATS, BYTES = "Box(0, 1, (2, 3))", "Box(0, 255, (2, 3), np.uint8)"


@both
def test_an_observation_of_the_wrong_shape_is_an_error_that_names_the_env_and_both_shapes(run, ours):
    our, their = (observing(run, kind, FLOATS, "np.ones(3, np.float32)") for kind in (ours, REPLACED[ours]))
    assert our.kind == their.kind == "ValueError"
    assert "env 2 has the shape (3,), but its space has the shape (2, 3)" in our.message


@pytest.mark.parametrize("space", [FLOATS, BYTES])
@pytest.mark.parametrize("observation", ["np.full((2, 3), 0.5)", "None", "np.ones(6)", "[[1] * 3] * 2", "'text'"])
def test_an_observation_of_the_wrong_type_is_cast_or_refused_as_by_async_vector_env(run, space, observation):
    our, their = (observing(run, kind, space, observation) for kind in (GYMNASIUM, "AsyncVectorEnv"))
    assert our.kind == their.kind if isinstance(their, Raised) else repr(our) == repr(their)


@pytest.mark.parametrize(("space", "observation"), [(FLOATS, "np.full((2, 3), 0.1)"), (BYTES, "[[300] * 3] * 2")])
def test_an_observation_of_another_type_is_left_uncast_as_by_subproc_vec_env(run, space, observation):
    our, their = (observing(run, kind, space, observation) for kind in (SB3, "SubprocVecEnv"))
    np.testing.assert_array_equal(our, their, strict=True)


@pytest.mark.parametrize(("space", "observation"), [(BYTES, "np.full((2, 3), 0.5)"), (BYTES, "None"), (FLOATS, "None")])
def test_what_a_learners_buffer_would_turn_into_zeros_or_nan_is_an_error(run, space, observation):
    our, their = (observing(run, kind, space, observation) for kind in (SB3, "SubprocVecEnv"))
    assert (our.kind, "env 2" in our.message) == ("ValueError", True)
    assert their.kind == "ValueError" if observation == "None" else their.dtype == np.float64


def test_one_bare_number_is_no_batch_of_actions(run):
    main = """
        batch = Batch([Counting] * 4)
        batch.reset()
        batch.raw.step(0)
    """
    assert [run(kind, main)[0].kind for kind in (GYMNASIUM, "AsyncVectorEnv")] == ["TypeError"] * 2


@both
@pytest.mark.parametrize("method", [None, "fork", "forkserver", "spawn"])
def test_the_start_method_that_is_named_is_the_one_that_runs(run, ours, method):
    world = """
        class Env(Counting):
            def origin(self):
                words = open("/proc/self/cmdline").read()
                return next((name for name in ("forkserver", "spawn") if f"multiprocessing.{name}" in words), "fork")
    """
    main = f"""
        batch = Batch([world.Env] * 4, start_method={method!r})
        show([*batch.call("origin"), batch.raw._pool.start_method])
    """
    assert run(ours, main, world=world) == [[method or {GYMNASIUM: "fork", SB3: "forkserver"}[ours]] * 5]
