"""Compares two graphs, or two wrappers with their kernels, with no regard to names, paths or comments."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterator

_COMMENT = re.compile(r"\s*(?:#(?!\s*(?:pragma|include|define|if|else|endif))|//).*")
_NOISE = re.compile(
    r"""(?<=['"])(?:[A-Za-z]:)?[/\\][^'"\n]*(?=['"])"""  # A path.
    r"|\b[a-z0-9]{52}\b|\b[0-9A-F]{64}\b|\b0x[0-9a-f]{8,}\b"  # A key of a cache, or an address.
    r"|(?<=cuda[:(])\d+|(?<=index=)\d+|(?<=_device\()\d+|(?<=_DeviceGuard\()\d+|(?<=get_raw_stream\()\d+"
    r"|;  (?:\w+ = )+None$"
)
_BOUND = re.compile(r"^\s*((?:\w+, ?)*\w+),?(?:: \".*?\")? = ")
_PARAMETER = re.compile(r"[(,] ?(\w+)(?= ?[:,)])")
_WORD = re.compile(r"(?<![\w.])[^\W\d]\w*\b(?!=[^=])")
_SYMBOL = re.compile(r"[su]\d+")
_MOST_ALIGNED = 4000
"""Lines. Aligning takes quadratic time at worst, so what differs beyond this is shown as one block."""


class Code:
    def __init__(self, text: str) -> None:
        self.lines = [line.rstrip() for line in text.split("\n") if line.strip() and not _COMMENT.fullmatch(line)]
        bare = [_NOISE.sub("", line) for line in self.lines]
        numbers: dict[str, str] = {}
        for line in bare:
            bound = _BOUND.match(line)
            names = _PARAMETER.findall(line) if line.lstrip().startswith("def ") else []
            for name in (*names, *(re.findall(r"\w+", bound[1]) if bound else ())):
                numbers.setdefault(name, f"%{len(numbers)}")

        def numbered(word: re.Match[str]) -> str:
            return (
                numbers.setdefault(word[0], f"%{len(numbers)}")
                if _SYMBOL.fullmatch(word[0])
                else numbers.get(word[0], word[0])
            )

        self.wired = [_WORD.sub(numbered, line) for line in bare]
        """Each name replaced by its place in the order of definition."""

    @property
    def anonymous(self) -> list[str]:
        """One more operation shifts every later number, so lines are aligned without them."""
        return [re.sub(r"%\d+", "%", line) for line in self.wired]


def changed_lines(old: Code, new: Code) -> list[str]:
    """Each starts with `-` or `+`. Empty if the two do the same."""
    if old.wired == new.wired:
        return []
    blocks = list(_blocks(old.anonymous, new.anonymous)) or list(_blocks(old.wired, new.wired))
    return [
        f"{sign} {line.strip()}"
        for removed, added in blocks
        for sign, lines in (("-", old.lines[removed]), ("+", new.lines[added]))
        for line in lines
    ]


def _blocks(old: list[str], new: list[str]) -> Iterator[tuple[slice, slice]]:
    shorter = min(len(old), len(new))
    start = next((n for n in range(shorter) if old[n] != new[n]), shorter)
    tail = next((n for n in range(shorter - start) if old[~n] != new[~n]), shorter - start)
    old, new = old[start : len(old) - tail], new[start : len(new) - tail]
    if max(len(old), len(new)) > _MOST_ALIGNED:
        yield slice(start, start + len(old)), slice(start, start + len(new))
        return
    for tag, a, b, c, d in difflib.SequenceMatcher(None, old, new).get_opcodes():
        if tag != "equal":
            yield slice(start + a, start + b), slice(start + c, start + d)
