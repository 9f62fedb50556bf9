"""An operator such as `nonzero`, or indexing with a mask, has a result whose shape depends on the data.

With `capture_dynamic_output_shape_ops` the size becomes a symbol. Later code may then compute with it, but not branch
on it.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator

from torchglass.analysis import NotApplicable, effects, gradients, operations, scopes, uses
from torchglass.analysis.names import function_name, qualified
from torchglass.analysis.operations import operands, operation
from torchglass.analysis.selections import is_a_mask
from torchglass.analysis.sites import Site
from torchglass.analysis.syntax import last_name, literal_number, method, names_in
from torchglass.analysis.uses import Role, Use
from torchglass.formats.breaks import BreakType
from torchglass.rules import settings
from torchglass.rules.advice import Advice, Edits
from torchglass.rules.context import Context
from torchglass.rules.edits import Anchor, Edit, Replace, edit_at
from torchglass.rules.graph_break import Break, empty_skip

EXAMPLE = """
 import torch

 @torch.compile(backend="eager")
 def step(x):
     x = x - 2
-    return x[x > 0].sum()  # reported
+    return torch.where(x > 0, x, 0).sum()

 print(step(torch.arange(5.0)))
"""
LOOKALIKES = ({"x[x > 0]": "x[(x > 0).long()]"},)

_MASK = "keep the shape, and mask with torch.where"
_FIXED_SIZE = {
    "one_hot": "pass num_classes, which fixes the size",
    "repeat_interleave": "pass output_size, if you know it",
    "bincount": "count into a tensor of a fixed size: torch.zeros(n).scatter_add_(0, values, ones)",
    "nonzero": _MASK,
    "masked_select": _MASK,
    "index": _MASK,
}
_NOT_A_MASK = "an index that is not a boolean mask raises"


def advise(found: Break, context: Context) -> Advice | None:
    if not found.is_a(BreakType.DATA_DEPENDENT_SHAPE):
        return None
    site, name = found.site, found.reason.subject.rstrip("_")
    what = f"the result of {name}" if name != "nonzero" or site.calls("nonzero") else "what the mask selects"
    meaning = f"the shape of {what} depends on the data"
    fix = _FIXED_SIZE.get(name, "call it outside the compiled function, and pass in its result")
    if name == "one_hot":
        return Advice(fix, meaning, name)
    own = Edits.of(empty_skip.visit_all(found, context), through_where(found, context))
    edits = Edits.of(own.found, settings.declared(context, found.compile, settings.CAPTURE_SHAPES))
    selected = uses.of(site, site.statement.value) if isinstance(site.statement, ast.Assign) else []
    test = next((use for use in selected if use.role in (Role.TEST, Role.LOOP_BOUND) and _reads_a_size(use)), None)
    if own.found or test is None:
        return Advice(fix, meaning, name, edits, besides="" if own.found else _FIXED_SIZE.get(name, ""))
    there = context.advise("graph_break", found.as_branch(test.site))
    if there.rule == "tensor-loop":
        return Advice(there.by_hand, meaning, name, edits, related=((test.place, "loops over it"),), is_told_first=True)
    step = (
        there.described.in_words if there.described else f"at line {test.place.line}, do without the test of its size"
    )
    related = ((test.place, "tests its size, which would break the graph next"),)
    return Advice(f"{settings.CAPTURE_SHAPES}, and {step}", meaning, name, edits, related=related, is_told_first=True)


def _reads_a_size(use: Use) -> bool:
    names = {last_name(node) for node in ast.walk(getattr(use.node, "test", use.node)) if isinstance(node, ast.expr)}
    return use.role is Role.LOOP_BOUND or bool(names & {"numel", "shape", "size", "len"})


def through_where(found: Break, context: Context) -> Iterator[Edit]:
    """Rewrite a write through a mask, or a sum or a mean of what a mask selects, so that no size depends on data."""
    site = found.site
    match statement := site.statement:
        case ast.Assign([ast.Subscript(ast.Name() as target, mask)], value) if is_a_mask(site, mask):
            pass
        case ast.AugAssign(ast.Subscript(ast.Name() as target, mask) as store, how, value) if is_a_mask(site, mask):
            value = ast.BinOp(store, how, value)
        case _:
            yield from _reductions(site)
            return
    # The mask is spelled once. The checks below make it fit every operand.
    chosen = ast.Name(scopes.unused_name(site, "selected"), ast.Load())
    if effects.of(site, mask) or (whole := _for_all_elements(_unsqueezed(value), mask, chosen)) is None:
        raise NotApplicable("what it writes is not computed element by element from what the mask selects")
    subscripts = (each for each in ast.walk(value) if isinstance(each, ast.Subscript))
    others = {ast.unparse(each.value) for each in subscripts if ast.dump(each.slice) == ast.dump(mask)}
    lines = [f"torch._check({each}.dim() == {target.id}.dim())" for each in sorted(others - {target.id})]
    if names_in(value):
        lines.append(f"{chosen.id} = {_aligned(mask, target)}")
        lines.append(f"{target.id}.copy_(torch.where({chosen.id}, {ast.unparse(whole)}, {target.id}))")
    else:  # `torch.where` could promote the tensor to the number's dtype, and round it.
        lines.append(f"{target.id}.masked_fill_({_aligned(mask, target)}, {ast.unparse(value)})")
    caveats = _NOT_A_MASK, "operands that differ in their number of dimensions raise"
    yield edit_at(site, "choose with torch.where", Replace(Anchor.of(statement), "\n".join(lines)), caveats=caveats)


def _unsqueezed(value: ast.expr) -> ast.expr:
    """Drop a `squeeze()` at the end, which the write undoes."""
    match value:
        case ast.Call(ast.Attribute(inner, "squeeze"), [], []):
            return _unsqueezed(inner)
        case ast.Call(ast.Attribute(inner, "to"), [ast.Attribute(ast.Name(), "dtype") as dtype], []):
            return method(_unsqueezed(inner), "to", dtype)
    return value


def _reductions(site: Site) -> Iterator[Edit]:
    texts = {node: text for node in site.nodes if isinstance(node, ast.Call) and (text := _masked(site, node))}
    innermost = [call for call in texts if not any(each in texts for each in ast.walk(call) if each is not call)]
    if innermost:
        changes = (Replace(Anchor.of(call), texts[call]) for call in innermost)
        yield edit_at(site, "keep the shape, and mask", *changes, caveats=[_NOT_A_MASK])


def _masked(site: Site, call: ast.Call) -> str:
    """Write `x[mask].sum()` or `x[mask].mean()` without the selection. Any other call gives nothing."""
    if not (operation(call) in ("sum", "mean") and operations.is_whole_reduction(call)):
        return ""
    match operands(call)[0]:
        case ast.Subscript(ast.Name(name) as tensor, mask) if is_a_mask(site, mask) and not effects.of(site, mask):
            zeroed, count = _zeroed(tensor, mask), f"({_aligned(mask, tensor)}).expand_as({name}).sum()"
        case _:
            return ""
    if operation(call) == "sum":
        return f"{zeroed}.sum()"
    # The sum has double precision, where a mean of float16 would not have overflowed. A complex one stays complex.
    # `mean` gives the dtype, so that integers still raise.
    return f"({zeroed}.sum(dtype=torch.promote_types({name}.dtype, torch.float64)) / {count}).to({name}.mean().dtype)"


def _zeroed(tensor: ast.Name, mask: ast.expr) -> str:
    return f"torch.where({_aligned(mask, tensor)}, {tensor.id}, 0)"


def _aligned(mask: ast.expr, tensor: ast.expr) -> str:
    """Spell the mask so that it stands for the tensor's first dimensions, as in an index, and not for its last."""
    if gradients.values_in(mask) == {ast.unparse(tensor)} and _is_elementwise(mask):
        return ast.unparse(mask)
    text = ast.unparse(mask) if isinstance(mask, ast.Name) else f"({ast.unparse(mask)})"
    return f"{text}[(...,) + (None,) * ({ast.unparse(tensor)}.dim() - {text}.dim())]"


