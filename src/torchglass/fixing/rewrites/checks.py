"""Rewrites a check that only raises as an assert in the graph."""

from __future__ import annotations

import ast
import builtins
import re
from collections.abc import Iterator

from torchglass.diagnosis.syntax import last_name
from torchglass.fixing import conditions, effects, scopes
from torchglass.fixing.edits import Anchor, Edit, NotApplicable, Replace
from torchglass.fixing.rewrites import settings
from torchglass.fixing.target import Target, declaration, edit_at

_ERRORS = ("Exception", "AssertionError", "FloatingPointError", "OverflowError", "RuntimeError", "ValueError")
"""Those that report a fault. Python itself catches others, such as `StopIteration` and `AttributeError`."""


def to_assert(target: Target) -> Iterator[Edit]:
    site, outer = target.site, list[ast.expr]()
    match statement := site.statement:
        case ast.If(test, [ast.Raise(ast.expr() as error, None)], []):
            failing: ast.expr = test
        case ast.Assert(test, message):
            failing = ast.UnaryOp(ast.Not(), test)
            error = ast.Call(ast.Name("AssertionError"), [message or ast.Constant(ast.unparse(test))], [])
            outer.append(ast.Name("__debug__"))  # `python -O` skips an assert.
        case _:
            return
    kind = str(last_name(error.func if isinstance(error, ast.Call) else error))
    _check_uncaught(target, kind)
    effects.require_builtins(site, statement)
    if any(call is not error for call in effects.unknown_calls(error)) or not effects.is_movable(error, test):
        raise NotApplicable("its message or its test may have an effect")
    if isinstance(failing, ast.BoolOp) and isinstance(failing.op, ast.And):
        first = next((n for n, part in enumerate(failing.values) if conditions.is_about_a_tensor(part)), 0)
        outer += failing.values[:first]  # The Python tests in front stay as they are.
        failing = ast.BoolOp(ast.And(), failing.values[first:])
    texts = (node.value for node in ast.walk(error) if isinstance(node, ast.Constant) and isinstance(node.value, str))
    is_plain = isinstance(error, ast.Call) and len(error.args) == 1 and isinstance(error.args[0], ast.Constant)
    text = next(texts, kind) if is_plain else ast.unparse(error)
    holds = conditions.as_tensor(ast.UnaryOp(ast.Not(), failing))
    guard = f"if {ast.unparse(ast.BoolOp(ast.And(), outer))}:\n    " if outer else ""
    raises = f"it raises a RuntimeError in place of the {kind}, perhaps later"
    if _keeps_asserts(target):
        what, line = "assert it in the graph", f"torch._assert_async({ast.unparse(holds)}, {text!r})"
        caveats, declarations = [f"{raises}, and on a GPU as a device-side assert"], []
    else:
        number = conditions.method(conditions.method(holds, "long"), "item")
        what = f"check it with torch._check, and set {settings.CAPTURE_NUMBERS}"
        line = f"torch._check({ast.unparse(number)} == 1)  # {text!r}"
        caveats = [f"{raises}, and without its message", settings.caveat_of(settings.CAPTURE_NUMBERS)]
        declarations = [declaration(site, settings.CAPTURE_NUMBERS)]
    caveats.append("a test that gives no tensor, or whose parts cannot all run, raises")
    yield edit_at(site, what, Replace(Anchor.of(statement), guard + line), *declarations, caveats=caveats)


def _keeps_asserts(target: Target) -> bool:
    """Say whether `torch._assert_async` is sure to run. Inductor deletes it in torch 2.8, and on ROCm."""
    version = target.history.start.versions.get("torch", "") if target.history.start else ""
    return tuple(map(int, re.findall(r"\d+", version)[:2])) >= (2, 10) and "rocm" not in version


def _check_uncaught(target: Target, kind: str) -> None:
    """Refuse an exception that a handler may tell from a RuntimeError."""
    nodes = list(target.own_nodes())
    classes = {node.name: node.bases for node in nodes if isinstance(node, ast.ClassDef)}
    bases = _bases(kind, classes)
    catching = bases | _bases("RuntimeError", {})
    catching |= {name for node in nodes if isinstance(node, ast.Name) and (name := scopes.bound_by(node))}
    for node in nodes:
        is_catcher = isinstance(node, ast.Call) and last_name(node.func) in ("suppress", "raises", "assertRaises")
        named = node.type if isinstance(node, ast.ExceptHandler) else node if is_catcher else None
        is_bare = isinstance(node, ast.ExceptHandler) and node.type is None
        parts = (each for each in ast.walk(named) if isinstance(each, ast.expr)) if named else ()
        if is_bare or not catching.isdisjoint(map(last_name, parts)):
            raise NotApplicable(f"the program may catch the {kind}")
    if not bases - {*classes} <= {name for each in _ERRORS for name in _bases(each, {})} or "Exception" not in bases:
        raise NotApplicable(f"Python or a library may catch the {kind}")


def _bases(kind: str, classes: dict[str, list[ast.expr]]) -> set[str]:
    """Return the name of an exception class with those of its bases, as far as they are known."""
    if kind in classes:
        others = {name: bases for name, bases in classes.items() if name != kind}
        return {kind}.union(*(_bases(str(last_name(base)), others) for base in classes[kind]))
    return {kind, *(each.__name__ for each in getattr(getattr(builtins, kind, None), "__mro__", ()))}
