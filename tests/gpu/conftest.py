"""These tests run real Triton kernels: on a GPU, with and without CUDA graphs, and in Triton's interpreter."""

import importlib.util
import shutil
from pathlib import Path

import pytest
import torch
from support import before_torch, write

SETUPS = {
    "interpreted": 'import interpreted\nDEVICE, MODE = "cpu", None',
    "cuda": 'DEVICE, MODE = "cuda", None',
    "cuda-graphs": 'DEVICE, MODE = "cuda", "reduce-overhead"',
}


@pytest.fixture(params=SETUPS)
def folder(request, tmp_path):
    """A folder whose module `setting` has the device and the mode to compile with."""
    if importlib.util.find_spec("triton") is None:
        pytest.skip("needs Triton")
    if before_torch("2.8"):
        pytest.skip("needs torch 2.8")
    if request.param != "interpreted" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    shutil.copy(Path(__file__).with_name("interpreted.py"), tmp_path)
    write(tmp_path / "setting.py", SETUPS[request.param])
    return tmp_path
