"""Rewrites an operation that Dynamo cannot trace because an index or an operand's size depends on data."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from torchglass.analysis import aliases, effects, operations, precedence, scopes
from torchglass.analysis.branches import Branch
from torchglass.analysis.names import fact_of
from torchglass.analysis.sites import Site
from torchglass.analysis.syntax import COMPREHENSIONS
from torchglass.dump.facts import Value
from torchglass.rules.edits import Anchor, Change, Edit, Precede, Replace, edit_at
from torchglass.rules.graph_break import Break

_MAY_SKIP = (ast.IfExp, ast.BoolOp, ast.Lambda, *COMPREHENSIONS)
_SIMPLE = (ast.Assign, ast.AnnAssign, ast.AugAssign, ast.Return, ast.Expr)


def index_with_a_vector(found: Break) -> Iterator[Edit]:
    """Rewrite `x[i]`, where `i` is a tensor without dimensions. PyTorch reads that as a number, but not a vector."""
    site = found.site
    reads = [node for node in site.nodes if isinstance(node, ast.Subscript) and _takes_one_row(found, node)]
    if not (reads and site.statement and site.function):
        return
    if not all(aliases.is_used_up(site, each) or _is_copied(site, each) for each in reads):
        Branch(site, [site.statement]).require_unnoticed_copies()
        if any(map(operations.writes, site.nodes)):
            return
    changes: list[Change] = []
    if unsure := [each.slice for each in reads if not _is_a_position(site, each.slice)]:
        if not all(_can_go_first(site, each) for each in unsure):
            return
        checks = dict.fromkeys(f"torch._check({_as_owner(each)}.dtype == torch.int64)" for each in unsure)
        changes.append(Precede(Anchor.of(site.statement), "\n".join(checks)))
    twins: dict[ast.expr, ast.expr] = {
        each: ast.parse(f"{_as_owner(each.value)}[{_as_owner(each.slice)}[None]][0]", mode="eval").body
        for each in reads
    }
    changes += (Replace(Anchor.of(node), text) for node, text in precedence.replacements(site, twins).items())
    caveat = "it gives a copy in place of a view, and raises unless a tensor of int64 indexes a tensor"
    yield edit_at(site, "index with a vector of one element, which stays a tensor", *changes, caveats=[caveat])


def _takes_one_row(found: Break, node: ast.Subscript) -> bool:
    is_at_the_break = node is found.site.node and len(found.operands) == 2
    owner, index = found.operands if is_at_the_break else (fact_of(node.value), fact_of(node.slice))
    is_a_read = isinstance(node.ctx, ast.Load) and not isinstance(node.slice, ast.Tuple | ast.Slice)
    return is_a_read and bool(owner and owner.is_tensor and index and (index.dtype, index.shape) == ("int64", ()))


def _is_copied(site: Site, value: ast.expr) -> bool:
    """Find `y[k] = x[i]`, where `y` was seen to be a tensor. A list would keep the view."""
    match site.parents[value]:
        case ast.Assign([ast.Subscript(owner)]):
            return bool((seen := fact_of(owner)) and seen.is_tensor)
    return False


def _is_a_position(site: Site, index: ast.expr) -> bool:
    values = scopes.values_of(index.id, scopes.function_of(site)) if isinstance(index, ast.Name) else [index]
    return bool(values) and all(operations.operation(each) in ("argmax", "argmin", "long") for each in values or ())


def state_not_empty(found: Break) -> Iterator[Edit]:
    """Tell Dynamo that an operand has an element, which an operation such as `diff` or `trapz` asks first."""
    site, call = found.site, found.site.node
    if not (isinstance(call, ast.Call) and operations.operation(call) and site.statement):
        return
    pairs = zip(operations.operands(call), found.operands, strict=False)
    selections = [_as_owner(node) for node, seen in pairs if _may_be_empty(seen) and _can_go_first(site, node)]
    if selections:
        checks = "\n".join(f"torch._check({each}.numel() > 0)" for each in selections)
        caveat = f"it raises if {' or '.join(selections)} is empty"
        yield edit_at(site, "state that it is not empty", Precede(Anchor.of(site.statement), checks), caveats=[caveat])


def _may_be_empty(seen: Value) -> bool:
    return seen.is_tensor and seen.is_from_data


def _can_go_first(site: Site, node: ast.expr) -> bool:
    """Say whether a part of the statement can also be computed before it, and then gives the same."""
    assert site.module and site.statement
    is_optional = any(isinstance(each, _MAY_SKIP) for each in site.module.around(node) if each in site.nodes)
    values = [each for each in site.nodes if isinstance(each, ast.Call | ast.NamedExpr)]
    is_plain = isinstance(site.statement, _SIMPLE) and effects.is_movable(*values) and not effects.of(site, *values)
    return is_plain and not is_optional


def _as_owner(node: ast.expr) -> str:
    """Spell an expression so that an attribute or an index can follow it."""
    return ast.unparse(ast.Attribute(node, "_", ast.Load())).removesuffix("._")
