"""Keeps the result of `.item()` a tensor, where that computes the same for every dtype and shape."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from torchglass.diagnosis.sites import Site
from torchglass.diagnosis.syntax import last_name
from torchglass.fixing import effects, scopes
from torchglass.fixing.edits import Anchor, Edit, Replace
from torchglass.fixing.target import Target, edit_at

_KEEPING_THE_DTYPE = ("max", "min", "amax", "amin", "mean", "std", "var")
"""`sum` widens an integer, and autocast widens `sum` and `norm`."""
_ONLY_OF_TENSORS = ("abs", "amax", "amin")
"""A NumPy array has no method of these names."""
_NUMPY = "a NumPy array in place of the tensor raises, or comes out as a tensor"


def drop_item(target: Target) -> Iterator[Edit]:
    """Rewrite `x / x.max().item()`. With any operand but `x`, a tensor could promote another dtype than a number."""
    site = target.site
    owners = {call: owner for call in site.calls("item") if (owner := _reduction(site, call))}
    if owners:
        changes = (Replace(Anchor.of(call), f"{ast.unparse(owner)}.detach()") for call, owner in owners.items())
        caveats = ("" if _needs_a_tensor(owner) else _NUMPY for owner in owners.values())
        yield edit_at(site, "keep the number a tensor", *changes, caveats=caveats)


def _reduction(site: Site, call: ast.Call) -> ast.Call | None:
    """Return the reduction that `.item()` reads, if the number is combined only with the tensor that it comes from."""
    owner = call.func.value if isinstance(call.func, ast.Attribute) else None
    if not isinstance(owner, ast.Call) or not effects.is_whole_reduction(owner):
        return None
    inner = _operand(owner, _KEEPING_THE_DTYPE)
    tensor = _operand(inner, ("abs",)) or inner
    if not isinstance(tensor, ast.Name | ast.Attribute) or any(effects.calls_in(tensor)):
        return None
    reads = [call] if _is_combined_with(site, call, tensor) else _reads_of_variable(site, call, tensor)
    return owner if reads and all(_is_combined_with(site, each, tensor) for each in reads) else None


def _operand(node: ast.expr | None, names: tuple[str, ...]) -> ast.expr | None:
    """Return the `x` of `x.name()` or of `torch.name(x)`."""
    match node:
        case ast.Call(ast.Attribute(ast.Name("torch"), name), [operand], []) if name in names:
            return operand
        case ast.Call(ast.Attribute(operand, name), [], []) if name in names:
            return operand
    return None


def _needs_a_tensor(reduction: ast.Call) -> bool:
    """Say whether the original raises for a NumPy array too. In compiled code, `torch.abs` accepts one."""
    first = next(effects.calls_in(reduction))
    return last_name(first.func) in _ONLY_OF_TENSORS and not effects.is_of_a_module(first)


def _reads_of_variable(site: Site, call: ast.Call, tensor: ast.expr) -> list[ast.expr]:
    """List the reads of the variable that gets the number, if each is sure to find that number and the same tensor."""
    match site.statement, tensor:
        case ast.Assign([ast.Name(name)], value), ast.Name(source) if value is call:
            function = scopes.function_of(site)
        case _:
            return []
    is_shared = {name, source} & scopes.declared_outside(function) or name in scopes.captured(function)
    if is_shared or scopes.only_value(name, function) is not call or not scopes.bindings(source, function):
        return []
    reads: list[ast.expr] = [each for each in site.reads(name) if isinstance(each, ast.Name)]
    pending = set(reads)
    for statement in scopes.statements_after(site):
        # An assignment reads its value before it binds its target.
        if scopes.bindings(source, statement.value if isinstance(statement, ast.Assign) else statement):
            break
        pending -= set(ast.walk(statement.value if isinstance(statement, ast.Assign) else statement))
        if scopes.bindings(source, statement) or _sets_an_attribute(statement, source):
            break
    return [] if pending else reads


def _sets_an_attribute(statement: ast.stmt, name: str) -> bool:
    """Find `x.data = ...`, which can change the dtype."""
    stores = (
        node for node in ast.walk(statement) if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
    )
    return any(ast.unparse(node.value) == name for node in stores)


def _is_combined_with(site: Site, number: ast.expr, tensor: ast.expr) -> bool:
    """Accept `+ - * /`, but not `number / x`: PyTorch takes the reciprocal of `x` for that, which can overflow."""
    match site.parents.get(number):
        case ast.BinOp(left, ast.Add() | ast.Sub() | ast.Mult(), right):
            return ast.unparse(right if left is number else left) == ast.unparse(tensor)
        case ast.BinOp(left, ast.Div(), right):
            return right is number and ast.unparse(left) == ast.unparse(tensor)
    return False
