"""Shows an edit as a diff.

`fix` writes edits with LibCST, which a report cannot count on. This gives the same code from the same changes, though
a comment or an empty line may end up elsewhere.
"""

from __future__ import annotations

import ast
import difflib
import itertools
import re
import textwrap
from collections.abc import Iterator
from typing import NamedTuple

from torchglass.analysis import NotApplicable, syntax
from torchglass.rules import edits
from torchglass.rules.edits import Anchor, Edit, Position

_CONTEXT = 2
_INDENT = " " * 4
_SETTING = re.compile(r"torch\.[\w.]*(config|decomposition|lowering)\.")


class Row(NamedTuple):
    sign: str
    """One of "+", "-" and " ". It is empty for the gap between two parts of the diff."""
    line: int | None
    """In the file as it was recorded."""
    text: str


def rows_of(edit: Edit, shown: str) -> list[Row]:
    """Return the diff, or nothing if it cannot be made. `shown` is the file line for line as the user knows it."""
    if (text := edited_text(edit)) is None:
        return []
    old, new, known = (each.rstrip("\n").split("\n") for each in (edit.source, text, shown))
    rows = []
    for part in difflib.SequenceMatcher(None, old, new, autojunk=False).get_grouped_opcodes(_CONTEXT):
        rows.append(Row("", None, ""))
        for change, old_start, old_end, new_start, new_end in part:
            lines = enumerate(known[old_start:old_end], old_start + 1)
            rows += [Row(" " if change == "equal" else "-", number, line) for number, line in lines]
            rows += [Row("+", None, line) for line in new[new_start:new_end] if change != "equal"]
    return rows[1:]


def edited_text(edit: Edit) -> str | None:
    """Return the file with the edit made, or None if that gives no valid Python."""
    if not edit.changes or (tree := syntax.parse(edit.source)) is None:
        return None
    for stand_in in ("", "pass"):  # A block may need a statement in place of the one that is removed.
        try:
            text = _Editor(edit.source, tree, stand_in).text_with(edit.changes)
        except NotApplicable:
            return None
        if syntax.parse(text):
            return text
    return None


class _Splice(NamedTuple):
    start: Position
    end: Position
    text: str


