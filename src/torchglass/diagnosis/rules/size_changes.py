"""A tensor's size differs between calls.

Dynamo first compiles for the sizes that it sees, and makes a size dynamic once it has changed. Where recompiles go on,
something keeps the size constant: `dynamic=False`, a Python loop or a branch over it, or its being 0 or 1.
"""

from __future__ import annotations

import ast

from torchglass.diagnosis.compile_calls import ALL_DYNAMIC
from torchglass.diagnosis.compile_context import Context
from torchglass.diagnosis.findings import Advice
from torchglass.diagnosis.rules.detectors.changes import ZERO_OR_ONE, Change
from torchglass.diagnosis.rules.detectors.recompiles import Recompiles
from torchglass.diagnosis.rules.duck_sizes import SETTING as NO_DUCKS
from torchglass.formats.guarded_values import GuardedValue

EXAMPLE = """
 import torch

-@torch.compile(backend="eager")
+@torch.compile(backend="eager", dynamic=True)
 def total(x):
     return x.sum()  # reported

 print([total(torch.ones(length)) for length in (3, 5, 7)])
"""


def advise(found: Recompiles, context: Context) -> Advice | None:
    name, aspect, index = found.value
    if aspect != "size":
        return None
    changes, pad = found.changes, found.call.pad(name)
    if found.is_assigned_inside:
        return Advice(
            f"allocate {name} at its largest size once, and write into it in place", "the compiled code replaces it"
        )
    if any(map(_is_of_a_parameter, changes)):
        settings = tuple(
            f"torch._dynamo.config.force_{of}_static_shapes = False" for of in ("parameter", "nn_module_property")
        )
        return Advice(f"set {' and '.join(settings)}, and {found.call.make_dynamic}", settings=(*settings, ALL_DYNAMIC))
    if any(change.fixed for change in changes):
        return Advice(_for_a_fixed_size(found, pad))
    if {"0", "1"} & {*found.values} or any(ZERO_OR_ONE in change.guard.remark for change in changes):
        usual = (
            "If it is a last batch, pass drop_last=True to the DataLoader"
            if index == 0
            else "If this is decoding, one token at a time, that variant is expected"
        )
        return Advice(f"sizes 0 and 1 always get a variant of their own. {usual}. Otherwise pad {name} to at least 2")
    if any(change.failure.bound for change in changes):
        return Advice(pad, "the compiler specialised on a condition of the size")
    if context.setting(found.compile, "automatic_dynamic_shapes") is False:
        return Advice(f"in place of dynamic=False, {found.call.make_dynamic}. Or {pad}")
    is_on = context.setting(found.compile, "assume_static_by_default") is False
    if is_on or (found.changes[0].after and not any(change.is_dynamic for change in changes)):
        return Advice(
            f"pass {name} as an argument, or {pad}" if name.startswith("self.") else pad, "this size stays static"
        )
    fix = f"{found.call.make_dynamic}, so that the first variant serves every size"
    if not _began_equal(found):
        return Advice(fix, settings=(ALL_DYNAMIC,))
    fix += f". Two sizes are equal in the first call, so also import torch.fx.experimental._config and set {NO_DUCKS}"
    return Advice(fix, settings=(ALL_DYNAMIC, NO_DUCKS))


def _is_of_a_parameter(change: Change) -> bool:
    types = (
        change.before.get(GuardedValue(value.name, "type")) for value in change.differing if value.aspect == "size"
    )
    return "on a parameter" in change.guard.text or any(each and each.value == "Parameter" for each in types)


def _began_equal(found: Recompiles) -> bool:
    """Say whether the size began equal to another of its tensor's, with which it would share a symbol."""
    first = found.changes[0].before
    values = [fact.value for value, fact in first.items() if value[:2] == found.changes[0].failure.value[:2]]
    return values.count(found.changes[0].failure.old or "") > 1


def _for_a_fixed_size(found: Recompiles, pad: str) -> str:
    index = found.value.position
    if not found.reader.is_editable:
        return pad
    if all(change.failure.bound for change in found.changes if change.fixed):
        is_a_test = any(
            isinstance(node, ast.If | ast.IfExp | ast.While) for node in (found.reader.statement, *found.reader.nodes)
        )
        return f"take this branch outside the compiled function, or {pad}" if is_a_test else pad
    is_a_loop = isinstance(found.reader.statement, ast.For) or any(
        isinstance(node, ast.comprehension) for node in found.reader.nodes
    )
    what = "the Python loop over it" if is_a_loop else "what needs its size as a Python number"
    return f"use tensor operations over dimension {index} in place of {what}, or {pad}"
