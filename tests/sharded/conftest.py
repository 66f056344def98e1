import pytest

import programs
from support import environment


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """See `programs.runner`."""
    with programs.runner(tmp_path_factory.mktemp("programs"), environment()) as run:
        yield run
