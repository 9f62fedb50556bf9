"""The checks behind `numerics=`: where a NaN is born, and where compiled code parts from eager.

This package decides what to replay and what to report. `torchglass.dynamo.numerics` does the replaying.
"""

from __future__ import annotations

import contextlib

from torchglass.dynamo.releases import is_before
from torchglass.dynamo.watcher import torch_version
from torchglass.numerics.ledger import Ledger

SINCE = "2.8"


def checking(checks: tuple[str, ...], ledger: Ledger) -> contextlib.AbstractContextManager[None]:
    """Check each graph that is compiled from now on, for as long as the context lasts."""
    if is_before(torch_version(), SINCE):
        raise LookupError(f"they need torch {SINCE} or later, and this is {torch_version()}")
    # Not at the top: a recording without checks must not depend on the parts of PyTorch that they use.
    from torchglass.numerics.watch import watching

    return watching(checks, ledger)
