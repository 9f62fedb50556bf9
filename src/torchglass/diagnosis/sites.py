"""Gives rules the syntax of a line: its statement, what encloses it, and what becomes of a value that it computes."""

from __future__ import annotations

import ast
import enum
import functools
from collections.abc import Iterator
from typing import NamedTuple

from torchglass.diagnosis.syntax import FUNCTIONS, last_name, spans, statement_in, statements_around
from torchglass.formats.files import is_library
from torchglass.formats.stacks import Place

LOGGERS = ("print", "debug", "info", "warn", "warning", "error", "log", "warning_once", "add_scalar", "set_postfix")
MUTATORS = ("append", "extend", "insert", "pop", "remove", "clear", "add", "update", "setdefault")
_ON_NUMBERS = ("int", "float", "bool", "abs", "round", "min", "max", "sum", "len", "sqrt", "ceil", "floor", "isnan")
_TAKING_SIZES = (
    *("view", "reshape", "expand", "repeat", "narrow", "split", "topk", "pad", "interpolate"),
    *("zeros", "ones", "empty", "full", "arange", "linspace", "rand", "randn", "new_zeros", "new_ones", "new_full"),
)


class Role(enum.Enum):
    """What a Python value is used for."""

    TEST = enum.auto()
    LOOP_BOUND = enum.auto()
    SIZE = enum.auto()
    """A size or an index."""
    ARITHMETIC = enum.auto()
    KEPT = enum.auto()
    """It is stored, returned or logged, and nothing is computed from it."""
    ARGUMENT = enum.auto()


class Use(NamedTuple):
    role: Role
    place: Place
    node: ast.AST
    """The expression or statement that uses the value."""


class Site:
    """A line of the program. Without its file, as in a log, the line's own text is all that is known."""

    def __init__(self, place: Place | None, tree: ast.Module | None) -> None:
        self.place = place
        self.tree = tree
        path = statements_around(tree, place.line) if place else []
        # In `if a: b` the test comes first, and so it is the likelier of the two to matter.
        while (
            len(path) > 1 and isinstance(path[-2], ast.If | ast.While | ast.For) and path[-2].lineno == path[-1].lineno
        ):
            path.pop()
        self.path: list[ast.stmt] = path or (statement_in(place.code, place.line) if place else [])
        """The statements around the line, outermost first."""

    @property
    def is_editable(self) -> bool:
        return self.place is not None and not is_library(self.place.file)

    @property
    def statement(self) -> ast.stmt | None:
        return self.path[-1] if self.path else None

    @property
    def function(self) -> ast.FunctionDef | ast.AsyncFunctionDef | None:
        return next((node for node in reversed(self.path) if isinstance(node, FUNCTIONS)), None)

    @functools.cached_property
    def nodes(self) -> list[ast.AST]:
        """The parts of the statement, without the statements inside it."""
        parts = ast.iter_child_nodes(self.statement) if self.statement else ()
        own = (part for part in parts if not isinstance(part, ast.stmt | ast.ExceptHandler))
        return [node for part in own for node in ast.walk(part)]

    def calls(self, *names: str) -> list[ast.Call]:
        """List the statement's calls of functions or methods with these names, first those on the line itself."""
        calls = (node for node in self.nodes if isinstance(node, ast.Call) and last_name(node.func) in names)
        return sorted(calls, key=lambda call: not (self.place and spans(call, self.place.line)))

    @functools.cached_property
    def parents(self) -> dict[ast.AST, ast.AST]:
        root = self.function or (self.path[0] if self.path else ast.Pass())
        return {child: node for node in ast.walk(root) for child in ast.iter_child_nodes(node)}

    def reads(self, name: str) -> list[ast.expr]:
        """List where the line's function reads a variable, an attribute or a key of this name."""
        nodes = (node for node in self.parents if isinstance(node, ast.Name | ast.Attribute))
        by_key = (node for node in self.parents if isinstance(node, ast.Subscript) and last_name(node.slice) == name)
        named = [node for node in nodes if last_name(node) == name]
        return [
            node
            for node in (*named, *(each for each in by_key if isinstance(each.slice, ast.Constant)))
            if isinstance(node.ctx, ast.Load)
        ]

    def uses(self, *values: ast.expr) -> list[Use]:
        """Follow values through the function's variables, and list what they are used for, in the order of lines."""
        found, pending, seen = [], list(values), set(values)
        while pending:
            for outcome in self._follow(pending.pop()):
                if isinstance(outcome, Use):
                    found.append(outcome)
                elif outcome not in seen:
                    seen.add(outcome)
                    pending.append(outcome)
        return sorted(found, key=lambda use: use.place.line)

    def _follow(self, value: ast.expr) -> Iterator[Use | ast.expr]:
        user = self.parents.get(value)
        user = self.parents.get(user) if isinstance(user, ast.keyword) else user
        if user is None or self.place is None:
            return
        if isinstance(user, ast.Compare) and isinstance(user.ops[0], ast.Is | ast.IsNot):
            return  # `n is None` does not depend on which number `n` is.
        if role := _role(value, user):
            yield Use(role, Place(self.place.file, value.lineno), user)
        elif isinstance(user, ast.Assign | ast.AugAssign | ast.AnnAssign | ast.NamedExpr):
            targets = user.targets if isinstance(user, ast.Assign) else [user.target]
            for name in (node.id for target in targets for node in ast.walk(target) if isinstance(node, ast.Name)):
                yield from (
                    read for read in self.reads(name) if isinstance(read, ast.Name) and read.lineno > user.lineno
                )
        if role is None and isinstance(user, ast.expr):
            yield user


def _role(value: ast.expr, user: ast.AST) -> Role | None:
    """Say what `user` does with a value, or return None if it only passes it on."""
    match user:
        case ast.If(test) | ast.While(test) | ast.IfExp(test) | ast.Assert(test) if test is value:
            return Role.TEST
        case ast.For() | ast.comprehension():
            return Role.LOOP_BOUND
        case ast.Slice() | ast.Subscript() if getattr(user, "value", None) is not value:
            return Role.SIZE
        case ast.BinOp(left, _, right) if not isinstance(right if left is value else left, ast.Constant):
            return Role.ARITHMETIC
        case ast.Call(function) if function is not value and (name := last_name(function)) not in _ON_NUMBERS:
            if name in (*LOGGERS, *MUTATORS) and not ast.unparse(function).startswith(("torch.", "math.")):
                return Role.KEPT
            return Role.LOOP_BOUND if name == "range" else Role.SIZE if name in _TAKING_SIZES else Role.ARGUMENT
        case ast.Assign([ast.Attribute() | ast.Subscript()]) | ast.AugAssign(ast.Attribute() | ast.Subscript()):
            return Role.KEPT
        case ast.Return() | ast.FormattedValue() | ast.Dict():
            return Role.KEPT
    return None


def only_logs(body: list[ast.stmt]) -> bool:
    calls = [each.value for each in body if isinstance(each, ast.Expr) and isinstance(each.value, ast.Call)]
    return len(calls) == len(body) and all(last_name(call.func) in LOGGERS for call in calls)


def brief(node: ast.AST, otherwise: str) -> str:
    """Quote an expression in advice, unless it is too long for that."""
    return text if len(text := ast.unparse(node)) <= 60 else otherwise
