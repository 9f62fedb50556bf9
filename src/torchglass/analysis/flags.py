"""Says whether a boolean tensor can take the place of a bool. In a test it can, but `True + True` is 2."""

from __future__ import annotations

import ast

from torchglass.analysis import scopes, uses
from torchglass.analysis.names import qualified
from torchglass.analysis.program import arguments_of
from torchglass.analysis.sites import Site
from torchglass.analysis.syntax import FUNCTIONS

_Read = tuple[Site, ast.expr]


def is_only_tested(site: Site, flag: ast.expr) -> bool:
    """Follow a flag through variables, into functions and out to known callers, and say whether each use is a test."""
    pending, seen = [(site, flag)], {flag}
    for there, value in pending:
        if (following := _passed_to(there, value)) is None:
            return False
        pending += [each for each in following if each[1] not in seen]
        seen.update(read for _, read in following)
    return True


def _passed_to(site: Site, value: ast.expr) -> list[_Read] | None:
    """List where a flag goes next, which is nowhere for a test. Return None for a use that is not understood."""
    if site.module is None or (function := site.module.function_around(value)) is None:
        return None
    user = site.parents[value]
    match site.parents[user] if isinstance(user, ast.keyword) else user:
        case ast.If() | ast.While() | ast.Assert() | ast.Expr() | ast.UnaryOp(ast.Not()):
            return []
        case ast.IfExp(test) if test is value:
            return []
        case ast.Compare(_, [ast.Is() | ast.IsNot()], [ast.Constant(None)]):
            return []
        case ast.Call(called) if qualified(called) == "builtins.bool":
            return []
        case ast.BoolOp() | ast.IfExp() as outer:
            return [(site, outer)]
        case (ast.Assign([ast.Name(name)]) | ast.AnnAssign(ast.Name(name))) as assignment:
            steps = (node.target for node in ast.walk(function) if isinstance(node, ast.AugAssign))
            if name in scopes.declared_outside(function) or scopes.bindings(name, *steps):
                return None
            return [(site, read) for read in uses.reads_after(site.at(assignment), name)]
        case ast.Return():
            return [(site.program.site_of(module, call), call) for module, call in site.program.callers(function)]
        case ast.Call() as call:
            helper = site.program.definition(site.module, call)
            if helper and isinstance(helper.statement, FUNCTIONS):
                names = [name for name, given in arguments_of(call, helper).items() if given is value]
                return [(helper, read) for read in helper.reads(names[0])] if names else None
    return None
