"""PyTorch's caches on disk had no entry for a graph, as in every first run."""

from torchglass.dump.events import CacheLookup
from torchglass.rules.advice import Advice
from torchglass.rules.context import Context


def advise(lookup: CacheLookup, context: Context) -> Advice | None:
    fix = (
        "a second run reuses them if TORCHINDUCTOR_CACHE_DIR names a folder that is kept between runs. "
        "If a rerun misses too, `torchglass diff` on the two dumps shows what changed"
    )
    return Advice(fix) if lookup.state == "miss" else None
