"""Makes changes to the bytes of a file, and keeps its comments, layout, line ends and encoding."""

from __future__ import annotations

import ast
import bisect
import collections
import functools
import itertools
import re
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import libcst as cst
from libcst import matchers
from libcst.metadata import CodePosition, CodeRange, MetadataWrapper, PositionProvider

from torchglass.analysis import NotApplicable
from torchglass.rules.edits import (
    Anchor,
    Change,
    Declare,
    Decorate,
    Guard,
    NodeChange,
    Pass,
    Position,
    Precede,
    Remove,
    Replace,
    Undecorate,
    Unguard,
    Wrap,
)

_Pair = tuple[Any, Any]
"""A statement as it was read, and the same with the changes to its parts."""
_APART = (cst.EmptyLine(indent=False), cst.EmptyLine(indent=False))
_SETTING = re.compile(r"torch\.([\w.]*config|_inductor\.(decomposition|lowering))\.")


@functools.lru_cache(32)
def parse(data: bytes) -> ast.Module:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return ast.parse(data)


class Clash(NotApplicable):
    """An edit cannot be made together with another, though it could be by itself."""


@functools.lru_cache(32)
def changed(data: bytes, changes: tuple[Change, ...]) -> bytes:
    """Make all changes in one pass. Their anchors are positions in `data`."""
    if not changes:
        return data
    _refuse_overlaps([each for each in changes if not isinstance(each, Declare)])
    try:
        module, anchors = _located(data)
        result = module.visit(_Rewriter(anchors, changes)).bytes
        parse(result)
    except (cst.ParserSyntaxError, cst.CSTValidationError, SyntaxError, UnicodeError) as error:
        raise NotApplicable(f"the file cannot be rewritten: {str(error).splitlines()[0]}") from None
    return result


def _refuse_overlaps(changes: list[NodeChange]) -> None:
    ordered = sorted(changes, key=lambda each: each.anchor.start)
    starts = [each.anchor.start for each in ordered]
    for index, one in enumerate(ordered):
        inside = ordered[index + 1 : bisect.bisect_left(starts, one.anchor.end)]
        if any(_undoes(one, other) or _undoes(other, one) for other in inside):
            raise Clash("another edit changes the same code")


def _undoes(change: NodeChange, other: NodeChange) -> bool:
    """Say whether a change deletes the code that another one is for, or sets the same argument."""
    match change, other:
        case Replace(anchor) | Remove(anchor), Precede(later) if later.start == anchor.start:
            return False
        case Replace(anchor) | Remove(anchor), _:
            return anchor.contains(other.anchor)
        case Unguard(anchor, test), _:
            return anchor == other.anchor or test.contains(other.anchor)
        case Pass(anchor, text), Pass(other_anchor, other_text):
            return anchor == other_anchor and text.partition("=")[0] == other_text.partition("=")[0]
    return False


def _positions(module: cst.Module) -> Mapping[cst.CSTNode, CodeRange]:
    return MetadataWrapper(module, unsafe_skip_copy=True).resolve(PositionProvider)


@functools.lru_cache(8)
def _located(data: bytes) -> tuple[cst.Module, dict[cst.CSTNode, Anchor]]:
    """Parse a file, and give each statement and expression the position that `ast` gives it."""
    module = cst.parse_module(data)
    if data.endswith(b"\r"):  # LibCST would drop this line end.
        module = module.with_changes(has_trailing_newline=True)
    lines = re.split(r"\r\n|\r|\n", module.code)

    def in_bytes(position: CodePosition) -> Position:
        return position.line, len(lines[position.line - 1][: position.column].encode())

    return module, {
        node: Anchor(in_bytes(span.start), in_bytes(span.end), isinstance(node, cst.BaseExpression))
        for node, span in _positions(module).items()
        if isinstance(node, cst.BaseStatement | cst.BaseExpression)
    }


