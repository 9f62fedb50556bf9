"""One of Inductor's compile workers died, as when it runs out of memory."""

from __future__ import annotations

from torchglass.formats.errors import Fault
from torchglass.rules.advice import Advice
from torchglass.rules.compile_error import CompileError
from torchglass.rules.context import Context

EXAMPLE = """
 import concurrent.futures
 import multiprocessing
 import os
 import torch

 def backend(graph, inputs):
-    with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
-        pool.submit(os._exit, 1).result()
     return graph

 def double(x):  # reported
     return x * 2

 print(torch.compile(double, backend=backend)(torch.ones(2)))
"""
LOOKALIKES = ({"os._exit, 1": 'int, "one"'},)


def advise(error: CompileError, context: Context) -> Advice | None:
    if error.text.fault is not Fault.DEAD_WORKER:
        return None
    return Advice(
        "run with TORCHINDUCTOR_COMPILE_THREADS=1, which compiles in the main process and shows the worker's own error"
    )
