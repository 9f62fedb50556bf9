"""A condition tests a tensor's value, which Dynamo does not know while it traces.

`torch.where` computes both sides, so each must be safe for every input, and so must its gradient. `torch.cond` runs
only one, but its sides must be functions without side effects that return tensors of one shape.
"""

from __future__ import annotations

import ast
import itertools
from collections.abc import Iterator

from torchglass.analysis import (
    NotApplicable,
    branches,
    choices,
    conditions,
    effects,
    gradients,
    linear,
    operations,
    paths,
    scopes,
    selections,
)
from torchglass.analysis.branches import Branch
from torchglass.analysis.effects import Effect
from torchglass.analysis.names import function_name
from torchglass.analysis.paths import RESULT
from torchglass.analysis.sites import Site
from torchglass.analysis.syntax import calls_in, dotted
from torchglass.formats.breaks import BreakType
from torchglass.rules import settings
from torchglass.rules.advice import Advice, Edits
from torchglass.rules.context import Context
from torchglass.rules.data_values import made_at
from torchglass.rules.edits import Anchor, Edit, Remove, Replace, Unguard, edit_at
from torchglass.rules.graph_break import Break, branch_functions, chosen_numbers, logging_call, twins, zero_gradients
from torchglass.rules.graph_break.branch_functions import COND, COPY, NUMBERS

EXAMPLE = """
 import torch

 @torch.compile(backend="eager")
 def step(x):
     x = x + 1
-    if x.sum() > 0:  # reported
-        return x.sin()
-    return x.cos()
+    return torch.where(x.sum() > 0, x.sin(), x.cos())

 print(step(torch.ones(4)))
"""
LOOKALIKES = ({"x.sum() > 0": "x.shape[0] > 0"},)

_STEPS = ("step", "backward", "zero_grad", "save")
_WHERE = "every side runs, so one that cannot take an input raises"
_PROMOTION = "an integer or boolean tensor gets the widest dtype of the sides on every path, such as float32"
_MASKED = "the result has the dtype and shape of the masked work on every path, and a mask that does not fit raises"
_OPERATORS = (
    "write &, | and ~ in place of `and`, `or`, `not` and chained comparisons, which ask for a tensor's value. "
    "Each operand must have the dtype bool"
)


def advise(found: Break, context: Context) -> Advice | None:
    if not found.is_a(BreakType.BRANCH):
        return None
    is_a_number = found.is_of_a_number
    meaning = "it branches on " + ("a number that comes from a tensor" if is_a_number else "the value of a tensor")
    related = ((made_at(found.compile) if is_a_number else None, "makes that number"),)
    edits = Edits.of(
        twins.edits(found.site),
        logging_call.skip_when_compiled(found, context),
        drop_the_test(found, context),
        drop_the_shortcut(found, context),
        chosen_numbers.to_number(found, context),
        to_selection(found, context),
    )
    if not edits.found:
        edits = Edits.of(branch_functions.to_functions(found, context), edits.again())
    if edits.found and not any(each.selections for each in edits.found):
        edits = Edits.of(edits.again(), branch_functions.to_both_sides(found, context))
    fix = _by_hand(found.site)
    if is_a_number:
        fix = (
            "if the outcome is always the same, say so with torch._check(condition) before it. "
            f"Otherwise keep the number a tensor, and {fix}"
        )
    return Advice(fix, meaning, edits=edits, related=related)


def _by_hand(site: Site) -> str:
    has_logic = any(isinstance(node, ast.BoolOp | ast.Not) or len(getattr(node, "ops", ())) > 1 for node in site.nodes)
    if not isinstance(site.statement, ast.If) and not any(isinstance(node, ast.IfExp) for node in site.nodes):
        if has_logic:
            return _OPERATORS
        if site.calls(*(f"builtins.{name}" for name in ("max", "min", "any", "all", "sorted"))):
            return "use torch.maximum, torch.minimum or a reduction in place of Python's own, which compares values"
        return "compute this with tensor operations, so that Python needs no tensor's value"
    sides = [*getattr(site.statement, "body", ()), *getattr(site.statement, "orelse", ())]
    if sides and effects.only_logs(site, sides):
        return "return the condition as a tensor, and test and log it outside the compiled function"
    if any(isinstance(node, ast.Return | ast.Continue | ast.Break) for each in sides for node in ast.walk(each)):
        sides += site.statements_after
    steps = any(function_name(call) in _STEPS for call in calls_in(*sides))
    if steps or effects.of(site, *sides) & (Effect.STORES | Effect.RAISES | Effect.LOGS):
        return "take this decision outside the compiled function: a side of it has an effect that a graph cannot hold"
    return (
        "take this decision outside the compiled function, or accept the break. torch.cond or torch.where can hold it "
        "only if both sides give tensors of one shape and dtype, and torch.where only if both, and their gradients, "
        "are valid for every input"
    )