class _Rewriter(cst.CSTTransformer):
    """Makes the changes from the leaves up, so that one to a statement keeps those to its parts."""

    def __init__(self, anchors: dict[cst.CSTNode, Anchor], changes: tuple[Change, ...]) -> None:
        self._anchors = anchors
        self._declarations = [each for each in changes if isinstance(each, Declare)]
        self._changes: dict[cst.CSTNode, list[Any]] = {}
        self._insertions: dict[cst.CSTNode, list[str]] = {}
        self._dropped = {self._find(each.anchor) for each in changes if isinstance(each, Undecorate)}
        for change in changes:
            if isinstance(change, Precede):
                self._insertions.setdefault(self._find(change.anchor), []).append(change.text)
            elif not isinstance(change, Declare | Undecorate):
                self._changes.setdefault(self._find(change.anchor), []).append(change)

    @functools.cached_property
    def _nodes(self) -> dict[Anchor | Position, cst.CSTNode]:
        """The outermost expression at each anchor, and the outermost statement at each start."""
        return {
            anchor if anchor.is_expression else anchor.start: node for node, anchor in reversed(self._anchors.items())
        }

    def _find(self, wanted: Anchor) -> cst.CSTNode:
        node = self._nodes.get(wanted if wanted.is_expression else wanted.start)
        if node is None and wanted.is_expression:
            raise NotApplicable("its expression was not found")
        if node is None or (isinstance(node, cst.SimpleStatementLine) and len(node.body) > 1):
            raise NotApplicable("it shares its line with another statement")
        return node

    def on_leave(self, original_node: Any, updated_node: Any) -> Any:
        old, new = original_node, updated_node
        if isinstance(old, cst.BaseExpression):
            new = functools.reduce(_expression, self._changes.get(old, ()), new)
        elif isinstance(old, cst.Decorator) and old.decorator in self._dropped:
            return cst.RemoveFromParent()
        elif isinstance(old, cst.If) and old.orelse in self._changes:  # It is an `elif`.
            new = new.with_changes(orelse=cst.Else(cst.IndentedBlock(self._block([(old.orelse, new.orelse)]))))
        elif isinstance(old, cst.IndentedBlock | cst.Module):
            pairs = list(zip(old.body, new.body, strict=True))
            new = new.with_changes(body=self._block(self._declared(pairs) if isinstance(old, cst.Module) else pairs))
        return new

    def _block(self, pairs: list[_Pair]) -> list[cst.BaseStatement]:
        body: list[cst.BaseStatement] = []
        comments: list[cst.EmptyLine] = []
        pending = collections.deque(pairs)
        while pending:
            old, new = pending.popleft()
            statements = [new.with_changes(leading_lines=[*comments, *new.leading_lines]) if comments else new]
            comments = []
            for change in self._changes.get(old, ()):
                while (
                    pending
                    and pending[0][0] in self._anchors
                    and self._anchors[pending[0][0]].start < change.anchor.end
                ):
                    statements.append(pending.popleft()[1])
                if isinstance(change, Remove):
                    statements, comments = [], _comments(statements)
                else:
                    statements = _statements(statements, change)
            if old in self._insertions:
                statements = _inserted(self._insertions[old], statements, [*_blank_lines(new), *comments])
                comments = []
            body += statements
        return body

    def _declared(self, pairs: list[_Pair]) -> list[_Pair]:
        """Add each declaration once, above the first line that needs it."""
        for text in dict.fromkeys(each.text for each in self._declarations):
            before = min(each.before for each in self._declarations if each.text == text)
            limit = next((n for n, (old, _) in enumerate(pairs) if self._ends_after(old, before)), len(pairs))
            line = cst.parse_statement(text)
            is_an_import = _kind(line) == "import"
            if any(_code(old) == text for old, _ in (pairs[:limit] if is_an_import else pairs)):
                continue
            kinds = [_kind(old) for old, _ in pairs[:limit]]
            after = ("docstring", "import") if is_an_import else ("docstring", "import", "setting")
            index = max((index + 1 for index, kind in enumerate(kinds) if kind in after), default=0)
            if not is_an_import and index and kinds[index - 1] != "setting":
                line = line.with_changes(leading_lines=[cst.EmptyLine()])
            pairs = [*pairs[:index], (line, line), *pairs[index:]]
        return pairs

    def _ends_after(self, statement: cst.CSTNode, line: int) -> bool:
        return statement in self._anchors and self._anchors[statement].end[0] >= line


def _code(statement: cst.BaseStatement) -> str:
    """Return the text of a simple statement, without comments."""
    return cst.Module([]).code_for_node(statement.body[0]) if isinstance(statement, cst.SimpleStatementLine) else ""


