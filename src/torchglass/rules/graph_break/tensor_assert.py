"""A check reads a tensor's value, and only raises.

`torch._assert_async` keeps the check in the graph. It raises a RuntimeError, and on a GPU it ends the process's use of
the device. Inductor deletes it in torch 2.8 and on ROCm. There, set `capture_scalar_outputs` and write
`torch._check(condition.long().item() == 1)`.
"""

from __future__ import annotations

import ast
import builtins
import textwrap
from collections.abc import Iterator
from typing import NamedTuple

from torchglass.analysis import NotApplicable, branches, conditions, effects, scopes
from torchglass.analysis.effects import Effect
from torchglass.analysis.modules import Module
from torchglass.analysis.names import fact_of, function_name, module, qualified
from torchglass.analysis.program import arguments_of
from torchglass.analysis.sites import Site
from torchglass.analysis.syntax import last_name, method
from torchglass.formats.breaks import BreakType
from torchglass.formats.files import is_standard
from torchglass.rules import settings
from torchglass.rules.advice import Advice, Edits
from torchglass.rules.context import Context
from torchglass.rules.edits import Anchor, Edit, Replace, edit_at
from torchglass.rules.graph_break import Break

EXAMPLE = """
 import torch

 @torch.compile(backend="eager")
 def step(x):
     x = x + 1
-    if (x == 0).any():  # reported
-        raise ValueError("a value is zero")
+    torch._assert_async(~(x == 0).any(), "a value is zero")
     return 1 / x

 print(step(torch.ones(4)))
"""
LOOKALIKES = ({'raise ValueError("a value is zero")': "x = x + 1"},)

_ERRORS = (
    "Exception",
    "AssertionError",
    "FloatingPointError",
    "OverflowError",
    "RuntimeError",
    "ValueError",
    "TypeError",
)
"""Those that report a fault. Python itself catches others, such as `StopIteration` and `AttributeError`."""
_FOREIGN = ("importlib.", "os.", "numpy.", "torch.linalg.", "torch.cuda.", "torch.backends.", "builtins.getattr")
_MAY_RAISE = "a test whose parts cannot all run raises"


class Check(NamedTuple):
    failing: ast.expr
    error: ast.expr
    handling: list[ast.stmt]
    """What runs where the check fails."""


def advise(found: Break, context: Context) -> Advice | None:
    is_of_a_value = found.is_a(BreakType.BRANCH, BreakType.DATA_DEPENDENT_VALUE)
    if not is_of_a_value or (check_at(found.site) is None and _call_of_a_checker(found, context) is None):
        return None
    edits = Edits.of(in_place_of_a_helper(found, context), to_assert(found, context))
    if found.is_of_a_number and not found.site.calls("item"):
        fix = "state it with torch._check(condition), which stays in the graph"
        return Advice(fix, "it checks a number that comes from a tensor", edits=edits)
    fix = (
        "make the check outside the compiled function, or write torch._assert_async(condition, message), which stays "
        "in the graph and raises a RuntimeError. In torch 2.8 and on ROCm, Inductor drops that"
    )
    return Advice(fix, "it checks the value of a tensor, and only raises", edits=edits)


def check_at(site: Site) -> Check | None:
    match statement := site.statement:
        case ast.If(test, [*before, ast.Raise(ast.expr() as error, None)], _):
            is_a_message = all(
                isinstance(each, ast.Assign | ast.AugAssign) or effects.only_logs(site, [each]) for each in before
            )
            return Check(test, error, statement.body) if is_a_message else None
        case ast.If(test, [ast.Assert(ast.Constant(False), message)], []):
            return _of_an_assert(site, test, message, statement.body)
        case ast.Assert(test, message):
            return _of_an_assert(site, ast.UnaryOp(ast.Not(), test), message, [statement])
    return None


def _of_an_assert(site: Site, failing: ast.expr, message: ast.expr | None, handling: list[ast.stmt]) -> Check:
    text = message or ast.Constant(ast.unparse(conditions.simplified(ast.UnaryOp(ast.Not(), failing))))
    # `python -O` skips an assert.
    failing = ast.BoolOp(ast.And(), [module("__debug__"), failing])
    return Check(failing, ast.Call(module("AssertionError"), [text], []), handling)


def to_assert(found: Break, context: Context) -> Iterator[Edit]:
    site, statement = found.site, found.site.statement
    if (check := check_at(site)) is None or statement is None:
        return
    kind = _kind(check.error)
    _require_uncaught(site, kind, check.error)
    parts = [*getattr(check.error, "args", ()), *getattr(check.error, "keywords", ())]
    before = effects.of(site, *check.handling[:-1], *parts) if len(check.handling) > 1 else effects.of(site, *parts)
    if before not in Effect.LOGS or not effects.is_movable(check.error, check.failing):
        raise NotApplicable("its message or its test may have an effect")
    writer = _Writer(
        context,
        site,
        _message(check.error, kind),
        "" if isinstance(check.handling[-1], ast.Assert) else branches.text_of(site, check.handling),
    )
    is_a_comparison = isinstance(getattr(statement, "test", None), ast.Compare)
    writer.is_of_a_number = found.is_of_a_number and is_a_comparison
    lines = writer.lines(conditions.simplified(check.failing))
    if not writer.has_asserted:
        raise NotApplicable("its test is of Python values")
    rest = getattr(statement, "orelse", [])
    if rest and site.module and site.module.lines[rest[0].lineno - 1].lstrip().startswith("elif"):
        lines.append(ast.unparse(rest[0]))
    elif rest:
        lines.append(branches.text_of(site, rest))
    yield writer.edit(
        Replace(Anchor.of(statement), "\n".join(lines)), kind, "what it logged first is lost" if before else ""
    )