def drop_the_test(found: Break, context: Context) -> Iterator[Edit]:
    """Rewrite `if mask.any(): x = x.masked_fill(mask, 0)`, which does nothing for a mask that selects nothing."""
    site = found.site
    match statement := site.statement:
        case ast.If(test, [ast.Assign([ast.Name(name)], value)], []):
            uniform = selections.uniform_mask(site, test, holds=False)
        case _:
            return
    if uniform and dotted(selections.with_uniform_mask(value, *uniform)) == name and not effects.of(site, value):
        Branch(site, [statement]).require_unnoticed_copies()
        change = Unguard(Anchor.of(statement), Anchor.of(test))
        yield edit_at(site, "drop the test, which the masked work makes by itself", change, caveats=[COPY, _MASKED])


def drop_the_shortcut(found: Break, context: Context) -> Iterator[Edit]:
    """Remove `if mask.all(): return x`, where the code after it gives the same for such a mask."""
    site, rest = found.site, found.site.statements_after
    match statement := site.statement:
        case ast.If(test, [ast.Return(ast.expr() as quick)], []):
            uniform = selections.uniform_mask(site, test, holds=True)
        case _:
            return
    is_straight = branches.always_returns(rest) and not any(isinstance(each, ast.If) for each in rest)
    if not (uniform and is_straight) or effects.of(site, *rest):
        return
    *_, end = paths.ends(paths.follow([statement, *rest]))
    ours, theirs = paths.outputs(end, [RESULT]), paths.unpacked(quick)
    pairs = list(zip(ours, theirs, strict=False))
    same = [ast.dump(selections.with_uniform_mask(one, *uniform)) == ast.dump(other) for one, other in pairs]
    masks = [ast.dump(one) == ast.dump(uniform[0]) and ast.unparse(other) == "None" for one, other in pairs]
    if len(ours) == len(theirs) and any(same) and all(map(max, same, masks)):
        Branch(site, [statement, *rest]).require_unobserved(
            scopes.assigned_in(*rest), returns=True, calls_unknown=False
        )
        caveats = COPY, _MASKED, "it returns the mask where it returned None" if any(masks) else ""
        change = Remove(Anchor.of(statement))
        yield edit_at(site, "drop the shortcut, which the code after it covers", change, caveats=caveats)


def to_selection(found: Break, context: Context) -> Iterator[Edit]:
    """Write the branch as one expression, if each of its paths only computes."""
    site = found.site
    if (branch := Branch.at(site)) is None:
        return
    ends = list(paths.ends(fork := paths.follow(branch.statements)))
    returns = RESULT in ends[0].values
    if any((RESULT in end.values) != returns for end in ends):
        raise NotApplicable("only some of its paths return")
    assigned = list(dict.fromkeys(name for end in ends for name in end.values))
    evaluated = [each for end in ends for each in end.evaluated]
    branch.require_unobserved({*assigned}, returns, bool(effects.unknown_calls(*evaluated)))
    names = [RESULT] if returns else branch.live(assigned)
    sides = [paths.outputs(end, names) for end in ends]
    choices.require_tensors(sides)
    if not all(map(paths.keeps_its_operations, ends, sides)):
        raise NotApplicable("an operation in it would be dropped, repeated or moved")
    columns = list(zip(*sides, strict=True))
    values = [value for value in evaluated if value not in _written_tests(branch)]
    copies = any(map(operations.may_alias, itertools.chain(*sides, values)))
    if copies and not returns:
        branch.require_unnoticed_copies()
    captures = found.is_of_a_number or any(conditions.needs_its_number(test) for end in ends for test in end.tests)
    is_where = not captures and linear.suits_where(fork, ends, columns)
    zeroed = {name for column in columns for name in branch.one_sided([gradients.sources(each) for each in column])}
    zeroed |= set() if is_where else branch.without_gradient(paths.only_read_inside(ends, sides), set())
    precaution = zero_gradients.precaution(branch, context, zeroed)
    branch_functions.require_repeatable(site, context, values)

    if is_where:
        value = ", ".join(choices.as_where(fork, names, index, is_first=True) for index in range(len(columns)))
    else:
        choices.require_no_numbers(values)
        value = choices.as_cond(fork, names, is_first=True, is_of_a_number=found.is_of_a_number)
    text = f"return {value}" if returns else f"{', '.join(names)} = {value}"
    capture = [settings.CAPTURE_NUMBERS] if captures else []
    parted = [] if is_where else branch_functions.copies_of_views(branch, values)
    caveats = (
        _WHERE if is_where else COND,
        NUMBERS,
        _PROMOTION if is_where and not all(map(linear.have_one_dtype, columns)) else "",
        COPY if copies or parted else "",
        precaution.caveat,
        *(each.caveat for each in capture),
    )
    what = ", and ".join([f"choose with torch.{'where' if is_where else 'cond'}", *map(str, capture)])
    change = Replace(Anchor.of(*branch.replaced), "\n".join([*precaution.checks, *parted, text]))
    changes = change, *settings.declarations(context, found.compile, site, *capture)
    yield edit_at(site, what, *changes, caveats=caveats, selections=(text,) if is_where else ())


def _written_tests(branch: Branch) -> list[ast.expr]:
    return [node.test for each in branch.statements for node in ast.walk(each) if isinstance(node, ast.If)]
