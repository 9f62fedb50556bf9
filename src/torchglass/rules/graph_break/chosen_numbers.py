"""Rewrites a branch that chooses between Python numbers or flags, so that the result stays a Python value."""

from __future__ import annotations

import ast
import itertools
from collections.abc import Iterator

from torchglass.analysis import NotApplicable, branches, choices, conditions, effects, paths
from torchglass.analysis.branches import Branch
from torchglass.analysis.paths import RESULT
from torchglass.analysis.python_values import type_of_number
from torchglass.rules import settings
from torchglass.rules.context import Context
from torchglass.rules.edits import Anchor, Edit, Replace, edit_at
from torchglass.rules.graph_break import Break

_EVERY_PATH = "every test and every side runs, so one that cannot take an input raises"
_AS_FLOAT = "a whole number on one side becomes a float"


def to_number(found: Break, context: Context) -> Iterator[Edit]:
    """Rewrite `scale = 1.0 if x.max() <= 1 else 255.0`, or a chain of early returns in a function that validates."""
    site = found.site
    if (branch := Branch.at(site)) is None or not _gives_numbers(branch):
        return
    ends = list(paths.ends(fork := paths.follow(branch.statements)))
    returns = any(RESULT in end.values for end in ends)
    if returns and not branches.always_returns(branch.statements):
        return
    assigned = list(dict.fromkeys(name for end in ends for name in end.values))
    branch.require_unobserved({*assigned}, returns, calls_unknown=False)
    names = [RESULT] if returns else branch.live(assigned)
    sides = [paths.outputs(end, names) for end in ends]
    if {len(side) for side in sides} != {1}:
        return
    numbers = list(itertools.chain(*sides))
    literals = {type(each.value) if isinstance(each, ast.Constant) else None for each in numbers}
    types = set(map(type_of_number, numbers))
    if literals not in ({bool}, {int}) and (None in types or float not in types):
        return
    if not all(conditions.can_always_run(test) for end in ends for test in end.tests[1:]):
        raise NotApplicable("one of its tests may protect the next")
    if effects.of(site, *numbers) or not all(map(paths.keeps_its_operations, ends, sides)):
        raise NotApplicable("an operation in it would be dropped, repeated or moved")
    # `torch.where` would round a Python float to single precision.
    spelling = "torch.scalar_tensor({}, dtype=torch.float64)" if float in types else "{}"
    number = (
        choices.as_where(fork, names, 0, is_first=True, spelling=spelling, is_of_a_number=found.is_of_a_number)
        + ".item()"
    )
    capture = settings.CAPTURE_NUMBERS
    change = Replace(Anchor.of(*branch.replaced), f"return {number}" if returns else f"{names[0]} = {number}")
    changes = change, *settings.declarations(context, found.compile, site, capture)
    caveats = _EVERY_PATH, _AS_FLOAT if types == {int, float} else "", capture.caveat
    yield edit_at(site, f"choose with torch.where, and {capture}", *changes, caveats=caveats)


def _gives_numbers(branch: Branch) -> bool:
    nodes = (node for each in branch.statements for node in ast.walk(each))
    values = (node.value for node in nodes if isinstance(node, ast.Return | ast.Assign | ast.AnnAssign) and node.value)
    return any(isinstance(each, ast.Constant) or type_of_number(each) for each in values)
