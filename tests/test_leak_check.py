"""The check that most tests end with must find a leak, and must not blame a test for another one's files."""

import os
import tempfile
import threading
from functools import partial
from pathlib import Path

import pytest

import support

pytestmark = pytest.mark.linux


@pytest.fixture
def block():
    """Makes a file in /dev/shm that no process has mapped."""
    made = []

    def make(prefix):
        made.append(Path("/dev/shm", f"{prefix}-{os.urandom(4).hex()}"))
        made[-1].touch()
        return made[-1]

    yield make
    for path in made:
        path.unlink(missing_ok=True)


def test_a_block_that_stays_is_a_leak(block, monkeypatch):
    monkeypatch.setattr(support, "files_that_stay", partial(support.files_that_stay, patience_s=0.1))
    ours = Path(tempfile.gettempdir()).name
    with pytest.raises(AssertionError, match="/dev/shm/"), support.nothing_left():
        block(ours)


def test_blocks_of_other_tests_are_no_leak(block):
    with support.nothing_left():
        named, nameless = block("tests-elsewhere"), block("psm")
        threading.Timer(2.5, nameless.unlink).start()
    assert (named.exists(), nameless.exists()) == (True, False)
