"""CUDA's devices and graphs. No GPU runs here, so the calls into CUDA itself are replaced."""

from types import SimpleNamespace

import pytest
import torch

from vecbench.training.watch import gpu


@pytest.fixture
def cuda(monkeypatch):
    state = SimpleNamespace(is_capturing=False, waited=[])
    for name, function in {
        "is_initialized": lambda: True,
        "is_current_stream_capturing": lambda: state.is_capturing,
        "device_count": lambda: 3,
        "memory_reserved": lambda device: 2**21 * (device == 1),
        "synchronize": state.waited.append,
    }.items():
        monkeypatch.setattr(torch.cuda, name, function)
    return state


def test_it_waits_for_the_devices_in_use_and_never_during_a_capture(cuda):
    gpu.wait()
    cuda.is_capturing = True
    gpu.wait()
    assert cuda.waited == [1]


def test_an_optimizer_in_a_graph_steps_at_each_replay_and_not_in_its_capture(cuda):
    class Graph:
        def capture_end(self):
            cuda.is_capturing = False

        def replay(self):
            pass

    (graphs := gpu.Graphs((updates := []).append)).watch(SimpleNamespace(CUDAGraph=Graph))
    learning, acting = Graph(), Graph()
    graphs.note_step("warming up")
    cuda.is_capturing = True
    graphs.note_step("in the graph")
    learning.capture_end()
    acting.capture_end()
    assert updates == ["warming up"]
    for graph in (learning, acting, learning):
        graph.replay()
    assert updates == ["warming up", "in the graph", "in the graph"]


def test_torchs_graphs_have_the_methods_that_are_watched_and_take_weak_references():
    kind = torch.cuda.graphs.CUDAGraph
    assert ({"capture_end", "replay"} <= set(vars(kind)), kind.__weakrefoffset__ != 0) == (True, True)
