"""`.item()`, `float()` or `int()` takes a number out of a tensor, which by default ends the graph.

The fix depends on what the number is for. `capture_scalar_outputs` keeps it in the graph as a symbol, which serves for
arithmetic and for sizes, but not for a branch or a loop.

A Python number has double precision, and a tensor computes in its own dtype: 1e-8 is zero in float16, and 200 is
negative in int8. `.double()` in place of `.item()` keeps the precision.
"""

from __future__ import annotations

import ast
import dataclasses
from collections.abc import Iterator

from torchglass.analysis import (
    NotApplicable,
    conditions,
    effects,
    flags,
    handlers,
    operations,
    precedence,
    scopes,
    selections,
    uses,
)
from torchglass.analysis.names import function_name, qualified
from torchglass.analysis.operations import operands, operation
from torchglass.analysis.sites import Site
from torchglass.analysis.syntax import brief, calls_in, dotted
from torchglass.analysis.uses import Role, Use
from torchglass.formats.breaks import BreakType
from torchglass.rules import settings
from torchglass.rules.advice import Advice, Edits
from torchglass.rules.context import Context
from torchglass.rules.edits import Anchor, Edit, Replace, edit_at
from torchglass.rules.graph_break import Break, known_values, twins

EXAMPLE = """
 import torch

 @torch.compile(backend="eager")
 def step(x):
-    peak = x.abs().max().item()  # reported
+    peak = x.abs().max()
     return x / peak

 print(step(torch.ones(4)))
"""
LOOKALIKES = ({"x.abs().max().item()": "float(x.numel())"},)

_NARROW = "If it can be float16 or a small integer type, compute in a wider dtype, since a constant may not fit"
_MEANING = "it reads a tensor's value as a Python number"
_CONVERSIONS = ("builtins.int", "builtins.float", "builtins.bool")
_KEEPING_THE_DTYPE = ("max", "min", "amax", "amin", "mean", "std", "var")
"""`sum` widens an integer, and autocast widens `sum` and `norm`."""
_ONLY_OF_TENSORS = ("abs", "amax", "amin")
"""A NumPy array has no method of these names."""
_NUMPY = "a NumPy array in place of the tensor raises, or comes out as a tensor"


def advise(found: Break, context: Context) -> Advice | None:
    if not found.is_a(BreakType.ITEM):
        return None
    site = found.site
    calls = site.calls("item", *_CONVERSIONS)
    calls = [site.node] if isinstance(site.node, ast.Call) and site.node in calls else site.calls("item") or calls
    name = function_name(calls[0]) if calls else ""
    found_uses = uses.of(site, *calls)
    roles = {use.role for use in found_uses}
    drop = "drop .item()" if name == "item" else f"drop {name}()" if name else "keep the value a tensor"
    if decides := next((use for use in found_uses if use.role in (Role.TEST, Role.LOOP_BOUND)), None):
        return _for_a_decision(found, context, decides, calls, drop)._replace(name=name)
    is_a_size = Role.SIZE in roles or (not calls and any(isinstance(node, ast.Slice) for node in site.nodes))
    why = f"so that the {'size' if is_a_size else 'number'} is a symbol"
    capture = settings.declared(context, found.compile, settings.CAPTURE_NUMBERS, why=why)
    edits = Edits.of(
        twins.edits(site), known_values.edits(site), drop_item(found, context), for_all_rows(found, context), capture
    )
    if roles == {Role.KEPT}:
        fix = f"{drop}: return the tensor, detached, and convert, store or log it outside the compiled function"
        return Advice(fix, _MEANING, name, edits, is_told_first=site.is_own)
    if is_a_size:
        fix = "keep the full size, and mask what is not needed"
        return Advice(fix, f"{_MEANING}, for a size or an index", name, edits, besides=fix)
    fix = f"keep the value a tensor, with .detach() in place of the conversion{_if_narrow(found)}"
    return Advice(fix, _MEANING, name, edits)