class _Editor:
    """Holds the text that each of the file's lines has become, so that positions stay valid while others change."""

    def __init__(self, source: str, tree: ast.Module, stand_in: str) -> None:
        self._tree, self._stand_in = tree, stand_in
        self._lines = source.split("\n")
        self._rows = [f"{line}\n" for line in self._lines]

    def text_with(self, changes: tuple[edits.Change, ...]) -> str:
        splices = sorted((each for change in changes for each in self._splices(change)), key=lambda each: each[:2])
        if any(first.end > second.start for first, second in itertools.pairwise(splices)):
            raise NotApplicable("its changes overlap")
        for (first, start), (last, end), text in reversed(splices):
            before, after = self._rows[first - 1].encode()[:start], self._rows[last - 1].encode()[end:]
            self._rows[first - 1 : last] = [before.decode() + text + after.decode(), *[""] * (last - first)]
        of_lines = [each for each in reversed(changes) if not isinstance(each, edits.Declare)]
        # An inner statement comes first, and what is put before a statement goes above its new `if`.
        for change in sorted(of_lines, key=lambda x: (-x.anchor.start[0], isinstance(x, edits.Precede))):
            self._change_lines(change)
        for declaration in (each for each in changes if isinstance(each, edits.Declare)):
            self._declare(declaration)
        return "".join(self._rows)[:-1]

    def _splices(self, change: edits.Change) -> Iterator[_Splice]:
        match change:
            case edits.Replace(Anchor(start, end, is_expression=True), text):
                yield _Splice(start, end, text)
            case edits.Replace(Anchor(start, end), text):
                self._statement(change.anchor)
                if self._lines[start[0] - 1].lstrip().startswith("elif"):
                    text = "else:\n" + textwrap.indent(text, _INDENT)
                yield _Splice(start, end, textwrap.indent(text, self._indent(start[0])).lstrip())
            case edits.Wrap(Anchor(start, end), text):
                name, _, rest = text.partition("(")
                yield _Splice(start, start, f"{name}(")
                yield _Splice(end, end, rest if rest == ")" else f", {rest}")
            case edits.Pass(anchor, text):
                yield self._argument(anchor, text)

    def _argument(self, anchor: Anchor, text: str) -> _Splice:
        calls = (each for each in ast.walk(self._tree) if isinstance(each, ast.Call) and Anchor.of(each) == anchor)
        if (call := next(calls, None)) is None:
            return _Splice(anchor.end, anchor.end, f"({text})")
        name, _, value = text.partition("=")
        if given := next((Anchor.of(each.value) for each in call.keywords if each.arg == name), None):
            return _Splice(given.start, given.end, value)
        line, column = anchor.end[0], anchor.end[1] - 1
        inside = "\n".join(
            [*self._lines[anchor.start[0] - 1 : line - 1], self._lines[line - 1].encode()[:column].decode()]
        )
        if inside.rstrip().endswith(",") and inside.rstrip(" ").endswith("\n"):
            return _Splice((line, 0), (line, 0), f"{self._indent(line - 1)}{text},\n")
        return _Splice((line, column), (line, column), text if inside.rstrip().endswith(("(", ",")) else f", {text}")

    def _change_lines(self, change: edits.NodeChange) -> None:
        first, last = change.anchor.start[0], change.anchor.end[0]
        indent = self._indent(first)
        match change:
            case edits.Remove(anchor):
                self._statement(anchor)
                self._clear(first, last)
                self._insert(first, self._stand_in, indent)
            case edits.Undecorate():
                self._clear(first, last)
            case edits.Decorate(_, text):
                self._insert(first, f"@{text}", indent)
            case edits.Precede(anchor, text):
                decorators = getattr(self._statement(anchor), "decorator_list", ())
                self._insert(min([first, *(each.lineno for each in decorators)]), text, indent)
            case edits.Guard(anchor, test):
                self._statement(anchor)
                self._reindent(first, last, indent, indent + _INDENT)
                self._insert(first, f"if {test}:", indent)
            case edits.Unguard(anchor, test) if isinstance(statement := self._statement(anchor), ast.If):
                body = Anchor.of(*statement.body)
                if body.start[0] == test.end[0] or self._lines[first - 1].lstrip().startswith("elif"):
                    raise NotApplicable("its `if` has no lines of its own")
                self._clear(first, test.end[0])
                self._clear(body.end[0] + 1, last)
                self._reindent(first, last, self._indent(body.start[0]), indent)
            case _ if not isinstance(change, edits.Replace | edits.Wrap | edits.Pass):
                raise NotApplicable("it has a kind of change that cannot be shown")

    def _declare(self, declaration: edits.Declare) -> None:
        above = [each for each in self._tree.body if (each.end_lineno or 0) < declaration.before]
        if declaration.text in map(ast.unparse, above):
            return
        heading = [
            each for each in above if _is_heading(each, with_settings=not declaration.text.startswith("import "))
        ]
        if heading:
            self._rows[(heading[-1].end_lineno or 0) - 1] += f"{declaration.text}\n"
        else:
            self._insert(1, declaration.text, "")

    def _statement(self, anchor: Anchor) -> ast.stmt:
        """Return the statement at an anchor, which must have its lines to itself."""
        statements = (each for each in ast.walk(self._tree) if isinstance(each, ast.stmt))
        found = next((each for each in statements if Anchor.of(each).start == anchor.start), None)
        rest = self._lines[anchor.end[0] - 1].encode()[anchor.end[1] :].strip()
        if found is None or anchor.start[1] != len(self._indent(anchor.start[0])) or rest.startswith(b";"):
            raise NotApplicable("it shares its line with another statement")
        return found

    def _indent(self, line: int) -> str:
        text = self._lines[line - 1]
        return text[: len(text) - len(text.lstrip())]

    def _insert(self, line: int, text: str, indent: str) -> None:
        self._rows[line - 1] = textwrap.indent(text and f"{text}\n", indent) + self._rows[line - 1]

    def _clear(self, first: int, last: int) -> None:
        self._rows[first - 1 : last] = [""] * (last - first + 1)

    def _reindent(self, first: int, last: int, old: str, new: str) -> None:
        rows = self._rows[first - 1 : last]
        if any(quotes in row for row in rows for quotes in ('"""', "'''")):
            raise NotApplicable("indenting it could change a string")
        self._rows[first - 1 : last] = [
            "".join(new + line.removeprefix(old) if line.strip() else line for line in row.splitlines(keepends=True))
            for row in rows
        ]


def _is_heading(statement: ast.stmt, with_settings: bool) -> bool:
    """Say whether a declaration goes below a statement: a docstring, an import, or perhaps a setting of PyTorch's."""
    match statement:
        case ast.Import() | ast.ImportFrom() | ast.Expr(ast.Constant(str())):
            return True
    return with_settings and bool(_SETTING.match(ast.unparse(statement)))
