"""A Python value that Dynamo took as a constant, such as a number, a string or a flag, differs between calls.

A number that only feeds arithmetic can be a tensor. One that decides a branch cannot: the `if` would break the graph.
A tensor computes in its own dtype, so `2 ** step` overflows in int64, and `0.999 ** step` has the precision of float32.
`dtype=torch.float64` gives it the precision of a Python float.
"""

from __future__ import annotations

import re

from torchglass.diagnosis.compile_calls import ALL_DYNAMIC
from torchglass.diagnosis.compile_context import Context
from torchglass.diagnosis.findings import Advice
from torchglass.diagnosis.rules.detectors.recompiles import Recompiles
from torchglass.diagnosis.sites import Role, brief
from torchglass.formats.files import package_of

EXAMPLE = """
 import torch

 class Scale(torch.nn.Module):
     def forward(self, x):
         return x / self.step  # reported

 model = Scale()
 model.compile(backend="eager")
 for step in (1, 2, 4):
-    model.step = step
+    model.step = torch.tensor(step)
     print(model(torch.ones(2)))
"""

_NUMBER = re.compile(r"-?\d[\d.e+-]*")
_NEED_AN_EDIT = (Role.TEST, Role.LOOP_BOUND)


def advise(found: Recompiles, context: Context) -> Advice | None:
    values = {*found.values}
    if found.value.aspect != "value" and not (found.value.aspect == "type" and "None" in values):
        return None
    name = found.value.name
    if "None" in values:
        if values & {"Tensor", "Parameter"}:
            return Advice(
                "pass a tensor that has no effect in place of None, such as zeros for a state. "
                "Otherwise one variant each is expected"
            )
        return Advice(f"give {name} its final value before the first call. Otherwise one variant each is expected")
    if values and values <= {"True", "False"}:
        return Advice(
            f"one variant for each value of {name} is expected. To have one, pass it as a tensor and use torch.where"
        )
    if not all(map(_NUMBER.fullmatch, values)):
        return Advice(
            f"keep the changing part of {name} out of {found.function}, or pass what depends on it as a tensor"
        )
    return _for_a_number(found, context)


def _for_a_number(found: Recompiles, context: Context) -> Advice:
    name, uses = found.value.name, found.uses
    outside = (
        f"count {name} outside {found.function}" if found.is_assigned_inside else f"keep {name} out of {found.function}"
    )
    is_fixed = any(change.fixed for change in found.changes)
    reader = found.reader.place
    if reader and not found.reader.is_editable and (is_fixed or any(use.role in _NEED_AN_EDIT for use in uses)):
        if not is_fixed and not name.startswith("self.") and any(change.is_dynamic for change in found.changes):
            return Advice(found.call.make_dynamic, settings=(ALL_DYNAMIC,))
        return Advice(
            f"the line that needs {name} as a constant is in {package_of(reader.file) or 'a library'}. "
            "Keep it the same between calls, or compile only the modules that do not reach it"
        )
    if test := next((use for use in uses if use.role is Role.TEST), None):
        condition = brief(getattr(test.node, "test", test.node), "the condition")
        fix = f"{outside}, and pass in only the outcome of `{condition}`, as a bool"
        if any(use.role in (Role.ARITHMETIC, Role.ARGUMENT) for use in uses):
            fix = f"pass in the outcome of `{condition}` as a bool, and {name} as a tensor for its other uses"
        fix += ". As a tensor it would break the graph at that test"
        return Advice(fix, related=((test.place, "branches on it"),))
    if loop := next((use for use in uses if use.role is Role.LOOP_BOUND), None):
        return Advice(
            f"compile the loop's body, and run the loop over {name} outside the compiled function",
            related=((loop.place, "loops over it"),),
        )
    if any(use.role is Role.SIZE for use in uses) and not any("." in value for value in found.values):
        if (
            name.startswith("self.")
            and not is_fixed
            and not context.setting(found.compile, "allow_unspec_int_on_nn_module")
        ):
            setting = "torch._dynamo.config.allow_unspec_int_on_nn_module = True"
            return Advice(f"set {setting}, and {found.call.make_dynamic}", settings=(setting, ALL_DYNAMIC))
        if not is_fixed and context.setting(found.compile, "assume_static_by_default") is not False:
            return Advice(found.call.make_dynamic, settings=(ALL_DYNAMIC,))
        return Advice(f"keep {name} in a tensor, and index with that, as with index_select or index_copy_")
    if is_fixed:
        return Advice(
            f"an operator takes {name} only as a constant: keep it in a tensor, and write this with tensor arithmetic"
        )
    if "." not in name and "[" not in name and any(change.is_dynamic for change in found.changes):
        return Advice(f"pass {name} as a tensor")
    return Advice(
        f"keep {name} in a tensor, such as torch.tensor({next(iter(found.values), 0)}), and update that in place"
    )
