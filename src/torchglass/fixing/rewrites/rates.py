"""Keeps a learning rate in a tensor, which schedulers update in place."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from torchglass.diagnosis.sites import Site
from torchglass.diagnosis.syntax import last_name
from torchglass.fixing import effects
from torchglass.fixing.edits import Anchor, Edit, NotApplicable, Wrap
from torchglass.fixing.target import Target, edit_at
from torchglass.formats.stacks import Place

_OPTIMIZER = re.compile(r"(.*\.)?(optim\.\w+|Adam\w*|SGD|RMSprop|Ada(grad|delta)|[NR]Adam)")
_REACHING_THE_RATE = ("param_groups", "add_param_group", "defaults", "get_last_lr", "get_lr", "_last_lr")
_COPYING = ("print", "float")
_AS_TENSOR = "torch.tensor(dtype=torch.float64)"
"""A scheduler would round each new rate to the tensor's dtype, which for `lr=1` is int64."""


def to_tensor(target: Target) -> Iterator[Edit]:
    if "lr" not in re.findall(r"\w+", target.finding.summary):
        return
    for file, tree in target.own_trees.items():
        calls = (node for node in ast.walk(tree) if isinstance(node, ast.Call))
        for call in (call for call in calls if _OPTIMIZER.fullmatch(ast.unparse(call.func))):
            rate = next((each.value for each in call.keywords if each.arg == "lr"), None)
            if rate is None or "tensor" in ast.unparse(rate):
                continue
            site = Site(Place(file, rate.lineno), tree)
            if not call.args or not _is_one_group(call.args[0]):
                raise NotApplicable("the optimizer may have several groups of parameters, which would share one rate")
            _check_not_kept(target)
            change = Wrap(Anchor.of(rate), _AS_TENSOR)
            caveat = "the learning rate becomes a tensor, which schedulers change in place"
            yield edit_at(site, "keep the learning rate in a tensor", change, caveats=[caveat])


def _is_one_group(parameters: ast.expr) -> bool:
    match parameters:
        case ast.Call(ast.Attribute(_, "parameters" | "named_parameters")):
            return True
        case ast.List([element]) | ast.Tuple([element]):
            return not isinstance(element, ast.Starred)
        case ast.ListComp(ast.Name(name), [loop]) | ast.GeneratorExp(ast.Name(name), [loop]):
            return last_name(loop.target) == name and _is_one_group(loop.iter)
        case ast.Call(ast.Name("list" | "filter"), [*_, source]):
            return _is_one_group(source)
    return False


def _check_not_kept(target: Target) -> None:
    """Refuse a program that may keep a rate, as in a list of past rates, where each would turn into the last."""
    for file, tree in target.program_trees.items():
        copied = {node for each in ast.walk(tree) if _makes_a_copy(each) for node in ast.walk(each)}
        for node in ast.walk(tree):
            is_named = isinstance(node, ast.Attribute | ast.Constant) and last_name(node) in _REACHING_THE_RATE
            if is_named and node not in copied:
                place = Place(file, getattr(node, "lineno", 0))
                raise NotApplicable(f"{place} may keep or change the rate, which as a tensor is updated in place")


def _makes_a_copy(node: ast.AST) -> bool:
    """Say whether a node turns what it is given into text or a Python number, and does nothing else with it."""
    if not isinstance(node, ast.JoinedStr) and not (isinstance(node, ast.Call) and ast.unparse(node.func) in _COPYING):
        return False
    calls = (call for call in effects.unknown_calls(node) if call is not node)
    return effects.is_movable(node) and all(last_name(call.func) in ("get_last_lr", "get_lr") for call in calls)
