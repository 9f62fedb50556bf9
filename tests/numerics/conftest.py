import pytest
from support import before_torch


@pytest.fixture(autouse=True)
def seeded():
    if before_torch("2.8"):
        pytest.skip("the checks need torch 2.8")
    import torch

    torch.manual_seed(0)


@pytest.fixture
def inductor(kernel_cache, monkeypatch):
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(kernel_cache))
