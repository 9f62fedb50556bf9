"""Puts expressions in the place of others, with the parentheses that the code around them needs."""

from __future__ import annotations

import ast
import copy
from collections.abc import Mapping

from torchglass.analysis.sites import Site

_ATOMS = (ast.Name, ast.Call, ast.Attribute, ast.Subscript)
_OPERATORS = (ast.BinOp, ast.UnaryOp, ast.Compare, ast.BoolOp, ast.IfExp, ast.Attribute, ast.Subscript, ast.Await)


def replacements(site: Site, new: Mapping[ast.expr, ast.expr]) -> dict[ast.expr, str]:
    """Return the expressions to replace, of which none contains another, each with its new text.

    An operand that becomes an operation is replaced with its operator, so that `ast.unparse` decides on parentheses.
    """
    replaced: list[ast.expr] = []
    for old, value in new.items():
        parent = site.parents[old]
        replaced.append(parent if isinstance(parent, _OPERATORS) and not isinstance(value, _ATOMS) else old)
    inner = {node for each in replaced for node in ast.walk(each) if node is not each}
    # `deepcopy` takes what its memo has for a node as the copy of that node.
    copies = {id(old): value for old, value in new.items()}
    return {each: ast.unparse(copy.deepcopy(each, dict(copies))) for each in replaced if each not in inner}