def _for_a_decision(found: Break, context: Context, use: Use, calls: list[ast.Call], drop: str) -> Advice:
    """Give the advice for the branch or the loop, since capturing the number would only move the break there."""
    site = found.site
    stack = (*found.stack, use.place) if use.site.function is not site.function else found.stack
    there = context.advise("graph_break", dataclasses.replace(found.as_branch(use.site), stack=stack))
    is_a_loop = use.role is Role.LOOP_BOUND or there.rule == "tensor-loop"
    meaning = f"{_MEANING}, for {'a loop' if is_a_loop else 'a branch'}"
    related = ((use.place, "decides on that number"),)
    # Where the number has gone through a variable, the test there is of a Python value, and this line still breaks.
    is_here = use.site.statement is site.statement
    takes_this_line = [each for each in there.edits.found if any(_covers(change, site) for change in each.changes)]
    edits = Edits.of(
        known_values.edits(site),
        takes_this_line,
        () if is_here else _keep_the_flag(found, calls),
        _assert_on_a_symbol(found, context, calls),
        Edits((), there.edits.obstacle).again(),
    )
    # Only once the number is captured does Dynamo come to the branch, and show what its sides are made of.
    is_a_first_step = not (edits.found or is_here or is_a_loop) and _chooses_a_value(use)
    if is_a_first_step:
        edits = Edits.of(settings.declared(context, found.compile, settings.CAPTURE_NUMBERS), edits.again())
    if (given := next(iter(found.operands), None)) and given.source and not given.made_by and calls and not is_here:
        source = brief(operands(calls[0])[0], "the value")
        fix = (
            f"{source} comes into the compiled function as a tensor. If it is a setting with few values, keep it a "
            "plain Python int or bool from the start, and drop the conversion here: each value then gets a variant"
        )
        return Advice(fix, meaning, edits=edits, related=related, is_told_first=True)
    if is_a_loop:
        return Advice(there.by_hand, meaning, edits=edits, related=related)
    fix = f"{drop}, and {'' if is_here else f'at line {use.place.line} '}{there.by_hand}{_if_narrow(found)}"
    return Advice(fix, meaning, edits=edits, related=related, is_told_first=is_a_first_step)


def _chooses_a_value(use: Use) -> bool:
    return isinstance(use.node, ast.IfExp) and not effects.of(use.site, use.node)


def _assert_on_a_symbol(found: Break, context: Context, calls: list[ast.Call]) -> Iterator[Edit]:
    """Capture a number that decides nothing but asserts. Dynamo keeps those in the graph, as checks on the host."""
    tests = [each for each in uses.of(found.site, *calls) if each.role in (Role.TEST, Role.LOOP_BOUND)]
    if not all(isinstance(each.node, ast.Assert) for each in tests):
        return
    around = (*(each.site for each in tests), *map(context.site, found.stack))
    if any(getattr(statement, "handlers", ()) for each in around if each.is_patchable for statement in each.path):
        raise NotApplicable("it is in a `try` block, which a graph's check does not reach")
    handlers.require_unnamed(found.site, "AssertionError")
    yield from settings.declared(
        context, found.compile, settings.CAPTURE_NUMBERS, why="so that the assert stays a check"
    )


def _if_narrow(found: Break) -> str:
    dtype = next((each.dtype.removeprefix("torch.") for each in found.operands if each.is_tensor), "")
    return "" if dtype in ("bool", "int64", "float32", "float64") else f". {_NARROW}"


def _covers(change: object, site: Site) -> bool:
    anchor = getattr(change, "anchor", None)
    return anchor is not None and site.statement is not None and anchor.contains(Anchor.of(site.statement))


def _keep_the_flag(found: Break, calls: list[ast.Call]) -> Iterator[Edit]:
    """Drop the conversion of a boolean tensor that is only tested, so that the edit for that test can follow."""
    site = found.site
    conversions = (call for call in calls if function_name(call) in ("item", "bool") and operands(call))
    tensors: dict[ast.expr, ast.expr] = {call: operands(call)[0] for call in conversions}
    if not (tensors and site.function and all(conditions.is_boolean(each, site.function) for each in tensors.values())):
        return
    are_tests = all(use.role is Role.TEST for use in uses.of(site, *calls))
    if not (are_tests and all(flags.is_only_tested(site, call) for call in tensors)):
        raise NotApplicable("the flag is not only tested")
    if any(map(operations.may_alias, tensors.values())) and any(map(operations.writes, ast.walk(site.function))):
        raise NotApplicable("a write in place could change the flag before it is tested")
    changes = (Replace(Anchor.of(node), text) for node, text in precedence.replacements(site, tensors).items())
    caveat = "a caller that is not compiled gets a tensor in place of a bool"
    yield edit_at(site, "keep the flag a tensor", *changes, caveats=[caveat])


