"""Asks IPython about the notebook that this process serves, if it serves one."""

from __future__ import annotations

import re
import sys
from typing import Any, NamedTuple


class Cell(NamedTuple):
    title: str
    """Such as "Cell [3]"."""
    typed: str
    """The cell with its magics as the user wrote them, line for line. It is empty if that is not known."""


def shell() -> Any:
    """Return IPython's shell, or None outside one."""
    return getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()


def only_calls_a_magic(code: str) -> bool:
    """Say whether code is what IPython makes of a cell that begins with a magic. The user has not written it."""
    return code.lstrip().startswith("get_ipython().run_cell_magic(") and "\n" not in code.strip()


def cell_in(file: str, text: str) -> Cell | None:
    """Describe the cell that IPython keeps under a file's name. `text` is the Python that it made of the cell."""
    running = shell()
    named = running and getattr(running.compile, "format_code_name", lambda file: None)(file)
    if not (named and (number := re.search(r"\d+", named[1]))):
        return None
    inputs = getattr(running.history_manager, "input_hist_raw", [])
    typed = "".join(inputs[int(number[0]) :][:1])
    return Cell(f"Cell [{number[0]}]", _line_for_line(typed, text))


def _line_for_line(typed: str, text: str) -> str:
    """Return the typed lines if they differ from those that ran only where IPython has replaced a magic."""
    ran, lines = text.rstrip().split("\n"), typed.rstrip().split("\n")
    dropped, kept = lines[: -len(ran)], lines[-len(ran) :]
    if "".join(dropped).strip() or len(kept) != len(ran) or kept == ran:
        return ""
    pairs = zip(kept, ran, strict=True)
    is_same = all(ours == theirs or "get_ipython()" in theirs or not theirs.strip() for ours, theirs in pairs)
    return "\n".join(kept) + "\n" if is_same else ""
