"""Finds the assignments in a loop that can be moved into a function of their own, which can then be compiled."""

from __future__ import annotations

import ast
import copy
import dataclasses
import functools
import inspect
import os
from collections.abc import Iterator, Mapping
from types import CodeType
from typing import Any

import torch

from torchglass.analysis.syntax import last_name
from torchglass.rules.edits import Anchor, Edit, Precede, Replace
from torchglass.tuning import source
from torchglass.tuning.protocol import KEYWORDS

_UNMOVABLE = (
    *(ast.Lambda, ast.NamedExpr, ast.Yield, ast.YieldFrom, ast.Await),
    *(ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp),
    *(ast.IfExp, ast.BoolOp),  # These may leave a variable unread, which then need not have a value.
)
_READS_ITS_FRAME = frozenset(("super", "locals", "globals", "vars", "eval", "exec", "dir"))
_LEAVES_THE_GRAPH = frozenset(("item", "tolist", "numpy", "float", "int", "bool", "next", "print"))
_RESUMABLE = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


@dataclasses.dataclass(eq=False)
class LoopBody:
    code: CodeType
    """Of the function or the file that has the loop."""
    scope: dict[str, Any]
    top: ast.stmt
    """The statement at the top level of the file that has the loop."""
    statements: list[ast.stmt]
    parameters: list[str]
    results: list[str]

    @property
    def file(self) -> str:
        return os.path.realpath(self.code.co_filename)

    @property
    def anchor(self) -> Anchor:
        return Anchor.of(*self.statements)

    @property
    def words(self) -> str:
        return f"the loop's body at {source.place_words(self.file, self.statements[0].lineno)}"

    def has_line(self, line: int) -> bool:
        return self.anchor.start[0] <= line <= self.anchor.end[0]

    @functools.cached_property
    def name(self) -> str:
        return source.unused_name(self.file, f"loop_body_{self.statements[0].lineno}")

    @functools.cached_property
    def text(self) -> str:
        return "\n".join(source.text_of(self.file, each) for each in self.statements)

    @property
    def _definition(self) -> str:
        lines = [*self.text.split("\n"), *([f"return {', '.join(self.results)}"] if self.results else [])]
        return "\n    ".join([f"def {self.name}({', '.join(self.parameters)}):", *lines])

    @property
    def _call(self) -> str:
        call = f"{self.name}({', '.join(self.parameters)})"
        return f"{', '.join(self.results)} = {call}" if self.results else call

    def edit(self) -> Edit:
        definition = Precede(Anchor.of(self.top), f"@torch.compile({KEYWORDS})\n{self._definition}")
        return Edit(self.file, (definition, Replace(self.anchor, self._call)), self.words)

    @functools.cached_property
    def function(self) -> Any:
        """Make the function that the edit defines."""
        made: dict[str, Any] = {}
        exec(compile(self._definition, f"<{self.words}>", "exec", dont_inherit=True), self.scope, made)
        return made[self.name]


def code_that_calls(bodies: list[LoopBody]) -> CodeType:
    """Compile the function that has these bodies as their edits would leave it."""
    code, tree = bodies[0].code, copy.deepcopy(source.tree_of(bodies[0].code.co_filename))
    for block in [block for node in ast.walk(tree) for block in _blocks(node)]:
        for body in bodies:
            if (at := next((n for n, each in enumerate(block) if _starts(each, body)), None)) is not None:
                call = ast.increment_lineno(ast.parse(body._call).body[0], block[at].lineno - 1)
                block[at : at + len(body.statements)] = [call]
    codes = _codes_in(compile(tree, code.co_filename, "exec", dont_inherit=True))
    return next(each for each in codes if (each.co_name, each.co_firstlineno) == (code.co_name, code.co_firstlineno))


def _starts(statement: ast.stmt, body: LoopBody) -> bool:
    return (statement.lineno, statement.col_offset) == body.anchor.start


