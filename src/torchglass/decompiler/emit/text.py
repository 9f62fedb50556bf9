"""Prints statements as text."""

from __future__ import annotations

import ast
import builtins
import functools
import io
import tokenize
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Any

from ..errors import Unsupported
from ..sugar.sets import SetSpeller
from ..sugar.strings import percent_format, unoptimised_format
from ..syntax import nodes
from ..syntax.nodes import line_of, load
from ..syntax.trees import Rewriter, walk
from ..verify.recompile import parse
from ..verify.values import constant_key
from .constants import describe, literal

_WIDTH = 120
_WIDEST = 160
"""A line of the program's own is left whole up to this, as its author may have had it."""


class Emitter(Rewriter):
    """Gives a tree its last touches: constants spelled, globals renamed, empty suites filled."""

    def __init__(self, aliases: Mapping[str, str], name_constant: Callable[[object], str], owner: str = "") -> None:
        self.constants: dict[str, object] = {}
        self._aliases = aliases
        self._name_constant = name_constant
        self._class = owner.lstrip("_")
        self._cells: dict[str, None] = {}
        self._names: dict[Hashable, str] = {}

    def text(self, body: list[ast.stmt], *, wrap: bool) -> str:
        module = ast.Module(body, [])
        self._sets = SetSpeller(module, self._spell)
        self.visit(module)
        try:
            text = ast.unparse(module).lstrip("\n")
        except ValueError as error:
            raise Unsupported(f"an f-string cannot be spelled: {error}") from error
        in_strings = functools.cache(lambda: _continued_strings(text) if '"""' in text or "'''" in text else set())
        lines = [f"# {name} is {printable(describe(value))}" for name, value in self.constants.items()]
        lines += [f"# (lambda: {name}).__closure__[0] is the cell that holds {name}" for name in self._cells]
        for number, line in enumerate(text.split("\n")):
            is_long = len(line) > (_WIDTH if wrap or line.startswith("def ") else _WIDEST)
            lines += _wrapped(line) if is_long and {number, number + 1}.isdisjoint(in_strings()) else [line]
        return "\n".join(lines) + "\n"

    def generic_visit(self, node: ast.AST) -> ast.AST:
        super().generic_visit(node)
        if isinstance(node, (ast.stmt, ast.ExceptHandler, ast.match_case)):
            if getattr(node, "body", None) == []:
                node.body.append(ast.Pass())  # type: ignore[union-attr]
            if isinstance(node, ast.Try) and not node.handlers and not node.finalbody:
                node.finalbody.append(ast.Pass())
            if isinstance(node, ast.stmt):
                node.lineno = line_of(node)  # type: ignore[assignment]  # `unparse` reads it
        return node

    def visit_Typing(self, node: nodes.Typing | nodes.Interpolate) -> ast.AST:
        raise Unsupported("a type parameter or t-string is built across statements")

    visit_Interpolate = visit_Typing

    def visit_Function(self, node: nodes.Function) -> ast.AST:
        raise Unsupported(f"the function {node.nested.code.co_name} is made in the middle of an expression")

    def visit_Name(self, node: ast.Name) -> ast.AST:
        node.id = self._unmangled(self._aliases.get(node.id, node.id))
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        node.attr = self._unmangled(node.attr)
        return self.generic_visit(node)

    def visit_arg(self, node: ast.arg) -> ast.AST:
        node.arg = self._unmangled(node.arg)
        return self.generic_visit(node)

    def visit_FunctionDef(self, node: ast.FunctionDef | ast.AsyncFunctionDef) -> list[ast.AST]:
        return [self.generic_visit(node), *self._binding(node)]

    def visit_AsyncFunctionDef(self, node: ast.AsyncFunctionDef) -> list[ast.AST]:
        return self.visit_FunctionDef(node)

    def visit_ClassDef(self, node: ast.ClassDef) -> list[ast.AST]:
        body, node.body = node.body, []
        self.generic_visit(node)
        outer, self._class = self._class, node.name.lstrip("_")
        self.generic_visit(ast.Module(body, []))
        node.body, self._class = body or node.body, outer
        return [node, *self._binding(node)]

    def _binding(self, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef) -> list[ast.AST]:
        """Outside its class, `def __f` does not store to `_C__f`, so an assignment follows it."""
        variable = getattr(node, "variable", node.name)
        if node.name in (variable, self._unmangled(variable)):
            return []
        return [self.visit(nodes.assign(nodes.store(variable), load(node.name), line_of(node)))]

    def _unmangled(self, name: str) -> str:
        """`__x` for the `_C__x` that the compiler makes of it inside class C."""
        private = self._class and name.startswith(f"_{self._class}__") and not name.endswith("__")
        return name[len(self._class) + 1 :] if private else name

    def visit_Cell(self, node: nodes.Cell) -> ast.AST:
        self._cells[node.name] = None
        closure = ast.Attribute(nodes.capturing([node.name]), "__closure__", ast.Load())
        return ast.Subscript(closure, ast.Constant(0), ast.Load())

    def visit_Builtin(self, node: nodes.Builtin) -> ast.AST:
        return self._spell(getattr(builtins, node.name))

    def visit_Constant(self, node: ast.Constant) -> ast.AST:
        return self._spell(node.value)

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        return self.generic_visit(unoptimised_format(node))

    def visit_JoinedStr(self, node: ast.JoinedStr) -> ast.AST:
        return self.generic_visit(percent_format(node))

    def visit_FormattedValue(self, node: ast.FormattedValue) -> ast.AST:
        node.value = self.visit(node.value)
        if node.format_spec:
            self.generic_visit(node.format_spec)
        return node

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        if isinstance(node.ops[-1], ast.In | ast.NotIn):
            node.comparators[-1] = self._sets.tested(node.comparators[-1])
        return self.generic_visit(node)

    def visit_Set(self, node: ast.Set) -> ast.AST:
        return self.generic_visit(self._sets.display(node))

    def visit_For(self, node: ast.For | ast.comprehension) -> ast.AST:
        node.iter = self._sets.looped_over(node.iter)
        return self.generic_visit(node)

    def visit_comprehension(self, node: ast.comprehension) -> ast.AST:
        return self.visit_For(node)

    def _spell(self, value: Any) -> ast.expr:
        if type(value) is tuple:
            return ast.Tuple([self._spell(item) for item in value], ast.Load())
        if spelled := literal(value):
            return spelled
        key = constant_key(value), bool(self._class)
        if key not in self._names:
            self._names[key] = self._name_constant(value) + ("__" if self._class else "")  # or it would be mangled
            self.constants[self._names[key]] = value
        return load(self._names[key])