def in_place_of_a_helper(found: Break, context: Context) -> Iterator[Edit]:
    """Rewrite `require(bool((x > 0).all()), "...")`, where the helper only raises unless its argument is true."""
    if (called := _call_of_a_checker(found, context)) is None:
        return
    site, call, condition, helper, error = called
    others = [each for each in (*call.args, *(each.value for each in call.keywords)) if each is not condition]
    if not all(
        isinstance(each, ast.JoinedStr) or (isinstance(last_name(each), str) and isinstance(each, ast.Constant))
        for each in others
    ):
        raise NotApplicable("its other arguments may keep the helper from raising")
    if effects.of(site, *others) or not effects.is_movable(call) or site.statement is None:
        raise NotApplicable("its message or its test may have an effect")
    _require_uncaught(helper, kind := _kind(error), error)
    writer = _Writer(context, site, _message(ast.Call(call.func, others, []), kind), "")
    inside = textwrap.indent("\n".join(writer.lines(conditions.simplified(ast.UnaryOp(ast.Not(), condition)))), "    ")
    text = f"if torch.compiler.is_compiling():\n{inside}\nelse:\n{textwrap.indent(ast.unparse(call), '    ')}"
    yield writer.edit(
        Replace(Anchor.of(site.statement), text), kind, f"it checks even where {function_name(call)} is switched off"
    )


class _CheckerCall(NamedTuple):
    site: Site
    call: ast.Call
    condition: ast.expr
    helper: Site
    error: ast.expr


def _call_of_a_checker(found: Break, context: Context) -> _CheckerCall | None:
    """Find the call of a helper that does nothing but test a parameter and raise, if the break is at that test."""
    site, function = found.site, found.site.function
    if function is None or site.module is None or effects.of(site, *function.body) != Effect.RAISES:
        return None
    match site.statement:
        case ast.If(ast.UnaryOp(ast.Not(), ast.Name(name)), body, []):
            errors = [node.exc for each in body for node in ast.walk(each) if isinstance(node, ast.Raise) and node.exc]
        case ast.Assert(ast.Name(name)):
            errors = [module("AssertionError")]
        case _:
            return None
    raising = [node for node in ast.walk(function) if isinstance(node, ast.Raise | ast.Assert)]
    if len(errors) != 1 or len(raising) != 1 or len(scopes.bindings(name, function)) != 1:
        return None
    for caller in (context.site(each) for each in reversed(found.stack) if not is_standard(each.file)):
        match caller.statement:
            case ast.Expr(ast.Call() as call) if caller.function is not function and caller.module:
                helper = context.program.definition(caller.module, call)
                if helper and helper.statement is function and (condition := arguments_of(call, helper).get(name)):
                    return _CheckerCall(caller, call, condition, site, errors[0])
    return None


class _Writer:
    """Writes the statements that raise where a condition holds. Tests of Python values stay as they are."""

    def __init__(self, context: Context, site: Site, message: str, handling: str) -> None:
        self._site, self._message, self._handling = site, message, handling
        self._keeps_asserts = _keeps_asserts(context)
        self.has_asserted = self.is_of_a_number = False

    def lines(self, failing: ast.expr) -> list[str]:
        match failing:
            case ast.BoolOp(ast.Or(), parts):  # Each part that holds raises, so their order does not matter.
                return [line for part in parts for line in self.lines(part)]
            case ast.BoolOp(ast.And(), [first, *rest]) if not conditions.is_about_a_tensor(first):
                is_python = conditions.is_of_python(first) or any(map(conditions.is_about_a_tensor, rest))
                if is_python:
                    inner = self.lines(rest[0] if len(rest) == 1 else ast.BoolOp(ast.And(), rest))
                    return [f"if {ast.unparse(first)}:", *(textwrap.indent(line, "    ") for line in inner)]
        if conditions.is_of_python(failing) and not self.is_of_a_number:
            handling = self._handling or f"raise RuntimeError({self._message!r})"
            return [f"if {ast.unparse(failing)}:", textwrap.indent(handling, "    ")]
        self.has_asserted = True
        if self.is_of_a_number:
            return [f"torch._check(torch.sym_not({ast.unparse(failing)}), lambda: {self._message!r})"]
        holds = conditions.as_tensor(ast.UnaryOp(ast.Not(), failing))
        if self._keeps_asserts:
            return [f"torch._assert_async({ast.unparse(holds)}, {self._message!r})"]
        return [f"torch._check({ast.unparse(method(method(holds, 'long'), 'item'))} == 1)  # {self._message!r}"]

    def edit(self, change: Replace, kind: str, caveat: str) -> Edit:
        instead = "" if kind == "RuntimeError" else f" in place of the {kind}"
        raises = f"it raises a RuntimeError{instead}, perhaps later"
        if self._keeps_asserts or self.is_of_a_number:
            caveats = [f"{raises}, and on a GPU as a device-side assert", _MAY_RAISE, caveat]
            return edit_at(self._site, "assert it in the graph", change, caveats=caveats)
        capture = settings.CAPTURE_NUMBERS
        caveats = [f"{raises}, and without its message", capture.caveat, _MAY_RAISE, caveat]
        declared = settings.declarations(self._site, capture)
        return edit_at(self._site, f"check it with torch._check, and {capture}", change, *declared, caveats=caveats)


