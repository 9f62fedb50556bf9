"""Imported before a compile, this has Inductor write Triton kernels for the CPU, and Triton interpret them."""

import os

os.environ["TRITON_INTERPRET"] = "1"

import torch.utils._triton
from torch._inductor import config

config.cpu_backend, config.compile_threads = "triton", 1
# PyTorch would ask the GPU's driver for this part of its cache keys.
torch.utils._triton.triton_hash_with_backend = lambda: "interpreted"
