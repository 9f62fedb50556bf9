"""Environment variables for a process that has yet to import PyTorch. This module must not."""

KERNELS_WITH_SYMBOLS = {"AOT_INDUCTOR_DEBUG_COMPILE": "1"}
"""Despite its name, this has Inductor build every CPU kernel with `-O0 -g`."""