def _kind(error: ast.expr) -> str:
    return function_name(error) if isinstance(error, ast.Call) else str(last_name(error))


def _message(error: ast.expr, kind: str) -> str:
    """Return the message as constant text. What it computed stands there as its source, in braces."""
    match getattr(error, "args", []):
        case [ast.Constant(str(text))]:
            return text
        case [ast.JoinedStr(parts)]:
            return "".join(str(each.value) if isinstance(each, ast.Constant) else ast.unparse(each) for each in parts)
    return ast.unparse(error) if isinstance(error, ast.Call) and error.args else kind


def _keeps_asserts(context: Context) -> bool:
    """Say whether `torch._assert_async` is sure to run. Inductor deletes it in torch 2.8, and on ROCm."""
    return context.release >= (2, 10) and "rocm" not in context.torch_version


def _require_uncaught(site: Site, kind: str, error: ast.expr) -> None:
    """Refuse an exception that a handler may tell from a RuntimeError."""
    modules = {*site.program.own_modules, *filter(None, [site.module])}
    nodes = [node for each in modules for node in each.handlers_and_classes]
    homes = {node: each for each in modules for node in each.handlers_and_classes}
    classes = {node.name: node.bases for node in nodes if isinstance(node, ast.ClassDef)}
    bases = _bases(kind, classes)
    if seen := fact_of(getattr(error, "func", error)):
        bases |= {name.rpartition(".")[2] for name in seen.bases}
    catching = bases | _bases("RuntimeError", {})
    for node in (each for each in nodes if not isinstance(each, ast.ClassDef)):
        if not _may_run(site, node, homes[node], modules):
            continue
        if isinstance(node, ast.ExceptHandler) and not _may_reach_own_code(homes[node].parents[node]):
            continue
        named = node.type if isinstance(node, ast.ExceptHandler) else node
        parts = [each for each in ast.walk(named) if isinstance(each, ast.Name | ast.Attribute)] if named else []
        is_unknown = any(
            isinstance(each, ast.Name) and not qualified(each) and each.id not in classes for each in parts
        )
        if named is None or is_unknown or not catching.isdisjoint(map(last_name, parts)):
            raise NotApplicable(f"the program may catch the {kind}")
    own = {name for name in bases if not hasattr(builtins, name)} if seen else {*classes}
    if not bases - own <= {name for each in _ERRORS for name in _bases(each, {})} or "Exception" not in bases:
        raise NotApplicable(f"Python or a library may catch the {kind}")


def _may_run(site: Site, node: ast.AST, home: Module, modules: set[Module]) -> bool:
    """Leave out what stands in a plain function that no recorded file mentions, as most of a library's do."""
    outermost = [node, *home.around(node)][-2]
    if not isinstance(outermost, ast.FunctionDef) or any(
        not qualified(getattr(each, "func", each)) for each in outermost.decorator_list
    ):
        return True
    return outermost in site.path or any(outermost.name in each.mentioned for each in modules)


def _may_reach_own_code(guarded: ast.AST) -> bool:
    """Tell a `try` around an import, or around calls of PyTorch and of Python, from one that could cover a check."""
    body = getattr(guarded, "body", [])
    is_foreign = (
        qualified(call.func).startswith(_FOREIGN) and not call.keywords for call in effects.unknown_calls(*body)
    )
    has_a_check = any(isinstance(node, ast.Raise | ast.Assert) for each in body for node in ast.walk(each))
    return has_a_check or not all(is_foreign)


def _bases(kind: str, classes: dict[str, list[ast.expr]]) -> set[str]:
    """Return the name of an exception class with those of its bases, as far as they are known."""
    if kind in classes:
        others = {name: bases for name, bases in classes.items() if name != kind}
        return {kind}.union(*(_bases(str(last_name(base)), others) for base in classes[kind]))
    return {kind, *(each.__name__ for each in getattr(getattr(builtins, kind, None), "__mro__", ()))}
