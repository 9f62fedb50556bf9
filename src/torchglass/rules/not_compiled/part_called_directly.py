"""A loop calls a part of a compiled module directly, as validation does with the network inside a wrapper for the loss.

Only calls of the compiled module itself are compiled. Its parts stay as they were, and run eagerly.
"""

from __future__ import annotations

import ast
import itertools
from collections.abc import Iterator

from torchglass.analysis import scopes, syntax
from torchglass.analysis.names import function_name, qualified
from torchglass.analysis.operations import operands
from torchglass.analysis.program import arguments_of
from torchglass.analysis.sites import Site
from torchglass.analysis.syntax import FUNCTIONS, LOOPS, brief, dotted, last_name, words_of
from torchglass.dump import events
from torchglass.formats.guarded_values import requirements
from torchglass.formats.sources import plain_path
from torchglass.rules.advice import Advice
from torchglass.rules.context import Context
from torchglass.rules.not_compiled import Uncompiled

EXAMPLE = """
 import torch

 class Task(torch.nn.Module):
     def __init__(self, net):
         super().__init__()
         self.net = net

     def forward(self, x):
         return self.net(x).square().mean()

 net = torch.nn.Tanh()
 task = torch.compile(Task(net), backend="eager")
 task(torch.ones(2))
+fast = torch.compile(net, backend="eager")
 with torch.no_grad():
     for x in torch.ones(3, 2):
-        print(net(x))  # reported
+        print(fast(x))
"""
LOOKALIKES = ({"print(net(x))": "print(task(x), net(x))"}, {"print(net(x))": "print(torch.nn.Tanh()(x))"})

_WITHOUT_GRADIENTS = ("torch.no_grad", "torch.inference_mode")


def advise(found: Uncompiled, context: Context) -> Advice | None:
    if (direct := found.direct_call) is None or not isinstance(direct.node, ast.Call):
        return None
    name = brief(direct.node.func, "it")
    fix = (
        f"if this loop takes a good share of the time, call torch.compile({name}) once before it, "
        "and use the result here"
    )
    meaning = f"this line calls {name}, a part of the compiled module, directly, and so runs it eagerly"
    return Advice(fix, meaning, name, related=((found.site.place, "compiles only the module around it"),))


def direct_calls(event: events.Wrapped, site: Site, context: Context) -> Iterator[Site]:
    """Find a loop without gradients that calls a part of the compiled module, where no variant is for evaluation."""
    variants = [each for each in context.history.compiles.values() if each.started and each.started.wrapper == event.id]
    guards = [guard.text for each in variants for made in each.of(events.Guards) for guard in made.guards]
    modes = {
        state
        for guard in guards
        if "global_state" in guard
        for value, state, _ in requirements(guard)
        if value.name == "grad mode"
    }
    if modes != {"on"} or site.module is None:
        return
    traced = {
        words_of(plain_path(name))[1]
        for each in variants
        for made in each.of(events.Origins)
        for name in made.modules
        if words_of(plain_path(name))[1:]
    }
    parts = set(_parts(site, traced))
    compiled = {
        dotted(each)
        for own in context.program.own_modules
        for call in own.calls.get("compile", ())
        for each in operands(call)[:1]
    }
    for call in (node for node in site.module.nodes if isinstance(node, ast.Call) and dotted(node.func)):
        there = site.at(call)
        if parts and _is_in_evaluation(there, call) and (_meanings(there, dotted(call.func), site) & parts) - compiled:
            yield there


def _parts(site: Site, traced: set[str]) -> Iterator[str]:
    """Yield the spellings, in the site's scope, of the compiled module's parts that were traced with it."""
    assert site.module
    for call in site.calls("compile")[:1]:
        whole = next(iter(operands(call)), call)
        targets = getattr(site.statement, "targets", [])
        yield from (f"{dotted(each)}.{part}" for each in (whole, *targets) for part in traced if dotted(each))
        made = (
            [whole]
            if isinstance(whole, ast.Call)
            else scopes.values_of(dotted(whole), site.function or site.module.tree) or []
        )
        for construction in (each for each in made if isinstance(each, ast.Call)):
            classes = [
                each
                for each in site.module.top_level.get(function_name(construction), ())
                if isinstance(each, ast.ClassDef)
            ]
            for init in (
                each for own in classes for each in own.body if isinstance(each, FUNCTIONS) and each.name == "__init__"
            ):
                given = arguments_of(construction, site.at(init))
                for store in (node for node in ast.walk(init) if isinstance(node, ast.Assign)):
                    pairs = zip(
                        getattr(store.targets[0], "elts", store.targets),
                        getattr(store.value, "elts", [store.value]),
                        strict=False,
                    )
                    yield from (
                        dotted(given[dotted(value)])
                        for target, value in pairs
                        if last_name(target) in traced and dotted(value) in given
                    )


def _is_in_evaluation(site: Site, call: ast.Call) -> bool:
    assert site.module
    around = list(site.module.around(call))
    contexts = [item.context_expr for each in around if isinstance(each, ast.With) for item in each.items]
    contexts += site.function.decorator_list if site.function else []
    is_off = any(qualified(getattr(each, "func", each)) in _WITHOUT_GRADIENTS for each in contexts)
    inner = itertools.takewhile(lambda each: not isinstance(each, FUNCTIONS), around)
    return is_off and any(isinstance(each, (*LOOPS, *syntax.COMPREHENSIONS)) for each in inner)


def _meanings(site: Site, spelling: str, home: Site) -> set[str]:
    """Return how the scope of `home` spells what a name means at a site. A parameter is followed to the callers."""
    root, dot, rest = spelling.partition(".")
    if site.function is home.function or (site.function and not scopes.bindings(root, site.function)):
        return {spelling}
    if site.function is None or len(scopes.bindings(root, site.function)) != 1:
        return set()
    callers = (call for own, call in site.program.callers(site.function) if own.function_around(call) is home.function)
    given = (arguments_of(call, site.at(site.function)).get(root) for call in callers)
    return {f"{dotted(each)}{dot}{rest}" for each in given if each and dotted(each)}
