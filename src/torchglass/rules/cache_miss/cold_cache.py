"""PyTorch's caches on disk had no entry for a graph, as in every first run."""

from torchglass.dump.events import CacheLookup
from torchglass.rules.advice import Advice
from torchglass.rules.context import Context

NEEDS = "a second run, for its `+` lines to find the cache filled"
EXAMPLE = """
 import os
 import tempfile

-os.environ["TORCHINDUCTOR_CACHE_DIR"] = tempfile.mkdtemp()
+os.environ["TORCHINDUCTOR_CACHE_DIR"] = os.path.abspath("compile_cache")

 import torch

 @torch.compile  # reported
 def square(x):
     return x @ x

 print(square(torch.ones(2, 2)))
"""
LOOKALIKES = ({"@torch.compile": '@torch.compile(backend="aot_eager")'},)


def advise(lookup: CacheLookup, context: Context) -> Advice | None:
    fix = (
        "a second run reuses them if TORCHINDUCTOR_CACHE_DIR names a folder that is kept between runs. "
        "If a rerun misses too, `torchglass diff` on the two dumps shows what changed"
    )
    return Advice(fix) if lookup.state == "miss" else None
