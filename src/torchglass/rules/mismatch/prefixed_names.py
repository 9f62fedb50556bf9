"""The module that `torch.compile` returns puts `_orig_mod.` before every name, so other names do not match.

A moving average that goes by name then never moves, and `load_state_dict(strict=False)` loads nothing. Neither raises.
The module that was given to `torch.compile` has the same weights under their plain names.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator

from torchglass.analysis import scopes, writes
from torchglass.analysis.sites import Site
from torchglass.analysis.syntax import brief, last_name
from torchglass.dump import events
from torchglass.formats.global_names import PREFIX
from torchglass.formats.stacks import nearest_of_user
from torchglass.rules.advice import Advice
from torchglass.rules.context import Context

EXAMPLE = """
 import torch

 model = torch.nn.Linear(2, 1, bias=False)
 average = {name: torch.zeros(1, 2) for name, _ in model.named_parameters()}
 compiled = torch.compile(model, backend="eager")
 compiled(torch.ones(2))
-for name, weight in compiled.named_parameters():  # reported
+for name, weight in model.named_parameters():
     if name in average:
         average[name] += 1
 print(average)
"""
LOOKALIKES = (
    {"if name in average:": 'name = name.removeprefix("_orig_mod.")\n    if name in average:'},
    {"if name in average:": 'if name.endswith("weight"):', "average[name] += 1": "pass"},
    {
        "average = {": 'model = torch.compile(model, backend="eager")\naverage = {',
        'compiled = torch.compile(model, backend="eager")': "compiled = model",
    },
)

_LISTING = ("named_parameters", "named_buffers", "named_modules", "state_dict")


def advise(event: object, context: Context) -> Advice | None:
    if not isinstance(event, events.NamesTaken):
        return None
    if event.method == "load_state_dict":
        fix = (
            "save and load the state of the module that was given to torch.compile, which shares its weights with the "
            "result. For a checkpoint that exists, load "
            f'{{key.replace("{PREFIX}", ""): value for key, value in state.items()}} into a module that is not compiled'
        )
        return Advice(fix, f"load_state_dict() did not load weights whose names differ only by {PREFIX}", event.method)
    site = context.site(nearest_of_user(event.stack))
    if (miss := next(_misses(site, event.method, context), None)) is None:
        return None
    test, others = miss
    fix = "take the names from the module that was given to torch.compile, which shares its parameters with the result"
    meaning = (
        f"these names begin with {PREFIX}, since they come from the compiled module, so they match none of {others}"
    )
    return Advice(fix, meaning, event.method, related=((site.at(test).place, "compares them"),))


def _misses(site: Site, listing: str, context: Context) -> Iterator[tuple[ast.expr, str]]:
    """Yield each test of a name that cannot hold and does not raise, with what the name is compared with."""
    for loop, key in _loops_over(site, listing):
        if len(scopes.bindings(key, loop)) > 1:
            continue
        for node in ast.walk(loop):
            match node:
                case ast.Compare(ast.Name(name), [ast.In() | ast.NotIn() | ast.Eq() | ast.NotEq()], [other]) if (
                    name == key
                ):
                    pass
                case ast.Call(ast.Attribute(other, "get"), [ast.Name(name), *_]) if name == key:
                    pass
                case ast.Call(ast.Attribute(ast.Name(name), "startswith"), [other]) if name == key:
                    pass
                case _:
                    continue
            if words := _plain_names(site, other, context):
                yield node, words


def _loops_over(site: Site, listing: str) -> Iterator[tuple[ast.AST, str]]:
    """Yield each loop over the names that the site's call lists, with the variable that gets them."""
    for call in site.calls(listing) if site.module else ():
        assert site.module
        for node in site.module.around(call):
            if isinstance(node, ast.For | ast.comprehension) and call in ast.walk(node.iter):
                key = node.target.elts[0] if isinstance(node.target, ast.Tuple) else node.target
                is_direct = node.iter is call or getattr(getattr(node.iter, "func", None), "value", None) is call
                if isinstance(key, ast.Name) and is_direct:
                    yield site.parents[node] if isinstance(node, ast.comprehension) else node, key.id


def _plain_names(site: Site, other: ast.expr, context: Context) -> str:
    """Describe what a name is compared with, if that is known to lack the prefix."""
    assert site.module
    value = (
        scopes.only_value(other.id, site.function or site.module.tree) or other
        if isinstance(other, ast.Name)
        else other
    )
    texts = [each.value if isinstance(each, ast.Constant) else None for each in getattr(value, "elts", [value])]
    if texts and all(
        isinstance(each, str) and each and not each.startswith(PREFIX[:-1]) and not PREFIX.startswith(each)
        for each in texts
    ):
        return f"the names in {brief(other, 'the test')}"
    seen = {(at.file, at.line) for each in context.history.of(events.NamesTaken) for at in each.stack[-1:]}
    holder = last_name(
        other.func.value if isinstance(other, ast.Call) and isinstance(other.func, ast.Attribute) else other
    )
    fills = []
    for own in context.program.own_modules:
        for call in (call for name in _LISTING for call in own.calls.get(name, ())):
            there = context.program.site_of(own, call)
            is_filling = (
                isinstance(holder, str)
                and there.statement
                and any(
                    any(writes.lines_assigning(there.statement, {holder}, as_member)) for as_member in (True, False)
                )
            )
            if is_filling and there.statement is not site.statement and there.statement:
                is_plain = not any(
                    (own.file, line) in seen for line in range(there.statement.lineno, (call.end_lineno or 0) + 1)
                )
                fills.append(
                    there.place
                    if is_plain and "_orig_mod" not in ast.unparse(there.statement).replace("._orig_mod", "")
                    else None
                )
    return f"those that {fills[0]} took from a module that is not compiled" if fills and all(fills) else ""
