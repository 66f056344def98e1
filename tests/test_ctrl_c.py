"""Ctrl-C reaches a whole console or process group. On Windows it also ends each wait with `InterruptedError`."""

import subprocess
import sys
from pathlib import Path

import pytest

from support import START_METHODS, environment, nothing_left

PRESS = """
import ctypes, os, signal, sys, threading, time

def press_ctrl_c():
    os.kill(0, getattr(signal, "CTRL_C_EVENT", signal.SIGINT))

def listen(handler):  # A job in the background inherits Ctrl-C as ignored.
    signal.signal(signal.SIGINT, handler)
    if sys.platform == "win32":
        ctypes.windll.kernel32.SetConsoleCtrlHandler(None, False)
"""
TRAINS = """
from sharded_envs import Counting
from vecbackends import ShardedVectorEnv

class Pressing(Counting):
    def step(self, action):
        if action:
            time.sleep(0.5)
            press_ctrl_c()
            time.sleep(1)
        return super().step(action)

if __name__ == "__main__":
    listen({handler})
    env = ShardedVectorEnv([Pressing] * 2, workers=2, **{options})
    env.reset()
    try:
        if env.batch_size:
            env.send([0, 1], [0, 1])
            env.recv()
        else:
            env.step([0, 1])
    finally:
        time.sleep(0.5)
        print([own.is_alive() for own in env.processes])
"""
SUPERVISES = """
from multiprocessing import Pipe
from vecbench.host import supervisor

SAVES = PRESS + "listen(lambda *_: None); time.sleep(1); press_ctrl_c(); time.sleep(1); open('saved', 'w')"
(link, _), (lifeline, runners) = Pipe(), Pipe()
threading.Thread(target=lambda: (runners.recv_bytes(), runners.recv_bytes(), runners.close()), daemon=True).start()
supervisor.supervise_command([sys.executable, "-c", SAVES], link, lifeline)
"""


def run(source):
    Path("script.py").write_text(f"{PRESS}\nPRESS = {PRESS!r}\n{source}")
    apart = {"creationflags": subprocess.CREATE_NO_WINDOW} if sys.platform == "win32" else {"start_new_session": True}
    with nothing_left(within_s=30):
        command = [sys.executable, "script.py"]
        return subprocess.run(command, env=environment(), capture_output=True, text=True, timeout=120, **apart)


@pytest.mark.parametrize("method", START_METHODS)
def test_it_gives_one_traceback_and_the_workers_outlive_it(method):
    done = run(TRAINS.format(handler="signal.default_int_handler", options={"start_method": method}))
    assert (done.stderr.count("Traceback"), done.stderr.count("KeyboardInterrupt")) == (1, 1), done.stderr
    assert done.stdout == "[True, True]\n"


@pytest.mark.parametrize("options", [{}, {"transport": "pipe"}, {"batch_size": 2}])
def test_a_step_goes_on_if_the_script_handles_it(options):
    done = run(TRAINS.format(handler="lambda *_: print('heard')", options=options))
    assert (done.stdout, done.stderr) == ("heard\n[True, True]\n", "")


def test_a_supervisor_lets_its_server_handle_it():
    done = run(SUPERVISES)
    assert (done.stderr, Path("saved").exists()) == ("", True)
