"""A tensor's value decides how often a loop runs.

Dynamo unrolls a loop while it traces, so it has to know the number of rounds. No setting changes that.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator

from torchglass.analysis import NotApplicable, branches, conditions, effects, operations, scopes, selections
from torchglass.analysis.branches import Branch
from torchglass.analysis.names import fact_of, qualified
from torchglass.analysis.sites import Site
from torchglass.analysis.syntax import LOOPS, calls_in, dotted
from torchglass.formats.breaks import BreakType
from torchglass.rules.advice import Advice, Edits
from torchglass.rules.context import Context
from torchglass.rules.data_values import made_at
from torchglass.rules.edits import Anchor, Edit, Precede, Replace, edit_at
from torchglass.rules.graph_break import Break
from torchglass.rules.large_graph.unrolled_loop import compile_the_body

EXAMPLE = """
 import torch

+@torch.compile(backend="eager")
 def halve(x):
     return x / 2

-@torch.compile(backend="eager")
 def shrink(x):
     while x.norm() > 1:  # reported
         x = halve(x)
     return x

 print(shrink(torch.ones(4)))
"""
LOOKALIKES = ({"while x.norm()": "if x.norm()"},)


def advise(found: Break, context: Context) -> Advice | None:
    statement = found.site.statement
    types = BreakType.BRANCH, BreakType.ITEM, BreakType.TOLIST, BreakType.BUILTIN, BreakType.DATA_DEPENDENT_VALUE
    if not found.is_a(*types) or (found.is_a(BreakType.BUILTIN) and found.callee not in ("builtins.range", "range")):
        return None
    leaves = isinstance(statement, ast.If) and any(isinstance(each, ast.Break) for each in statement.body)
    at, ranges = found.site.node, found.site.calls("builtins.range")
    is_a_bound = any(at is None or at in ast.walk(each) for each in ranges)
    if not (isinstance(statement, LOOPS) or leaves or is_a_bound):
        return None
    fix = compile_the_body(found.site)
    if isinstance(statement, ast.While) or leaves:
        other = "run a fixed number of rounds, and keep what is finished unchanged with torch.where"
    else:
        other = "loop up to a fixed bound, and mask the rounds that are not needed"
    return Advice(
        f"{fix}. Or else {other}",
        "the value of a tensor decides how often the loop runs",
        edits=Edits.of(run_every_round(found, context)),
        besides=fix,
        related=((made_at(found.compile), "makes the number"),),
    )


def run_every_round(found: Break, context: Context) -> Iterator[Edit]:
    """Rewrite `for _ in range(n): ...; if converged: break`, so that later rounds run and change nothing."""
    site = found.site
    match site.path[-2:]:
        case [
            ast.For(ast.Name(counter), ast.Call(function), body, []) as loop,
            ast.If(test, [ast.Break()], []) as leaving,
        ]:
            if qualified(function) != "builtins.range" or leaving not in body:
                return
        case _:
            return
    others = [each for each in body if each is not leaving]
    targets = [each.targets[0] for each in others if isinstance(each, ast.Assign) and len(each.targets) == 1]
    only_assigns = len(targets) == len(others) and all(isinstance(each, ast.Name) for each in targets)
    if not (only_assigns and effects.is_movable(*body)):
        raise NotApplicable("its body does more than assign variables")
    if effects.of(site, *body):
        raise NotApplicable("a call in its body may have an effect, which further rounds would repeat")
    if context.takes_gradients:
        raise NotApplicable("a round that is not needed could put a NaN into the gradient")
    at_loop = site.at(loop)
    assigned = list(dict.fromkeys(map(dotted, targets)))
    Branch(at_loop, [loop]).require_unobserved({*assigned, counter}, returns=False, calls_unknown=False)
    outside = selections.used_outside(at_loop, [loop])
    kept = [name for name in assigned if name in outside]
    if counter in outside or not all(scopes.is_bound_before(at_loop, name) for name in kept):
        raise NotApplicable("later code may depend on the round in which the loop ended")
    if number := next((name for name in kept if _may_be_of_python(site, name)), None):
        raise NotApplicable(f"{number} may be a Python value, which torch.where would round or reject")
    if not all(effects.is_made_by(body[: body.index(leaving)], name) for name in kept):
        Branch(at_loop, [loop]).require_unnoticed_copies()
    done = scopes.unused_name(site, "done")
    lines = []
    for each in body:
        if each is leaving:
            lines.append(f"{done} = {done} | ({ast.unparse(conditions.as_tensor(test))})")
        elif isinstance(each, ast.Assign) and (name := dotted(each.targets[0])) in kept:
            lines.append(f"{name} = torch.where({done}, {name}, {ast.unparse(each.value)})")
        else:
            lines.append(branches.text_of(site, [each]))
    changes = (
        Precede(Anchor.of(loop), f"{done} = torch.zeros((), dtype=torch.bool)"),
        Replace(Anchor.of(*body), "\n".join(lines)),
    )
    caveats = (
        "every round runs, so one that cannot take its input raises",
        "a variable gets the widest dtype and shape of its rounds, and is a new tensor after any round",
        "if you take gradients later, a round that is not needed can make them NaN",
    )
    selected = tuple(line for line in lines if f"torch.where({done}" in line)
    yield edit_at(site, "run every round, and keep what is finished", *changes, caveats=caveats, selections=selected)


def _may_be_of_python(site: Site, name: str) -> bool:
    """Say whether a variable was seen to hold something else than a tensor, or is assigned a literal."""
    facts = (fact_of(each) for each in site.reads(name) if isinstance(each, ast.Name))
    assignments = (node for node in ast.walk(scopes.function_of(site)) if isinstance(node, ast.Assign))
    values = (each.value for each in assignments if scopes.bindings(name, *each.targets))
    is_a_literal = any(operations.is_constant(each) and not _uses_torch(each) for each in values)
    return is_a_literal or any(seen and not seen.is_tensor for seen in facts)


def _uses_torch(value: ast.expr) -> bool:
    return any(qualified(call.func).startswith("torch.") for call in calls_in(value))