def for_all_rows(found: Break, context: Context) -> Iterator[Edit]:
    """Rewrite `for i in range(len(x)): x[i, :lengths[i]] = 0` as one fill through a mask."""
    site = found.site
    match site.path[-2:]:
        case [
            ast.For(ast.Name(row), ast.Call(counting, [rows]), [_], []) as loop,
            ast.Assign(
                [ast.Subscript(ast.Name(name), ast.Tuple([ast.Name(index), ast.Slice(start, end, None)]))], value
            ),
        ] if qualified(counting) == "builtins.range" and index == row and (start is None) != (end is None):
            bound = start or end
        case _:
            return
    while isinstance(bound, ast.Call) and operation(bound) in ("item", "int") and len(operands(bound)) == 1:
        bound = operands(bound)[0]
    if not (isinstance(bound, ast.Subscript) and dotted(bound.slice) == row and (lengths := dotted(bound.value))):
        return
    if not effects.is_movable(rows):
        return
    is_a_number = isinstance(value, ast.Constant | ast.UnaryOp) or operation(value) == "float"
    if not (qualified(value) or (is_a_number and operations.is_constant(value))) or effects.of(site, value):
        raise NotApplicable("what it writes is not a constant")
    if row in selections.used_outside(site, [loop]) or effects.of(site, rows) or lengths == name:
        raise NotApplicable(f"other code may depend on {row}")
    count, limits, mask = (scopes.unused_name(site, each) for each in ("row_count", "limits", "is_filled"))
    lines = (
        f"{count} = len(range({ast.unparse(rows)}))",
        f"{limits} = torch.as_tensor({lengths}, device={name}.device)[:{count}].long().reshape({count}, 1)",
        f"{limits} = torch.where({limits} < 0, {limits} + {name}.size(1), {limits})",
        f"{mask} = torch.arange({name}.size(1), device={name}.device) {'>=' if start else '<'} {limits}",
        f"{name}[:{count}].masked_fill_({mask}[(...,) + (None,) * ({name}.dim() - 2)], {ast.unparse(value)})",
    )
    caveat = f"{name} has to be a tensor with a row for each round, or else it raises"
    yield edit_at(site, "fill all rows at once", Replace(Anchor.of(loop), "\n".join(lines)), caveats=[caveat])


def drop_item(found: Break, context: Context) -> Iterator[Edit]:
    """Rewrite `x / x.max().item()`. With any operand but `x`, a tensor could promote another dtype than a number."""
    site = found.site
    owners = {call: owner for call in site.calls("item") if (owner := _reduction(site, call))}
    if owners:
        changes = (Replace(Anchor.of(call), f"{ast.unparse(owner)}.detach()") for call, owner in owners.items())
        caveats = ("" if _needs_a_tensor(owner) else _NUMPY for owner in owners.values())
        yield edit_at(site, "keep the number a tensor", *changes, caveats=caveats)


def _reduction(site: Site, call: ast.Call) -> ast.Call | None:
    """Return the reduction that `.item()` reads, if the number is combined only with the tensor that it comes from."""
    owner = call.func.value if isinstance(call.func, ast.Attribute) else None
    if not isinstance(owner, ast.Call) or not operations.is_whole_reduction(owner):
        return None
    inner = _operand(owner, _KEEPING_THE_DTYPE)
    tensor = _operand(inner, ("abs",)) or inner
    if not isinstance(tensor, ast.Name | ast.Attribute) or any(calls_in(tensor)):
        return None
    reads = [call] if _is_combined_with(site, call, tensor) else _reads_of_variable(site, call, tensor)
    return owner if reads and all(_is_combined_with(site, each, tensor) for each in reads) else None


def _operand(node: ast.expr | None, names: tuple[str, ...]) -> ast.expr | None:
    """Return the `x` of `x.name()` or of `torch.name(x)`."""
    is_such = isinstance(node, ast.Call) and operation(node) in names and len(operands(node)) == 1 and not node.keywords
    return operands(node)[0] if is_such and isinstance(node, ast.Call) else None


def _needs_a_tensor(reduction: ast.Call) -> bool:
    """Say whether the original raises for a NumPy array too. In compiled code, `torch.abs` accepts one."""
    first = next(calls_in(reduction))
    return function_name(first) in _ONLY_OF_TENSORS and not operations.is_of_a_module(first)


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
    for statement in site.statements_after:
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
