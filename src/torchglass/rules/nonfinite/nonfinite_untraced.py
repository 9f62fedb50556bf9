"""A result is not finite, and the replay did not find the operation that made it so."""

from torchglass.rules.advice import Advice
from torchglass.rules.context import Context
from torchglass.rules.nonfinite import TracedValue


def advise(found: TracedValue, context: Context) -> Advice | None:
    fix = "record again with `--stage captured`, which runs the graph one operation at a time"
    return Advice(fix) if found.event.untraced else None
