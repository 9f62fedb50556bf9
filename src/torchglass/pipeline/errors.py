"""How the options are refused."""

from __future__ import annotations

import difflib
from collections.abc import Iterable


class OptionError(ValueError):
    """The options are wrong, whatever the function does. The message names the cause and the next step."""


def unknown(kind: str, name: str, choices: Iterable[str], otherwise: str) -> OptionError:
    def likeness(choice: str) -> tuple[float, bool]:
        """Among short names many tie, and a slip is seldom in the first letter."""
        typed, meant = name[:100].lower(), choice.lower()
        return difflib.SequenceMatcher(None, typed, meant).ratio(), typed[:1] == meant[:1]

    closest = max(choices, key=likeness, default="")
    suggestion = f" Did you mean {closest!r}?" if closest and likeness(closest)[0] >= 0.5 else ""
    return OptionError(f"no {kind} {name!r}.{suggestion} {otherwise}")