class Loops:
    """The loops of one function, or of the top level of a file."""

    def __init__(self, code: CodeType) -> None:
        self._code, self._is_file = code, code.co_name == "<module>"
        self._tree = source.tree_of(code.co_filename)
        self._node: Any = self._tree if self._is_file else definition_of(code)
        self._rests: dict[int, list[ast.stmt]] = {}
        """For each line of a statement that can be moved, that statement and the later ones of its block."""
        self._bodies: dict[ast.stmt, LoopBody | None] = {}
        nested = [name for each in list(_codes_in(code))[1:] for name in each.co_names]
        self._shared = set(nested if self._is_file else code.co_cellvars)
        """The variables that other functions may read while the statements run."""
        if self._node and not code.co_flags & _RESUMABLE and not self._reads_own_variables():
            self._collect(self._node, is_in_loop=False)

    def __bool__(self) -> bool:
        return bool(self._rests)

    def _reads_own_variables(self) -> bool:
        return not self._is_file and bool({"locals", "vars", "eval", "exec"} & set(self._code.co_names))

    def _collect(self, node: Any, is_in_loop: bool) -> None:
        for block in _blocks(node):
            is_repeated = is_in_loop or (isinstance(node, source.LOOPS) and block is node.body)
            starts = [getattr(node, "lineno", 0), *(each.lineno for each in block)]
            for index, statement in enumerate(block):
                # A handler could see the variables that some of the statements had assigned, so `try` is left out.
                if isinstance(statement, (*source.LOOPS, ast.If, ast.With)):
                    self._collect(statement, is_repeated)
                elif is_repeated and len(set(starts)) == len(starts) and self._is_movable(statement):
                    lines = range(statement.lineno, (statement.end_lineno or 0) + 1)
                    self._rests |= dict.fromkeys(lines, block[index:])

    def _is_movable(self, statement: ast.stmt) -> bool:
        if not isinstance(statement, ast.Assign | ast.AugAssign):
            return False
        for node in ast.walk(statement):
            name = last_name(node) if isinstance(node, ast.Name | ast.Attribute) else ""
            is_mangled = str(name).startswith("__") and not str(name).endswith("__")
            is_refused_call = (
                isinstance(node, ast.Call) and last_name(node.func) in _LEAVES_THE_GRAPH | _READS_ITS_FRAME
            )
            if isinstance(node, _UNMOVABLE) or is_mangled or is_refused_call:
                return False
        own = (*self._code.co_varnames, *self._code.co_cellvars)
        return self._is_file or all(name in own for name in source.names_in(statement, ast.Store))

    def may_begin(self, line: int) -> bool:
        return line in self._rests and self._bodies.get(self._rests[line][0], True) is not None

    def body_at(self, line: int, variables: Mapping[str, Any], scope: dict[str, Any]) -> LoopBody | None:
        """Return the body that begins with the statement that is about to run. It goes on while tensors are read."""
        rest = self._rests[line]
        if rest[0] not in self._bodies:
            tensors = {name for name, value in variables.items() if issubclass(type(value), torch.Tensor)}
            taken: list[ast.stmt] = []
            for statement in rest:
                if statement.lineno not in self._rests or not tensors.intersection(_read_by(statement)):
                    break
                taken.append(statement)
                tensors.update(assigned := source.names_in(statement, ast.Store))
                if self._shared.intersection(assigned):
                    break
            self._bodies[rest[0]] = self._body(taken, scope) if _computes(taken) else None
        return self._bodies[rest[0]]

    def _body(self, statements: list[ast.stmt], scope: dict[str, Any]) -> LoopBody:
        code, line = self._code, statements[0].lineno
        top = next(each for each in self._tree.body if line <= (each.end_lineno or 0))
        own = {*code.co_varnames, *code.co_cellvars, *code.co_freevars}
        own |= set(source.names_in(top, ast.Store) if self._is_file else ())
        parameters, assigned = list[str](), list[str]()
        for statement in statements:
            parameters += (name for name in _read_by(statement) if name in own and name not in assigned + parameters)
            assigned += (name for name in source.names_in(statement, ast.Store) if name not in assigned)
        within = {node for statement in statements for node in ast.walk(statement)}
        elsewhere = {each.id for each in ast.walk(self._node) if isinstance(each, ast.Name) and each not in within}
        results = [name for name in assigned if self._is_file or name in elsewhere or name in parameters]
        return LoopBody(code, scope, top, statements, parameters, results)


def definition_of(code: CodeType) -> ast.FunctionDef | None:
    for node in ast.walk(source.tree_of(code.co_filename)):
        if isinstance(node, ast.FunctionDef) and node.name == code.co_name:  # noqa: SIM102
            if min([node.lineno, *(each.lineno for each in node.decorator_list)]) == code.co_firstlineno:
                return node
    return None


def _read_by(statement: ast.stmt) -> list[str]:
    updated = source.names_in(statement, ast.Store) if isinstance(statement, ast.AugAssign) else []
    return [*updated, *source.names_in(statement, ast.Load)]


def _computes(statements: list[ast.stmt]) -> bool:
    """Say whether there is more than one operation, since a single call can be compiled where it is defined."""
    nodes = (node for statement in statements for node in ast.walk(statement))
    return sum(isinstance(node, ast.Call | ast.BinOp | ast.UnaryOp | ast.AugAssign) for node in nodes) > 1


def _blocks(node: ast.AST) -> Iterator[list[ast.stmt]]:
    return (block for field in ("body", "orelse") if isinstance(block := getattr(node, field, None), list))


def _codes_in(code: CodeType) -> Iterator[CodeType]:
    yield code
    for inner in code.co_consts:
        if type(inner) is CodeType:
            yield from _codes_in(inner)
