"""Wraps the long statements of a printed graph, and joins them again for the parsers.

Wrapping adds only line breaks, so the text keeps its syntax tree. A statement becomes

    name: "f32[4]" = torch.function(
        first, second,
        third
    )
    first = second = \\
        third = None
"""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator, Sequence

WIDTH = 120

_INDENT = " " * 4
_RELEASE = re.compile(r"(?:\w+ = )+(?:None|\\)")
_TOKEN = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|[()\[\]{}#]|, """)


def wrapped(text: str) -> str:
    return "\n".join(_wrapped(line) if len(line) > WIDTH else line for line in text.split("\n"))


def unwrapped(text: str) -> str:
    """Return the text with each statement on one line, as PyTorch printed it."""
    return "\n".join(line for _, line in statements(text))


def statements(text: str) -> Iterator[tuple[range, str]]:
    """Yield each line with its number, counted from 1. A wrapped statement is joined, and has all its numbers."""
    lines, start = text.split("\n"), 0
    while start < len(lines):
        line, end = lines[start], start + 1
        if line.endswith(("(", "[")) and (closing := _closing_line(lines, start)):
            line += " ".join(each.strip() for each in lines[end:closing]) + lines[closing].strip()
            end = closing + 1
        if end < len(lines) and lines[end].endswith(("None", "\\")) and (releases := _releases(lines, end, line)):
            line += ";  " + " ".join(each.removesuffix(" \\") for each in releases)
            end += len(releases)
        yield range(start + 1, end + 1), line
        start = end


def lines_of_code(lines: Sequence[str]) -> int:
    """Count the lines of one wrapped statement that come before its releases."""
    closings = (f"{_indent_of(lines[0])}{bracket}" for bracket in ")]")
    return 1 + max((at for closing in closings for at, line in enumerate(lines) if line.startswith(closing)), default=0)


def _indent_of(line: str) -> str:
    return line[: len(line) - len(line.lstrip())]


def _is_statement(line: str) -> bool:
    return line.startswith(" ") and not line.lstrip().startswith(("#", "def ", "class ")) and not line.isspace()


def _closing_line(lines: list[str], start: int) -> int | None:
    """Find the end of a wrapped call. A list with comments is PyTorch's own, and stays as it is."""
    indent, end = _indent_of(lines[start]), start + 1
    while end < len(lines) and lines[end].startswith(indent + _INDENT) and not _has_comment(lines[end]):
        end += 1
    is_closed = end < len(lines) and lines[end].startswith((f"{indent})", f"{indent}]"))
    return end if is_closed and _is_statement(lines[start]) else None


def _has_comment(line: str) -> bool:
    return "#" in line and "#" in _TOKEN.findall(line)


def _releases(lines: list[str], start: int, statement: str) -> list[str]:
    """Return the lines from `start` on that free the values which `statement` used last."""
    if not _is_statement(statement) or _indent_of(lines[start]) != _indent_of(statement):
        return []
    found = []
    for line in (lines[at].strip() for at in range(start, len(lines))):
        if not _RELEASE.fullmatch(line):
            break
        found.append(line)
        if line.endswith("None"):
            return found
    return []


@functools.lru_cache(2**12)  # The stages of a graph have most of their lines in common.
def _wrapped(line: str) -> str:
    if not _is_statement(line) or _has_comment(line):
        return line
    indent, (code, _, releases) = _indent_of(line), line.rpartition(";  ")
    if not _RELEASE.fullmatch(releases):
        code, releases = line, ""
    rows = _with_open_brackets(code, indent) if len(code) > WIDTH else [code]
    if releases:
        *names, last = releases.removesuffix(" = None").split(" = ")
        first, *rest = _filled([*(f"{name} =" for name in names), f"{last} = None"], WIDTH - len(indent) - 6)
        rows.append(indent + f" \\\n{indent}{_INDENT}".join([first, *rest]))
    return "\n".join(rows)


def _with_open_brackets(code: str, indent: str) -> list[str]:
    """Put the contents of the longest pair of brackets on lines of their own."""
    pairs, opened = [], []
    for token in _TOKEN.finditer(code):
        if token[0] in "([{":
            opened.append(token.end())
        elif token[0] in ")]}" and opened:
            start = opened.pop()
            pairs += [(start, token.start())] if not opened and token[0] != "}" else []
    start, end = max(pairs, key=lambda pair: pair[1] - pair[0], default=(0, 0))
    if start == end:
        return [code]
    room = WIDTH - len(indent + _INDENT)
    items = [part for item in _items(code[start:end], 0) for part in (_items(item) if len(item) > room else [item])]
    return [code[:start], *(indent + _INDENT + row for row in _filled(items, room)), indent + code[end:]]


def _items(text: str, deepest: float = float("inf")) -> list[str]:
    """Cut after each comma that is in no string, and in no more brackets than `deepest`."""
    items, depth, start = [], 0, 0
    for token in _TOKEN.finditer(text):
        depth += (token[0] in "([{") - (token[0] in ")]}")
        if token[0] == ", " and depth <= deepest:
            items.append(text[start : token.end() - 1])
            start = token.end()
    return [*items, text[start:]]


def _filled(words: list[str], room: int) -> list[str]:
    rows = words[:1]
    for word in words[1:]:
        if len(rows[-1]) + 1 + len(word) <= room:
            rows[-1] += f" {word}"
        else:
            rows.append(word)
    return rows