def printable(text: str) -> str:
    return "".join(letter if letter.isprintable() else "?" for letter in text)


def _wrapped(line: str) -> list[str]:
    """`line`, broken after commas inside brackets."""
    indent = line[: len(line) - len(line.lstrip())]
    if line.startswith(f"{indent}del "):
        line = f"{indent}del ({line[len(indent) + 4 :]})"
    breaks, depth = [], 0
    try:
        for token in tokenize.generate_tokens(io.StringIO(line).readline):
            if token.type == tokenize.OP:
                depth += (token.string in "([{") - (token.string in ")]}")
                breaks += (
                    [token.end[1] + 1] if token.string == "," and depth and line[token.end[1] :][:1] == " " else []
                )
    except (tokenize.TokenError, SyntaxError):
        return [line]
    lines, start, prefix = [], 0, ""
    for here, following in zip(breaks, [*breaks[1:], len(line)], strict=False):
        if len(prefix) + following - start > _WIDTH:
            lines.append(prefix + line[start : here - 1])
            start, prefix = here, indent + " " * 8
    return [*lines, prefix + line[start:]]


def reindented(text: str, width: int) -> str:
    """`text`, with `width` spaces for each four that indent a line, except inside strings."""
    if width == 4:
        return text
    inside = _continued_strings(text)
    lines = text.split("\n")
    for number, line in enumerate(lines):
        if number not in inside:
            lines[number] = " " * ((len(line) - len(line.lstrip(" "))) // 4 * width) + line.lstrip(" ")
    return "\n".join(lines)


def _continued_strings(text: str) -> set[int]:
    """Return the lines, counted from 0, that begin inside a string."""
    strings = (node for node in walk(parse(text, "<decompiled>")) if isinstance(node, ast.Constant | ast.JoinedStr))
    return {number for node in strings for number in range(node.lineno, node.end_lineno or 0)}


def line_map(body: list[ast.stmt], parsed: list[ast.stmt]) -> dict[int, int]:
    """Map the first line of each statement in the parsed text to the line that the bytecode gave it."""
    pairs = zip(_statements(body), _statements(parsed), strict=False)
    return {printed.lineno: line for statement, printed in pairs if (line := line_of(statement))}


def _statements(body: list[Any]) -> Iterator[ast.stmt]:
    for node in body:
        if isinstance(node, ast.stmt):
            yield node
        for field in ("body", "handlers", "cases", "orelse", "finalbody"):
            if inner := getattr(node, field, None):
                yield from _statements(inner)
