"""Under `generate()`, the first call has the whole prompt, and each later call has one token.

One variant for each is normal.
"""

from __future__ import annotations

from torchglass.diagnosis.compile_context import Context
from torchglass.diagnosis.findings import Advice
from torchglass.diagnosis.rules.detectors.changes import Change
from torchglass.diagnosis.rules.detectors.recompiles import Recompiles


def advise(found: Recompiles, context: Context) -> Advice | None:
    def is_the_turn(change: Change) -> bool:
        lengths = [value for value in change.differing if value[1:] == ("size", 1) or "position" in value.name]
        sizes = {facts[value].value for facts in (change.before, change.after) for value in lengths if value in facts}
        return "1" in sizes or any(value.name.endswith("is_initialized") for value in change.differing)

    if not (found.call.is_generating and len(found.changes) <= 2 and all(map(is_the_turn, found.changes))):
        return None
    meaning = "the first call has the whole prompt, and each later one a single token"
    return Advice(
        "nothing needs to change: one variant for the prompt and one for later tokens is normal",
        meaning,
        is_normal=True,
    )
