"""A branch skips the work for an empty selection, as for an expert that got no token.

Operations on an empty tensor do nothing, so the test can go. Only a reduction such as `max` or `mean` needs it.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator

from torchglass.analysis import NotApplicable, conditions, effects, gradients, operations, scopes, selections
from torchglass.analysis.branches import Branch
from torchglass.analysis.names import function_name
from torchglass.analysis.sites import Site
from torchglass.analysis.syntax import LOOPS, calls_in, dotted, names_in
from torchglass.formats.breaks import BreakType
from torchglass.rules.advice import Advice, Edits
from torchglass.rules.context import Context
from torchglass.rules.data_values import made_at
from torchglass.rules.edits import Anchor, Edit, Precede, Remove, Replace, Unguard, edit_at
from torchglass.rules.graph_break import Break

EXAMPLE = """
 import torch

 torch._dynamo.config.capture_dynamic_output_shape_ops = True

 @torch.compile(backend="eager")
 def step(x, routes):
     out = torch.zeros_like(x)
     for expert in range(2):
         rows = torch.where(routes == expert)[0]
-        if rows.numel() == 0:  # reported
-            continue
         out.index_add_(0, rows, x[rows] * (expert + 2))
     return out

 print(step(torch.ones(4), torch.tensor([0, 0, 0, 0])))
"""
LOOKALIKES = (
    {"rows.numel() == 0": "rows.sum() == 0"},
    {"x[rows] * (expert + 2)": "x", "out.index_add_(0, rows, ": "out = out.add("},
)

_IDLE_CALLS = "what it calls is now also called with no rows, which hooks see, and which raises if it cannot take that"
_IDLE_GRADIENT = "if you train it later, an idle expert gets a zero gradient in place of none"
_LAST_DIMENSIONS = {"-1": 1, "1": 1, "(-1, -2)": 2, "(-2, -1)": 2, "(1, 2)": 2}
_KEEPING_VALUES = ("permute", "transpose", "reshape", "view", "flatten", "contiguous", "long", "int", "float")


def advise(found: Break, context: Context) -> Advice | None:
    if not (found.is_a(BreakType.BRANCH) and (skip := _skip_at(found.site))):
        return None
    selection, work = skip
    indices = (node.slice for each in work for node in ast.walk(each) if isinstance(node, ast.Subscript))
    given = (
        each for call in calls_in(*work) if function_name(call).startswith(("index_", "masked_")) for each in call.args
    )
    if not any(
        selections.selects(each, selections.of_equal_length(found.site, selection)) for each in (*indices, *given)
    ):
        return None
    edits = Edits.of(always_work(found, context))
    if not edits.found and not found.site.is_in_a_loop:
        return None  # Choosing between the two sides may still be possible.
    fix = "take this decision outside the compiled function, or compile only the work that it guards"
    if context.takes_gradients:
        fix += ". Without the test, an idle expert gets a zero gradient in place of none, so momentum or decay moves it"
    related = ((made_at(found.compile), "makes the selection"),)
    return Advice(fix, "it tests whether a selection is empty", edits=edits, related=related)


def _skip_at(site: Site) -> tuple[str, list[ast.stmt]] | None:
    """Return the selection that an `if` tests, and the statements that run only if it is not empty."""
    match site.statement:
        case ast.If(test, [ast.Continue()], []) if site.path[-2:-1] and isinstance(site.path[-2], LOOPS):
            selection, work = selections.tested(site, test, holds_if_empty=True), site.statements_after
        case ast.If(test, work, []):
            selection = selections.tested(site, test, holds_if_empty=False)
        case _:
            return None
    return (selection, work) if selection and work and site.function else None


def always_work(found: Break, context: Context) -> Iterator[Edit]:
    site, statement = found.site, found.site.statement
    if (skip := _skip_at(site)) is None or not isinstance(statement, ast.If):
        return
    selection, work = skip
    caveats = _require_idle(site, context, work, selections.of_equal_length(site, selection))
    here = Anchor.of(statement)
    changes: list[Unguard | Remove | Precede] = [
        Unguard(here, Anchor.of(statement.test)) if work is statement.body else Remove(here)
    ]
    is_counted = any(function_name(call) in ("sum", "any", "count_nonzero") for call in calls_in(statement.test))
    if is_counted and not conditions.is_boolean(ast.Name(selection), site.function):
        changes.insert(0, Precede(Anchor.of(work[0]), f"torch._check({selection}.dtype == torch.bool)"))
        caveats.append(f"it raises if {selection} is not boolean")
    yield edit_at(site, "do the work for an empty selection too", *changes, caveats=caveats)


def _require_idle(
    site: Site, context: Context, work: list[ast.stmt], selection: set[str], within: list[ast.stmt] | None = None
) -> list[str]:
    """Return the caveats."""
    calls_something = bool(effects.unknown_calls(*(each.value for each in work if hasattr(each, "value"))))
    written = {
        dotted(node.value)
        for each in work
        for node in ast.walk(each)
        if isinstance(node, ast.Subscript) and operations.writes(node)
    }
    read = {
        name for each in work if isinstance(each, ast.Assign | ast.AugAssign) for name in _differentiated(each.value)
    }
    idle = Branch(site, work).without_gradient(read - written - scopes.assigned_in(*work), written)
    if context.takes_gradients and (calls_something or idle):
        raise NotApplicable("an idle expert would get a zero gradient in place of none, and an optimizer would move it")
    selections.require_idle(site, work, selection, within)
    return [
        _IDLE_CALLS if calls_something else "an operation that cannot take an empty selection raises",
        _IDLE_GRADIENT if calls_something or idle else "",
    ]


def _differentiated(value: ast.expr) -> set[str]:
    """Return the sources of a value's gradient, with `x` for a plain subscript such as `x[rows]`."""
    subscripts = (node for node in ast.walk(value) if isinstance(node, ast.Subscript) and dotted(node.value))
    owners = {ast.unparse(node): dotted(node.value) for node in subscripts}
    return {owners.get(name, name) for name in gradients.sources(value)}


