"""Keeps a number in a tensor: the result of `.item()`, a counter, or a learning rate."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from torchglass.diagnosis.sites import Role, Site
from torchglass.diagnosis.syntax import last_name
from torchglass.fixing import effects
from torchglass.fixing.edits import Edit, NotApplicable, Replace, Wrap
from torchglass.fixing.target import Target, anchor, edit_at
from torchglass.formats.stacks import Place

_ARITHMETIC = (ast.Add, ast.Sub, ast.Mult, ast.Div)
_OPTIMIZER = re.compile(r"(.*\.)?(optim\.\w+|Adam\w*|SGD|RMSprop|Ada(grad|delta)|[NR]Adam)")


def drop_item(target: Target) -> Iterator[Edit]:
    """Rewrite `x / x.max().item()`. With any operand but `x`, a tensor could promote another dtype than a number."""
    site = target.site
    for call in site.calls("item")[:1]:
        if not (isinstance(call.func, ast.Attribute) and effects.is_whole_reduction(owner := call.func.value)):
            return
        values = effects.values_in(owner)
        changes_dtype = any(
            last_name(each.func) not in (*effects.REDUCTIONS, "abs") for each in effects.calls_in(owner)
        )
        match site.statement:
            case ast.Assign([ast.Name(name)], value) if value is call:
                reads = site.reads(name)
                end = max((each.lineno for each in reads), default=0)
                stores = (
                    node for node in site.parents if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
                )
                if any(node.id in values and call.lineno < node.lineno < end for node in stores):
                    return
            case _:
                reads = [call]
        if reads and len(values) == 1 and not changes_dtype and all(_meets(site, each, values) for each in reads):
            yield edit_at(
                site, "keep the number a tensor", Replace(anchor(site, call), f"{ast.unparse(owner)}.detach()")
            )


def _meets(site: Site, number: ast.expr, tensor: set[str]) -> bool:
    match site.parents.get(number):
        case ast.BinOp(left, operator, right) if isinstance(operator, _ARITHMETIC):
            return ast.unparse(right if left is number else left) in tensor
    return False


def counter_to_tensor(target: Target) -> Iterator[Edit]:
    site = target.site
    steps = (node for node in (ast.walk(site.function) if site.function else ()) if isinstance(node, ast.AugAssign))
    counted = (node.target for node in steps if isinstance(node.op, ast.Add | ast.Sub) and _is_whole(node.value))
    attributes = (each for each in counted if isinstance(each, ast.Attribute))
    name = next((each.attr for each in attributes if f".{each.attr} changed" in target.finding.summary), None)
    if name is None or site.tree is None or site.place is None:
        return
    mentions = [node for node in target.own_nodes() if isinstance(node, ast.Attribute) and node.attr == name]
    own, changes = {*ast.walk(site.tree)}, []
    for node in mentions:
        if node not in own:
            raise NotApplicable(f"another file uses .{name}")
        there = Site(Place(site.place.file, node.lineno), site.tree)
        match there.statement:
            case ast.Assign([store], value) if store is node and _is_whole(value):
                changes.append(Wrap(anchor(there, value), "torch.tensor"))
            case ast.AugAssign(store, ast.Add() | ast.Sub(), value) if store is node and _is_whole(value):
                pass
            case _ if isinstance(node.ctx, ast.Load) and _only_computes(there, node):
                pass
            case _:
                raise NotApplicable(f"line {node.lineno} needs .{name} as a number")
    if changes:
        caveat = f".{name} becomes a tensor, and so does what is computed from it"
        # Equal constants are told apart by their order, which a change to an earlier one would shift.
        changes.sort(key=lambda change: -change.anchor.occurrence)
        yield edit_at(site, f"count {name} in a tensor", *changes, caveat=caveat)


def _is_whole(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant) and type(node.value) is int


def _only_computes(site: Site, read: ast.expr) -> bool:
    """A tensor that is kept would change with the counter, since `+=` is then in place."""
    is_operand = isinstance(site.parents.get(read), ast.BinOp | ast.Compare | ast.If)
    return is_operand and {use.role for use in site.uses(read)} <= {Role.TEST, Role.ARITHMETIC}


def rate_to_tensor(target: Target) -> Iterator[Edit]:
    rates = [
        (site, keyword.value)
        for site in target.own_sites()
        for node in ast.walk(site.tree or ast.Pass())
        if isinstance(node, ast.Call) and _OPTIMIZER.fullmatch(ast.unparse(node.func))
        for keyword in node.keywords
        if keyword.arg == "lr" and "tensor" not in ast.unparse(keyword.value)
    ]
    for site, rate in rates if "lr" in re.findall(r"\w+", target.finding.summary) else ():
        assert site.place
        there = Site(Place(site.place.file, rate.lineno), site.tree)
        change = Wrap(anchor(there, rate), "torch.tensor")
        yield edit_at(there, "keep the learning rate in a tensor", change, caveat="the learning rate becomes a tensor")
