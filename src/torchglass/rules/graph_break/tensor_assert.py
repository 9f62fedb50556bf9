"""A check reads a tensor's value, and only raises.

`torch._assert_async` keeps the check in the graph. It raises a RuntimeError, and on a GPU it ends the process's use of
the device. Inductor deletes it in torch 2.8 and on ROCm. There, set `capture_scalar_outputs` and write
`torch._check(condition.long().item() == 1)`.
"""

from __future__ import annotations

import ast
import textwrap
from collections.abc import Iterator
from typing import NamedTuple

from torchglass.analysis import NotApplicable, branches, checks, conditions, effects, handlers, scopes
from torchglass.analysis.effects import Effect
from torchglass.analysis.names import function_name
from torchglass.analysis.program import arguments_of
from torchglass.analysis.sites import Site
from torchglass.analysis.syntax import method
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

_DROPS_ASSERTS = 'torch.version.hip or torch.__version__ < "2.10"'
"""A patched file may later run on another PyTorch, where it gets a graph break and keeps its check."""
_MAY_RAISE = "a test whose parts cannot all run raises"


def advise(found: Break, context: Context) -> Advice | None:
    is_of_a_value = found.is_a(BreakType.BRANCH, BreakType.DATA_DEPENDENT_VALUE)
    if not is_of_a_value or (checks.check_at(found.site) is None and _call_of_a_checker(found, context) is None):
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


def to_assert(found: Break, context: Context) -> Iterator[Edit]:
    site, statement = found.site, found.site.statement
    if (check := checks.check_at(site)) is None or statement is None:
        return
    kind = checks.kind_of(check.error)
    handlers.require_uncaught(site, kind, check.error)
    parts = [*getattr(check.error, "args", ()), *getattr(check.error, "keywords", ())]
    before = effects.of(site, *check.handling[:-1], *parts)
    if before not in Effect.LOGS or not effects.is_movable(check.error, check.failing):
        raise NotApplicable("its message or its test may have an effect")
    handling = "" if isinstance(check.handling[-1], ast.Assert) else branches.text_of(site, check.handling)
    writer = _Writer(found, context, site, checks.message_of(check.error, kind), handling)
    is_a_comparison = isinstance(getattr(statement, "test", None), ast.Compare)
    writer.is_of_a_number = found.is_of_a_number and is_a_comparison
    lines = writer.lines(conditions.simplified(check.failing))
    if not writer.has_asserted:
        raise NotApplicable("its test is of Python values")
    if rest := getattr(statement, "orelse", []):
        lines.append(branches.text_of(site, rest))
    change = Replace(Anchor.of(statement), "\n".join(lines))
    yield writer.edit(change, kind, "what it logged first is lost" if before else "")


def in_place_of_a_helper(found: Break, context: Context) -> Iterator[Edit]:
    """Rewrite `require(bool((x > 0).all()), "...")`, where the helper only raises unless its argument is true."""
    if (called := _call_of_a_checker(found, context)) is None:
        return
    site, call, condition, helper, error = called
    others = [each for each in (*call.args, *(each.value for each in call.keywords)) if each is not condition]
    if not all(map(_is_text, others)):
        raise NotApplicable("its other arguments may keep the helper from raising")
    if effects.of(site, *others) or not effects.is_movable(call) or site.statement is None:
        raise NotApplicable("its message or its test may have an effect")
    handlers.require_uncaught(helper, kind := checks.kind_of(error), error, caller=site)
    writer = _Writer(found, context, site, checks.message_of(ast.Call(call.func, others, []), kind), "")
    inside = textwrap.indent("\n".join(writer.lines(conditions.simplified(ast.UnaryOp(ast.Not(), condition)))), "    ")
    text = f"if torch.compiler.is_compiling():\n{inside}\nelse:\n    {ast.unparse(call)}"
    caveat = f"it checks even where {function_name(call)} is switched off"
    yield writer.edit(Replace(Anchor.of(site.statement), text), kind, caveat)


def _is_text(node: ast.expr) -> bool:
    return isinstance(node, ast.JoinedStr) or (isinstance(node, ast.Constant) and isinstance(node.value, str))


class _CheckerCall(NamedTuple):
    site: Site
    call: ast.Call
    condition: ast.expr
    helper: Site
    error: ast.expr


def _call_of_a_checker(found: Break, context: Context) -> _CheckerCall | None:
    """Find the call of a helper that does nothing but test a parameter and raise, if the break is at that test."""
    site, function = found.site, found.site.function
    if (checked := checks.checked_parameter(site)) is None:
        return None
    name, error = checked
    for caller in (context.site(each) for each in reversed(found.stack) if not is_standard(each.file)):
        match caller.statement:
            case ast.Expr(ast.Call() as call) if caller.function is not function and caller.module:
                helper = context.program.definition(caller.module, call)
                if helper and helper.statement is function and (condition := arguments_of(call, helper).get(name)):
                    return _CheckerCall(caller, call, condition, site, error)
    return None


class _Writer:
    """Writes the statements that raise where a condition holds. Tests of Python values stay as they are."""

    def __init__(self, found: Break, context: Context, site: Site, message: str, handling: str) -> None:
        self._site, self._message, self._handling = site, message, handling
        self._compile, self._context = found.compile, context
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
            name = scopes.unused_name(self._site, "is_valid")
            return [
                f"{name} = {ast.unparse(holds)}",
                f"if {_DROPS_ASSERTS}:  # There, Inductor drops the assert.",
                f"    torch._check(bool({name}), lambda: {self._message!r})",
                f"torch._assert_async({name}, {self._message!r})",
            ]
        return [f"torch._check({ast.unparse(method(method(holds, 'long'), 'item'))} == 1)  # {self._message!r}"]

    def edit(self, change: Replace, kind: str, caveat: str) -> Edit:
        instead = "" if kind == "RuntimeError" else f" in place of the {kind}"
        raises = f"it raises a RuntimeError{instead}, perhaps later"
        if self._keeps_asserts or self.is_of_a_number:
            caveats = [f"{raises}, and on a GPU as a device-side assert", _MAY_RAISE, caveat]
            what = "assert it in the graph" + ("" if self.is_of_a_number else " with torch._assert_async")
            return edit_at(self._site, what, change, caveats=caveats)
        capture = settings.CAPTURE_NUMBERS
        caveats = [f"{raises}, and without its message", capture.caveat, _MAY_RAISE, caveat]
        declared = settings.declarations(self._context, self._compile, self._site, capture)
        return edit_at(self._site, f"check it with torch._check, and {capture}", change, *declared, caveats=caveats)


def _keeps_asserts(context: Context) -> bool:
    """Say whether `torch._assert_async` is sure to run. Inductor deletes it in torch 2.8, and on ROCm."""
    return context.release >= (2, 10) and "rocm" not in context.torch_version
