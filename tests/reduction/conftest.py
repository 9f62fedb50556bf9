import multiprocessing.forkserver

import pytest
from support import before_torch


@pytest.fixture(autouse=True, scope="module")
def own_fork_server():
    """A process has one fork server, and other tests preload other modules in it."""
    if before_torch("2.8"):
        pytest.skip("`reduce` needs torch 2.8")
    multiprocessing.forkserver._forkserver._stop()
    yield
    multiprocessing.forkserver._forkserver._stop()
