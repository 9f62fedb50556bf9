"""Computes in Python what a function puts into a tensor only to read it out again. Several rules share this edit."""

from __future__ import annotations

import ast
import dataclasses
from collections.abc import Iterator

from torchglass.analysis import scopes
from torchglass.analysis.python_values import WithoutTensors
from torchglass.analysis.sites import Site
from torchglass.analysis.syntax import nodes_of
from torchglass.rules.edits import Anchor, Edit, Remove, Replace, edit_at

_CAVEAT = (
    "a number that is not whole raises, a range that runs backwards is empty, and the product of no sizes is an int"
)


def edits(site: Site) -> Iterator[Edit]:
    """Yield one edit for all such calls of the function, since they tend to share their tensors."""
    if site.function is None or not site.calls("tolist", "item"):
        return
    function, spelling = scopes.function_of(site), WithoutTensors(site)
    calls = sorted((node for node in nodes_of(function) if isinstance(node, ast.Call)), key=lambda call: call.lineno)
    twins = {call: twin for call in calls if (twin := spelling.twin(call))}
    if any(call in twins for call in site.calls("tolist", "item")):
        replacements = (Replace(Anchor.of(call), ast.unparse(twin)) for call, twin in twins.items())
        removals = (Remove(Anchor.of(each)) for each in _left_unused(site, twins))
        what = "compute it in Python, since it depends on no tensor's data"
        yield dataclasses.replace(
            edit_at(site, what, *replacements, *removals, caveats=[_CAVEAT]), saves_operations=True
        )


def _left_unused(site: Site, twins: dict[ast.Call, ast.expr]) -> Iterator[ast.stmt]:
    """Yield the assignments whose variables only the replaced calls read, directly or through one another."""
    assert site.function
    kept = {node for twin in twins.values() for node in ast.walk(twin)}
    needed = {name for twin in twins.values() for node in ast.walk(twin) if (name := getattr(node, "id", None))}
    gone = {node for call in twins for node in ast.walk(call)} - kept
    for statement in reversed(site.function.body):
        match statement:
            case ast.Assign([ast.Name(name)]) | ast.AnnAssign(ast.Name(name)) if name not in needed:
                if (reads := site.reads(name)) and gone.issuperset(reads):
                    gone.update(ast.walk(statement))
                    yield statement
