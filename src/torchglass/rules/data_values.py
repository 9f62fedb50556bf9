"""Finds the line that made a value which depends on a tensor's data."""

from __future__ import annotations

import re

from torchglass.dump import events
from torchglass.dump.history import Compile
from torchglass.formats.stacks import Place, nearest_of_user


def made_at(compile: Compile, condition: str = "") -> Place | None:
    """Return the line that made a symbol in the condition or, without one, the line if only one made any."""
    symbols = set(re.findall(r"\w+", condition))
    made = [shape for shape in compile.of(events.Shape) if shape.what == "create_unbacked_symbol"]
    places = [
        nearest_of_user(shape.stack) for shape in made if not condition or str(shape.details.get("symbol")) in symbols
    ]
    return places[-1] if places and (condition or len(set(places)) == 1) else None
