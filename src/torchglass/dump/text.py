"""Puts text that we do not control into comments and sentences."""

from __future__ import annotations

import re
import textwrap


def one_line(text: str, limit: int = 200) -> str:
    """Remove line breaks and control characters, so that the text can neither end a comment nor steer a terminal."""
    line = text.strip()
    if not line.isprintable():
        line = re.sub(r"\s*[\r\n]\s*", " ", line)
        line = "".join(character if character.isprintable() else ascii(character)[1:-1] for character in line)
    return line if len(line) <= limit else line[: limit - 3] + "..."


def comment(text: str) -> list[str]:
    """A paragraph as lines of Python comment."""
    lines = textwrap.wrap(one_line(text, 2000), 110, break_long_words=False, break_on_hyphens=False)
    return [f"# {line}" for line in lines]


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def duration(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds >= 100 else f"{seconds:.1f} s" if seconds >= 0.095 else f"{seconds:.2f} s"


def short_duration(seconds: float) -> str:
    for unit, size in (("s", 1), ("ms", 1e-3)):
        if seconds >= size:
            return f"{seconds / size:.3g} {unit}" if seconds < 1000 else f"{seconds:.0f} s"
    return f"{seconds * 1e6:.0f} us"
