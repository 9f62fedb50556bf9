import gc

import pytest
from support import before_torch


@pytest.fixture(autouse=True)
def seeded_on_one_thread():
    """A replay is thousands of tiny operations, between which a second thread only spins."""
    if before_torch("2.8"):
        pytest.skip("the checks need torch 2.8")
    import torch

    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    yield
    torch.set_num_threads(threads)


@pytest.fixture(autouse=True, scope="module")
def collector_spared():
    """Or a tenth of the time goes into searching PyTorch's modules for garbage."""
    gc.freeze()
    yield
    gc.unfreeze()


@pytest.fixture
def inductor(kernel_cache, monkeypatch):
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(kernel_cache))
