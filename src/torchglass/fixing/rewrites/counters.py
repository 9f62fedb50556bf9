"""Keeps a counter on a module from being compiled in as a constant."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from torchglass.diagnosis.compile_calls import ALL_DYNAMIC
from torchglass.diagnosis.sites import Role, Site
from torchglass.diagnosis.syntax import last_name
from torchglass.fixing import conditions, effects, scopes
from torchglass.fixing.edits import Anchor, Change, Edit, NotApplicable, Replace, Wrap
from torchglass.fixing.rewrites import settings
from torchglass.fixing.target import Target, edit_at
from torchglass.formats.stacks import Place

_AS_A_SYMBOL = "torch._dynamo.config.allow_unspec_int_on_nn_module = True"
_LARGEST = 2**31
"""With steps and operands below this, no program runs long enough to overflow int64."""


def to_tensor(target: Target) -> Iterator[Edit]:
    """Count in a tensor, if the counter is only tested. In arithmetic a tensor would overflow, or round to float32."""
    site = target.site
    if (name := _counter(target)) is None or site.place is None:
        return
    changes: list[Change] = []
    for file, tree in target.program_trees.items():
        for node in ast.walk(tree):
            if isinstance(node, ast.Constant) and node.value == name:
                raise NotApplicable(f"line {node.lineno} may reach .{name} by its name")
            if isinstance(node, ast.Attribute) and node.attr == name:
                if file != site.place.file:
                    raise NotApplicable(f"another file uses .{name}")
                changes += _changes_for(target, Site(Place(file, node.lineno), tree), node)
    if any(isinstance(each, Wrap) for each in changes):
        yield edit_at(site, f"count {name} in a tensor", *changes, caveats=[f".{name} becomes a tensor"])


def to_symbol(target: Target) -> Iterator[Edit]:
    """Have Dynamo trace the counter as a symbol, which serves for arithmetic, and leaves it a Python number."""
    site = target.site
    if (name := _counter(target)) and all(use.role is not Role.TEST for use in site.uses(*site.reads(name))):
        yield settings.declared(target, [_AS_A_SYMBOL, ALL_DYNAMIC])


def _counter(target: Target) -> str | None:
    function = target.site.function
    steps = (node for node in (ast.walk(function) if function else ()) if isinstance(node, ast.AugAssign))
    counted = (node.target for node in steps if isinstance(node.op, ast.Add | ast.Sub) and _is_whole(node.value))
    attributes = (each for each in counted if isinstance(each, ast.Attribute))
    return next((each.attr for each in attributes if f".{each.attr} changed" in target.finding.summary), None)


def _changes_for(target: Target, site: Site, mention: ast.Attribute) -> list[Change]:
    match statement := site.parents.get(mention):
        case ast.Assign([store], value) if store is mention and _is_whole(value):
            return [Wrap(Anchor.of(value), "torch.tensor()")]
        case ast.AugAssign(store, ast.Add() | ast.Sub() as operator, value) if _is_whole(value):
            if not any(effects.calls_in(store)):
                # `+=` would write in place, to a tensor that a shallow copy of the module shares.
                step = f"{ast.unparse(store)} = {ast.unparse(ast.BinOp(store, operator, value))}"
                return [Replace(Anchor.of(statement), step)]
        case _ if _is_only_tested(target, site, mention):
            return []
    raise NotApplicable(f"line {mention.lineno} needs .{mention.attr} as a number")


def _is_only_tested(target: Target, site: Site, value: ast.AST, is_number: bool = True) -> bool:
    """Say whether a value only decides a branch, through operations that are exact in int64."""
    match user := site.parents.get(value):
        case ast.If(test) | ast.IfExp(test) | ast.While(test) | ast.Assert(test):
            return test is value
        case ast.BoolOp() | ast.UnaryOp(ast.Not()):
            return _is_only_tested(target, site, user, is_number=False)
        case ast.BinOp(left, ast.Add() | ast.Sub() | ast.Mod() | ast.FloorDiv(), right) if is_number:
            return left is value and _is_always_whole(target, right) and _is_only_tested(target, site, user)
        case ast.Compare(left, operators, others) if is_number:
            is_by_value = not any(isinstance(each, ast.Is | ast.IsNot | ast.In | ast.NotIn) for each in operators)
            is_exact = all(each is value or _is_always_whole(target, each) for each in (left, *others))
            return is_by_value and is_exact and _is_only_tested(target, site, user, is_number=False)
    return False


def _is_always_whole(target: Target, node: ast.expr) -> bool:
    """Say whether it is a whole number, or a variable or attribute that the program assigns nothing else."""
    if not isinstance(node, ast.Name | ast.Attribute):
        return _is_whole(node)
    name = last_name(node)
    nodes = [each for tree in target.program_trees.values() for each in ast.walk(tree)]
    stores = [each for each in nodes if scopes.bound_by(each) == name or _is_store_of(each, name)]
    whole = {
        store for each in nodes if isinstance(each, ast.Assign) and _is_whole(each.value) for store in each.targets
    }
    return bool(stores) and whole.issuperset(stores)


def _is_store_of(node: ast.AST, name: object) -> bool:
    return isinstance(node, ast.Attribute) and node.attr == name and not isinstance(node.ctx, ast.Load)


def _is_whole(node: ast.expr) -> bool:
    return isinstance(number := conditions.literal_number(node), int) and abs(number) < _LARGEST
