"""A tensor's size differs between calls.

Dynamo first compiles for the sizes that it sees, and makes a size dynamic once it has changed. Where recompiles go on,
something keeps the size constant: `dynamic=False`, a Python loop or a branch over it, or its being 0 or 1.
"""

from __future__ import annotations

import ast

from torchglass.formats.guarded_values import GuardedValue
from torchglass.rules import settings
from torchglass.rules.advice import Advice, Edits
from torchglass.rules.context import Context
from torchglass.rules.recompile import Change, Recompiles
from torchglass.rules.settings import Setting

EXAMPLE = """
 import torch

-@torch.compile(backend="eager")
+@torch.compile(backend="eager", dynamic=True)
 def total(x):
     return x.sum()  # reported

 print([total(torch.ones(length)) for length in (3, 5, 7)])
"""
LOOKALIKES = ({"torch.ones(length)": "torch.ones([2] * (length // 2))"},)

_OF_PARAMETERS = tuple(
    Setting(f"torch._dynamo.config.force_{of}_static_shapes = False") for of in ("parameter", "nn_module_property")
)


def advise(found: Recompiles, context: Context) -> Advice | None:
    name, aspect, index = found.value
    if aspect != "size":
        return None
    changes, pad = found.changes, found.call.pad(name)

    def setting(*wanted: Setting, why: str = "") -> Advice:
        return Advice(
            pad, edits=Edits.of(settings.declared(context, found.compile, *wanted, why=why)), is_reachable=True
        )

    if found.is_assigned_inside and _grows(found, context):
        return Advice(
            f"allocate {name} at its largest size once, and write into it in place", "the compiled code makes it longer"
        )
    if any(map(_is_of_a_parameter, changes)):
        return setting(*_OF_PARAMETERS, settings.ALL_DYNAMIC)
    if any(change.fixed for change in changes):
        return Advice(_for_a_fixed_size(found, pad), is_reachable=True)
    if {"0", "1"} & {*found.values} or any(change.guard.is_of_zero_or_one for change in changes):
        usual = (
            "If it is a last batch, drop_last=True on the DataLoader leaves it out"
            if index == 0
            else "Decoding one token at a time needs that variant"
        )
        return found.unavoidable(
            context, f"sizes 0 and 1 always get a variant of their own, which costs one compile. {usual}"
        )
    if any(change.failure.bound for change in changes):
        return Advice(pad, "the compiler specialised on a condition of the size", is_reachable=True)
    if context.setting(found.compile, "automatic_dynamic_shapes") is False:
        return setting(settings.ALL_DYNAMIC)._replace(besides=pad)
    if settings.ALL_DYNAMIC.is_on(context, found.compile) or (
        changes[0].after and not any(each.is_dynamic for each in changes)
    ):
        return Advice(f"pass {name} as an argument, or {pad}" if found.is_attribute else pad, "this size stays static")
    equal = [settings.NO_EQUAL_SIZES] if _began_equal(found) else []
    why = "so that the first variant serves every size" + (", though two are equal in the first call" if equal else "")
    return setting(settings.ALL_DYNAMIC, *equal, why=why)


def _grows(found: Recompiles, context: Context) -> bool:
    """Tell a cache, which is made from its own earlier value, from state that only has the size of a changing batch."""
    sizes = [int(each) for each in found.values if each.isdigit()]
    store = context.site(found.assigned)
    return sizes == sorted(sizes) and bool(store.calls("cat", "concat", "concatenate", "stack", "pad"))


def _is_of_a_parameter(change: Change) -> bool:
    types = (
        change.before.get(GuardedValue(value.name, "type")) for value in change.differing if value.aspect == "size"
    )
    return change.guard.is_of_a_parameter or any(each and each.value == "Parameter" for each in types)


def _began_equal(found: Recompiles) -> bool:
    """Say whether the size began equal to another of its tensor's, with which it would share a symbol."""
    first = found.changes[0].before
    values = [assumed.value for value, assumed in first.items() if value[:2] == found.changes[0].failure.value[:2]]
    return values.count(found.changes[0].failure.old or "") > 1


def _for_a_fixed_size(found: Recompiles, pad: str) -> str:
    nodes = (found.reader.statement, *found.reader.nodes)
    if not found.reader.is_own:
        return pad
    if all(change.failure.bound for change in found.changes if change.fixed):
        is_a_test = any(isinstance(node, ast.If | ast.IfExp | ast.While) for node in nodes)
        return f"take this branch outside the compiled function, or {pad}" if is_a_test else pad
    is_a_loop = any(isinstance(node, ast.For | ast.comprehension) for node in nodes)
    what = "the Python loop over it" if is_a_loop else "what needs its size as a Python number"
    return f"use tensor operations over dimension {found.value.position} in place of {what}, or {pad}"