def visit_all(found: Break, context: Context) -> Iterator[Edit]:
    """Rewrite `hit = (mask.sum(...) > 0).nonzero(...).tolist()`, where the next statement loops over `hit`."""
    site = found.site
    match site.statement, site.statements_after:
        case ast.Assign([ast.Name(name)], value), [ast.For(ast.Name(index), ast.Name(over), work, []) as loop, *_]:
            counts = _listed_by_nonzero(value)
        case _:
            return
    if over != name or counts is None or len(site.reads(name)) > 1 or (counted := _counted(site, counts)) is None:
        return
    mask, dimensions = counted
    pick = next((each for each in work if _picks(each, f"{mask}[{index}]", dimensions)), None)
    if not isinstance(pick, ast.Assign):
        return
    function, inside = scopes.function_of(site), {*ast.walk(loop)}
    is_read_later = any(each not in inside for each in site.reads(index))
    if is_read_later or {name, index} & scopes.declared_outside(function) or scopes.bindings(index, *work):
        raise NotApplicable(f"other code may depend on which values {index} takes")
    if any(mask in names_in(each) and any(map(operations.writes, ast.walk(each))) for each in work if each is not pick):
        raise NotApplicable(f"the loop may change {mask}")
    selection, at = names_in(*pick.targets), work.index(pick)
    caveats = _require_idle(site, context, work[:at], set(), work) + _require_idle(
        site, context, work[at + 1 :], selection, work
    )
    if selection & selections.used_outside(site, work):
        raise NotApplicable(f"line {pick.lineno} may have an effect even for an empty selection")
    yield edit_at(site, "visit every expert", Replace(Anchor.of(value), f"range(len({mask}))"), caveats=caveats[2:])


def _listed_by_nonzero(node: ast.expr) -> ast.expr | None:
    """Return the vector whose nonzero positions an expression lists, one number for each."""
    match node:
        case ast.Call(ast.Attribute(inner, "tolist")):
            return _listed_by_nonzero(inner)
        case ast.Call(ast.Attribute(inner, "flatten"), [], []):
            return _listed_by_nonzero(inner) or selections.tested_by_nonzero(inner)
        case ast.Subscript(inner, ast.Constant(0)):
            return selections.indices_of(inner)
    return None


def _counted(site: Site, counts: ast.expr) -> tuple[str, int] | None:
    """Return the mask, and how many of its last dimensions are counted, if only an empty mask has the count zero."""
    match counts:
        case ast.Compare(inner, [ast.Gt()], [ast.Constant(0)]):
            return _counted(site, inner)
        case ast.Call(ast.Attribute(ast.Name(mask), "sum" | "any" as how), arguments, keywords):
            given = [ast.unparse(each) for each in (*arguments, *(each.value for each in keywords))]
            dimensions = _LAST_DIMENSIONS.get(given[0]) if len(given) == 1 else None
            if dimensions and (how == "any" or _is_never_negative(scopes.only_value(mask, scopes.function_of(site)))):
                return mask, dimensions
    return None


def _is_never_negative(node: ast.expr | None) -> bool:
    match node:
        case ast.Call() if function_name(node) == "one_hot":
            return True
        case ast.Call(ast.Attribute(inner, name)) if name in _KEEPING_VALUES:
            return _is_never_negative(inner)
    return node is not None and conditions.is_boolean(node)


def _picks(statement: ast.stmt, mask: str, dimensions: int) -> bool:
    """Find `a, b = torch.where(mask[e])`. The number of its targets shows that the count left one dimension."""
    match statement:
        case ast.Assign([ast.Tuple(names)], value) if all(isinstance(each, ast.Name) for each in names):
            return (
                len(names) == dimensions
                and (tested := selections.indices_of(value)) is not None
                and ast.unparse(tested) == mask
            )
    return False