def _kind(statement: cst.BaseStatement) -> str:
    if not isinstance(statement, cst.SimpleStatementLine):
        return "other"
    match statement.body[0]:
        case cst.Import() | cst.ImportFrom():
            return "import"
        case cst.Expr(value=cst.SimpleString() | cst.ConcatenatedString()):
            return "docstring"
    return "setting" if _SETTING.match(_code(statement)) else "other"


def _expression(old: cst.BaseExpression, change: Replace | Wrap | Pass) -> cst.BaseExpression:
    if isinstance(change, Pass):
        call = old if isinstance(old, cst.Call) else cst.Call(old)
        (added,) = cst.ensure_type(cst.parse_expression(f"f({change.text})"), cst.Call).args
        return call.with_changes(args=_with_argument(call.args, added))
    if isinstance(change, Wrap):
        call = cst.ensure_type(cst.parse_expression(change.text), cst.Call)
        return call.with_changes(args=[cst.Arg(old), *call.args])
    new = cst.parse_expression(change.text)
    return new.with_changes(lpar=old.lpar or new.lpar, rpar=old.rpar or new.rpar)


def _with_argument(arguments: Sequence[cst.Arg], added: cst.Arg) -> list[cst.Arg]:
    name = added.keyword.value if added.keyword else None
    if any(each.keyword and each.keyword.value == name for each in arguments):
        return [
            each.with_changes(value=added.value) if each.keyword and each.keyword.value == name else each
            for each in arguments
        ]
    if not arguments:
        return [added]
    *first, last = arguments
    ending = added.with_changes(comma=last.comma, whitespace_after_arg=last.whitespace_after_arg)
    plain = last.with_changes(comma=cst.MaybeSentinel.DEFAULT, whitespace_after_arg=cst.SimpleWhitespace(""))
    return [*first, plain, ending]


def _statements(old: Sequence[Any], change: Replace | Guard | Unguard | Decorate) -> list[cst.BaseStatement]:
    leading, bare = old[0].leading_lines, old[0].with_changes(leading_lines=())
    if isinstance(change, Guard):
        return [cst.If(cst.parse_expression(change.test), cst.IndentedBlock([bare]), leading_lines=leading)]
    if isinstance(change, Unguard):
        if not isinstance(bare.body, cst.IndentedBlock):
            raise NotApplicable("its body is on the same line")
        first, *rest = list[Any](bare.body.body)
        return [
            first.with_changes(leading_lines=[*leading, *_comments([bare.body.header]), *first.leading_lines]),
            *rest,
        ]
    if isinstance(change, Decorate):
        return [old[0].with_changes(decorators=[*old[0].decorators, cst.Decorator(cst.parse_expression(change.text))])]
    new = cst.parse_module(change.text + "\n")
    first, *rest = new.body
    kept = {each.comment.value for each in _comments([new]) if each.comment}
    lost = [each for each in _comments([bare, *old[1:]]) if each.comment and each.comment.value not in kept]
    return [first.with_changes(leading_lines=[*leading, *lost, *new.header]), *rest]


def _inserted(texts: list[str], statements: list[Any], leading: list[cst.EmptyLine]) -> list[cst.BaseStatement]:
    """Put new statements above others, which keep their comments. A new function is set apart by empty lines."""
    added: list[Any] = []
    for statement in (each for text in texts for each in cst.parse_module(text + "\n").body):
        is_apart = any(isinstance(each, cst.FunctionDef) for each in (statement, *added[-1:]))
        added.append(statement.with_changes(leading_lines=_APART if is_apart else () if added else leading))
    if not statements:
        return added
    first, *rest = statements
    own = first.leading_lines[len(_blank_lines(first)) :]
    is_apart = any(isinstance(each, cst.FunctionDef | cst.ClassDef) for each in (added[-1], first))
    above = _APART if is_apart else _blank_lines(first) if own else ()
    return [*added, first.with_changes(leading_lines=[*above, *own]), *rest]


def _blank_lines(statement: Any) -> list[cst.EmptyLine]:
    return list(itertools.takewhile(lambda line: line.comment is None, statement.leading_lines))


def _comments(nodes: Sequence[cst.CSTNode]) -> list[cst.EmptyLine]:
    found = (each for node in nodes for each in matchers.findall(node, matchers.Comment()))
    return [cst.EmptyLine(comment=cst.ensure_type(each, cst.Comment)) for each in found]
