"""Rewrites a check that only raises as an assert in the graph."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from torchglass.diagnosis.syntax import last_name
from torchglass.fixing import conditions, effects
from torchglass.fixing.edits import Edit, NotApplicable, Replace
from torchglass.fixing.target import Target, anchor, edit_at


def to_assert(target: Target) -> Iterator[Edit]:
    match target.site.statement:
        case ast.If(test, [ast.Raise(ast.expr() as error)], []):
            failing: ast.expr = test
        case ast.Assert(test, message):
            failing = ast.UnaryOp(ast.Not(), test)
            error = ast.Call(ast.Name("AssertionError"), [message or ast.Constant(ast.unparse(test))], [])
        case _:
            return
    kind = str(last_name(error.func if isinstance(error, ast.Call) else error))
    if _may_be_caught(target, kind):
        raise NotApplicable(f"the program may catch the {kind}")
    outer = ""
    if isinstance(failing, ast.BoolOp) and isinstance(failing.op, ast.And):
        first = next((n for n, part in enumerate(failing.values) if conditions.is_about_a_tensor(part)), 0)
        if first:  # The Python tests in front stay as they are.
            outer = f"if {ast.unparse(ast.BoolOp(ast.And(), failing.values[:first]))}:\n    "
            failing = ast.BoolOp(ast.And(), failing.values[first:])
    texts = (node.value for node in ast.walk(error) if isinstance(node, ast.Constant) and isinstance(node.value, str))
    is_plain = isinstance(error, ast.Call) and len(error.args) == 1 and isinstance(error.args[0], ast.Constant)
    text = next(texts, kind) if is_plain else ast.unparse(error)
    holds = ast.unparse(conditions.as_tensor(ast.UnaryOp(ast.Not(), failing)))
    yield edit_at(
        target.site,
        "assert it in the graph",
        Replace(anchor(target.site), f"{outer}torch._assert_async({holds}, {text!r})"),
        caveat=(
            f"it raises a RuntimeError in place of the {kind}, perhaps later, and on a GPU it is a device-side assert"
        ),
    )


def _may_be_caught(target: Target, kind: str) -> bool:
    """Only a handler that names a class which is neither this one nor a base of anything is sure to let both pass."""
    catching = {kind, "Exception", "BaseException", "RuntimeError", "ArithmeticError", "LookupError"}
    for node in target.own_nodes():
        if isinstance(node, ast.ExceptHandler) and node.type is None:
            return True
        is_catcher = isinstance(node, ast.Call) and last_name(node.func) in ("suppress", "raises", "assertRaises")
        named = node.type if isinstance(node, ast.ExceptHandler) else node if is_catcher else None
        if named and effects.names_in(named) & catching:
            return True
    return False
