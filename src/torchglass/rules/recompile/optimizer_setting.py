"""A scheduler changes a number of the optimizer's, which the compiled step has as a constant.

Schedulers update a learning rate in place if it is a tensor. `OneCycleLR` and `CyclicLR` also replace the momentum
with a new float at each step, unless they get `cycle_momentum=False`.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from torchglass.analysis import NotApplicable, effects
from torchglass.analysis.names import qualified
from torchglass.analysis.operations import operation
from torchglass.analysis.syntax import last_name, words_of
from torchglass.formats.stacks import Place
from torchglass.rules import libraries
from torchglass.rules.advice import Advice, Edits
from torchglass.rules.context import Context
from torchglass.rules.edits import Anchor, Edit, Wrap, edit_at
from torchglass.rules.recompile import Recompiles

EXAMPLE = """
 import torch

 weight = torch.ones(4, requires_grad=True)
 weight.grad = torch.ones(4)
-optimizer = torch.optim.Adam([weight], lr=0.5)
+optimizer = torch.optim.Adam([weight], lr=torch.tensor(0.5))
 schedule = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.5)

 @torch.compile(backend="eager")
 def update():
     optimizer.step()  # reported

 for _ in range(3):
     update()
     schedule.step()
 print(f"{weight.sum():.3f}")
"""
LOOKALIKES = (
    {"def update():": "def update(lr):", "optimizer.step()": "return weight * lr", "update()": "update(_ + 2)"},
)

_REACHING_THE_RATE = ("param_groups", "add_param_group", "defaults", "get_last_lr", "get_lr", "_last_lr")
_COPYING = ("builtins.print", "builtins.float")
_AS_TENSOR = "torch.tensor(dtype=torch.float64)"
"""A scheduler would round each new rate to the tensor's dtype, which for `lr=1` is int64."""


def advise(found: Recompiles, context: Context) -> Advice | None:
    if "param_groups" not in words_of(found.value.name) and not _is_passed_on(found, context):
        return None
    key = found.last_word
    if key in ("betas", "beta1", "momentum") and (scheduler := _cycling_scheduler(context)):
        fix = (
            "call the optimizer's step() outside the compiled function. Or pass cycle_momentum=False to the scheduler, "
            "which keeps the momentum constant and so changes the training. A tensor does not help, "
            "since the scheduler replaces it"
        )
        return Advice(fix, related=((scheduler, f"makes the scheduler that rewrites {key}"),), is_reachable=True)
    if key != "lr":
        return Advice(
            f"call the optimizer's step() outside the compiled function, unless {key} can stay constant",
            is_reachable=True,
        )
    fix = (
        "give the optimizer its learning rate as a tensor, as in lr=torch.tensor(0.01). "
        "Schedulers update it in place, so give each group its own, and keep a past rate as float(rate)"
    )
    fix += f". At {found.assigned}, write group['lr'].fill_(value) in place of the assignment" if found.assigned else ""
    return Advice(fix, edits=Edits.of(to_tensor(found, context)), is_reachable=True)


def _is_passed_on(found: Recompiles, context: Context) -> bool:
    """Whether it is a setting as an argument of the function that does an optimizer's arithmetic, such as `adam`."""
    function = context.history.function_of(found.compile)
    is_optimizers = function is not None and libraries.name_of(function.place).startswith("torch.optim.")
    return is_optimizers and found.value.name in ("lr", "beta1", "momentum", "weight_decay")


def _cycling_scheduler(context: Context) -> Place | None:
    calls = (
        (each, call)
        for each in context.program.own_modules
        for name in ("OneCycleLR", "CyclicLR")
        for call in each.calls.get(name, ())
    )
    return next((Place(each.file, call.lineno) for each, call in calls), None)


def to_tensor(found: Recompiles, context: Context) -> Iterator[Edit]:
    for each_module in context.program.own_modules:
        calls = (node for node in each_module.nodes if isinstance(node, ast.Call))
        for call in (
            call for call in calls if re.fullmatch(r"torch\.optim\.(?!lr_scheduler)[\w.]+", qualified(call.func))
        ):
            rate = next((each.value for each in call.keywords if each.arg == "lr"), None)
            if rate is None or operation(rate) in ("tensor", "as_tensor"):
                continue
            if not call.args or not _is_one_group(call.args[0]):
                raise NotApplicable("the optimizer may have several groups of parameters, which would share one rate")
            _check_not_kept(context)
            site, caveat = (
                context.program.site_of(each_module, rate),
                "the learning rate becomes a tensor, which schedulers change in place",
            )
            yield edit_at(
                site, "keep the learning rate in a tensor", Wrap(Anchor.of(rate), _AS_TENSOR), caveats=[caveat]
            )


def _is_one_group(parameters: ast.expr) -> bool:
    match parameters:
        case ast.Call(ast.Attribute(_, "parameters" | "named_parameters")):
            return True
        case ast.List([element]) | ast.Tuple([element]):
            return not isinstance(element, ast.Starred)
        case ast.ListComp(ast.Name(name), [loop]) | ast.GeneratorExp(ast.Name(name), [loop]):
            return last_name(loop.target) == name and _is_one_group(loop.iter)
        case ast.Call(function, [*_, source]) if qualified(function) in ("builtins.list", "builtins.filter"):
            return _is_one_group(source)
    return False


def _check_not_kept(context: Context) -> None:
    """Refuse a program that may keep a rate, as in a list of past rates, where each would turn into the last."""
    for each_module in context.program.all_own_modules:
        copied = {node for each in each_module.nodes if _makes_a_copy(each) for node in ast.walk(each)}
        for node in each_module.nodes:
            is_named = isinstance(node, ast.Attribute | ast.Constant) and last_name(node) in _REACHING_THE_RATE
            if is_named and node not in copied:
                place = Place(each_module.file, getattr(node, "lineno", 0))
                raise NotApplicable(f"{place} may keep or change the rate, which as a tensor is updated in place")


def _makes_a_copy(node: ast.AST) -> bool:
    """Say whether a node turns what it is given into text or a Python number, and does nothing else with it."""
    if not isinstance(node, ast.JoinedStr) and not (isinstance(node, ast.Call) and qualified(node.func) in _COPYING):
        return False
    calls = (call for call in effects.unknown_calls(node) if call is not node)
    return effects.is_movable(node) and all(last_name(call.func) in ("get_last_lr", "get_lr") for call in calls)