def _is_elementwise(node: ast.AST) -> bool:
    parts = (each for each in ast.walk(node) if isinstance(each, ast.Call | ast.Subscript))
    return all(operation(each) in operations.UNARY for each in parts)


def _for_all_elements(node: ast.expr, mask: ast.expr, chosen: ast.Name) -> ast.expr | None:
    """Return what computes the same for the selected elements. The others become 1, and pass on no gradient."""
    match node:
        case ast.Subscript(ast.Name() as tensor, index) if ast.dump(index) == ast.dump(mask):
            return ast.parse(f"torch.where({chosen.id}, {tensor.id}, 1)", mode="eval").body
        case ast.BinOp(left, ast.Add() | ast.Sub() | ast.Mult() | ast.Div() | ast.Pow() as operator, right):
            sides = _for_all_elements(left, mask, chosen), _for_all_elements(right, mask, chosen)
            return ast.BinOp(sides[0], operator, sides[1]) if sides[0] and sides[1] else None
        case ast.UnaryOp(ast.USub() as operator, inner) if whole := _for_all_elements(inner, mask, chosen):
            return ast.UnaryOp(operator, whole)
        case ast.Call(ast.Attribute(inner, "to"), [ast.Attribute(ast.Name(), "dtype") as dtype], []):
            return method(whole, "to", dtype) if (whole := _for_all_elements(inner, mask, chosen)) else None
        case ast.Call(function, _, []) if operation(node) in operations.UNARY:
            first, *rest = operands(node)
            is_of_python = qualified(function).startswith(("math.", "builtins."))
            has_numbers = all(literal_number(each) is not None for each in rest)
            if has_numbers and not is_of_python and (whole := _for_all_elements(first, mask, chosen)):
                if operations.is_of_a_module(node):
                    return ast.Call(function, [whole, *rest], [])
                return method(whole, function_name(node), *rest)
    return node if literal_number(node) is not None else None
