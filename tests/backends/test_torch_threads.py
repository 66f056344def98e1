import pytest
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import ConvertCallback

from vecbackends import OneThreadCallback, on_one_torch_thread, one_torch_thread, torch_threads


@pytest.fixture(autouse=True)
def _three_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(3)
    yield
    torch.set_num_threads(before)


def test_the_threads_come_back_after_an_error():
    with pytest.raises(KeyError, match="1"), one_torch_thread():
        raise KeyError(torch.get_num_threads())
    assert torch.get_num_threads() == 3


@pytest.mark.parametrize(("stops_after", "updates"), [(99, [3, 3]), (6, [3])])
def test_ppo_collects_on_one_thread_and_learns_on_all(stops_after, updates):
    model, collecting, learning = PPO("MlpPolicy", "CartPole-v1", n_steps=4, batch_size=4), [], []
    model.train = lambda: learning.append(torch.get_num_threads())

    def goes_on(*_):
        collecting.append(torch.get_num_threads())
        return len(collecting) < stops_after

    model.learn(8, callback=[OneThreadCallback(), ConvertCallback(goes_on)])
    assert (set(collecting), learning, torch.get_num_threads()) == ({1}, updates, 3)


@pytest.mark.linux
@pytest.mark.skipif(not torch.backends.mkl.is_available(), reason="This build of torch has no MKL.")
def test_mkl_still_chooses_its_threads_afterwards_which_set_num_threads_alone_ends():
    mkl = torch_threads._library()
    mkl.MKL_Set_Dynamic(1)
    with one_torch_thread():
        assert mkl.mkl_serv_get_dynamic() == 0
    assert mkl.mkl_serv_get_dynamic() == 1


@pytest.mark.parametrize(
    ("given", "count"), [(None, 1), (ConvertCallback(None), 2), ([ConvertCallback(None)] * 2, 3), (print, 2)]
)
def test_the_callback_goes_beside_whatever_learn_takes(given, count):
    *others, ours = OneThreadCallback.added_to(given)
    assert ([type(own) for own in others], type(ours)) == ([ConvertCallback] * (count - 1), OneThreadCallback)


def test_a_loop_has_one_thread_until_it_ends_or_is_left():
    before = torch.get_num_threads()
    for _ in on_one_torch_thread(range(3)):
        inside = torch.get_num_threads()
        break
    assert (inside, torch.get_num_threads()) == (1, before)
