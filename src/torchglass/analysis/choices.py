"""Writes the sides of a branch as the arguments of `torch.where` or of `torch.cond`."""

from __future__ import annotations

import ast
import copy
import itertools
import textwrap
from collections.abc import Iterable, Mapping

from torchglass.analysis import (
    NotApplicable,
    aliases,
    branches,
    conditions,
    effects,
    gradients,
    operations,
    paths,
    scopes,
)
from torchglass.analysis.effects import Effect
from torchglass.analysis.names import qualified
from torchglass.analysis.operations import operation
from torchglass.analysis.paths import End, Fork
from torchglass.analysis.python_values import type_of_number
from torchglass.analysis.sites import Site
from torchglass.analysis.syntax import FUNCTIONS, calls_in, method, names_in, nodes_of

_NO_LINE = 0
_UNMOVABLE = (
    *(ast.Break, ast.Continue, ast.Delete, ast.Raise, ast.Try, ast.Lambda, ast.ClassDef, ast.NamedExpr),
    *(ast.Yield, ast.YieldFrom, ast.Await),
)


def require_tensors(sides: list[list[ast.expr]]) -> None:
    if len({len(side) for side in sides}) > 1:
        raise NotApplicable("its sides return different numbers of values")
    for value in itertools.chain(*sides):
        is_of_python = isinstance(value, ast.List | ast.Dict | ast.Tuple | ast.Starred) or type_of_number(value)
        if is_of_python or not (gradients.values_in(value) or operation(value) in operations.FACTORIES):
            raise NotApplicable("its sides give values that are not tensors")


def require_no_numbers(code: Iterable[ast.AST]) -> None:
    """Refuse sides that read a tensor's value, since inside `torch.cond` that is an error and not a graph break."""
    for call in calls_in(*code):
        if isinstance(call.func, ast.Attribute) and call.func.attr in ("item", "tolist", "numpy"):
            raise NotApplicable(f"a side of it calls .{call.func.attr}(), which torch.cond cannot hold")


def as_where(
    path: Fork | End,
    names: list[str],
    index: int,
    is_first: bool = False,
    spelling: str = "{}",
    is_of_a_number: bool = False,
) -> str:
    if isinstance(path, End):
        return spelling.format(ast.unparse(paths.outputs(path, names)[index]))
    then, otherwise = (as_where(side, names, index, spelling=spelling) for side in (path.then, path.otherwise))
    if not (is_first or conditions.is_about_a_tensor(path.test)):
        raise NotApplicable("a test inside it may be of a Python value or of a tensor")
    if is_of_a_number and isinstance(path.test, ast.Compare):
        return f"torch.where(torch.scalar_tensor({ast.unparse(path.test)}, dtype=torch.bool), {then}, {otherwise})"
    return f"torch.where({ast.unparse(conditions.as_tensor(path.test))}, {then}, {otherwise})"


def as_cond(path: Fork | End, names: list[str], is_first: bool = False, is_of_a_number: bool = False) -> str:
    if isinstance(path, End):
        values = [method(each, "clone") if operations.may_alias(each) else each for each in paths.outputs(path, names)]
        return ast.unparse(values[0] if len(values) == 1 else ast.Tuple(values, ast.Load()))
    then, otherwise = (as_cond(side, names) for side in (path.then, path.otherwise))
    if not (is_first or conditions.is_about_a_tensor(path.test)):
        return f"({then} if {ast.unparse(path.test)} else {otherwise})"
    test = path.test if is_of_a_number or conditions.needs_its_number(path.test) else conditions.as_tensor(path.test)
    return f"torch.cond({ast.unparse(test)}, lambda: {then}, lambda: {otherwise})"


def returned_by(side: list[ast.stmt]) -> list[list[ast.expr]]:
    """List the values of each `return` in the statements."""
    own = (node for each in side if not isinstance(each, FUNCTIONS) for node in (each, *nodes_of(each)))
    return [paths.unpacked(node.value or ast.Constant(None)) for node in own if isinstance(node, ast.Return)]


def on_own_copies(site: Site, side: list[ast.stmt]) -> list[ast.stmt]:
    """Begin a side by copying the tensors that it writes to, where nothing but their variables can reach them."""
    written = sorted(name for each in side for name in effects.written_in(each) if name.isidentifier())
    own = (name for name in dict.fromkeys(written) if scopes.is_bound_before(site, name))
    text = "\n".join(f"{name} = {name}.clone()" for name in own if aliases.is_unshared(site, name))
    copies = ast.parse(text).body
    for node in (node for each in copies for node in ast.walk(each)):
        vars(node).update(lineno=_NO_LINE, end_lineno=_NO_LINE)
    return [*copies, *side]


def as_function(site: Site, title: str, side: list[ast.stmt], names: list[str], defaults: Mapping[str, str]) -> str:
    """Write a side as a function that returns the variables, as new tensors, which `torch.cond` demands.

    `defaults` has expressions that the side gets in place of variables.
    """
    _require_movable(site, side)
    assigned = sorted(scopes.assigned_in(*side))
    passed = [name for name in assigned if scopes.is_bound_before(site, name)]
    for name in assigned:
        if name not in passed and scopes.may_read_first(side, name):
            raise NotApplicable(f"{name} may have no value on one path")
    lines = []
    for statement in side:
        changed = _CopyingResults(side).visit(copy.deepcopy(statement))
        is_same = statement.lineno != _NO_LINE and ast.dump(changed) == ast.dump(statement)
        lines.append(branches.text_of(site, [statement]) if is_same else ast.unparse(changed))
    if names:
        lines.append("return " + ", ".join(ast.unparse(_as_new(ast.Name(name, ast.Load()), side)) for name in names))
    read = {name for name in defaults if name in names or name in names_in(*side)}
    parameters = ", ".join(f"{name}={defaults.get(name, name)}" for name in sorted({*passed, *read}))
    return f"def {title}({parameters}):\n" + textwrap.indent("\n".join(lines), "    ")


def _require_movable(site: Site, side: list[ast.stmt]) -> None:
    for statement in side:
        if any(isinstance(node, _UNMOVABLE) or qualified(node) == "builtins.super" for node in ast.walk(statement)):
            raise NotApplicable(f"line {statement.lineno} cannot be moved")
    if effects.of(site, *side) & (Effect.STORES | Effect.DRAWS | Effect.LOGS):
        raise NotApplicable("a side of it has a side effect")


def _as_new(value: ast.expr, side: list[ast.stmt]) -> ast.expr:
    is_made = isinstance(value, ast.Name) and effects.is_made_by(side, value.id)
    is_unknown = isinstance(value, ast.Call) and not operation(value) and qualified(value.func) != "torch.cond"
    return method(value, "clone") if (operations.may_alias(value) and not is_made) or is_unknown else value


class _CopyingResults(ast.NodeTransformer):
    def __init__(self, side: list[ast.stmt]) -> None:
        self._side = side

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        return node

    def visit_Return(self, node: ast.Return) -> ast.AST:
        assert node.value
        values = [_as_new(each, self._side) for each in paths.unpacked(node.value)]
        return ast.Return(ast.Tuple(values, ast.Load()) if len(values) > 1 else values[0])
