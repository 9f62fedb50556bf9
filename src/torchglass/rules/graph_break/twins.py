"""Knows the calls that Dynamo cannot trace, and that have a twin which it can. Several rules share these edits."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from torchglass.analysis import conditions, effects, flags, precedence
from torchglass.analysis.names import fact_of, function_name, module, qualified
from torchglass.analysis.python_values import is_a_shape, type_of_number
from torchglass.analysis.sites import Site
from torchglass.analysis.syntax import calls_in, last_name, method, names_in
from torchglass.dump.facts import TENSOR
from torchglass.rules.edits import Anchor, Edit, Replace, edit_at

_ON_NUMBERS = ("sqrt", "log", "log2", "log10", "exp", "sin", "cos")
_ROUNDING = ("ceil", "floor")
_PYTHON_NUMBER = "a Python number takes the place of NumPy's, and raises where that would be NaN or infinite"
_TENSOR_FLAG = "it gives a tensor in place of a bool, and takes any number of dimensions"
_DETACHED_COPY = "anything but a tensor raises, and the copy never requires a gradient"


def edits(site: Site) -> Iterator[Edit]:
    """Yield one edit for all calls of the statement that have a twin."""
    found = {call: twin for call in site.nodes if isinstance(call, ast.Call) and (twin := _twin(site, call))}
    if found:
        texts = precedence.replacements(site, {call: twin for call, (twin, _) in found.items()})
        changes = (Replace(Anchor.of(node), text) for node, text in texts.items())
        caveats = (caveat for _, caveat in found.values())
        yield edit_at(site, "use the spelling that Dynamo can trace", *changes, caveats=caveats)


def _twin(site: Site, call: ast.Call) -> tuple[ast.expr, str] | None:
    """Return what can stand in a call's place, and its caveat."""
    if not effects.is_movable(call):
        return None
    match qualified(call.func), call.args, {each.arg: last_name(each.value) for each in call.keywords}:
        case "builtins.pow", [base, exponent], keywords if not keywords:
            return ast.BinOp(base, ast.Pow(), exponent), ""
        case "torch.autograd.Variable" | "torch.autograd.variable.Variable", [data], keywords:
            return (method(data, "detach"), "") if keywords in ({}, {"requires_grad": False}) else None
        case "torch.sparse_coo_tensor", [indices, values, size], keywords if not (keywords or effects.of(site, values)):
            zeros, adding = method(values, "new_zeros", size), ast.keyword("accumulate", ast.Constant(True))
            dense = ast.Call(ast.Attribute(zeros, "index_put"), [method(indices, "unbind"), values], [adding])
            return _if_made_dense(site, call, dense)
        case "torch.get_default_device", [], _:
            return ast.Attribute(method(module("torch"), "empty", ast.Constant(0)), "device"), ""
        case "builtins.any" | "builtins.all", [tensor], _ if _is_a_vector_of_flags(tensor):
            return (method(tensor, function_name(call)), _TENSOR_FLAG) if flags.is_only_tested(site, call) else None
        case "copy.deepcopy", [tensor], _ if (seen := fact_of(tensor)) and seen.type == TENSOR:
            return None if seen.requires_grad else (method(method(tensor, "detach"), "clone"), _DETACHED_COPY)
    # A Python number lacks the methods of NumPy's, such as `astype`.
    is_an_owner = isinstance(site.parents[call], ast.Attribute)
    if qualified(call.func).startswith("numpy.") and not is_an_owner and (number := _on_python_numbers(call)):
        return number, _PYTHON_NUMBER
    return None


def _if_made_dense(site: Site, call: ast.Call, dense: ast.expr) -> tuple[ast.expr, str] | None:
    """Use the dense twin of a sparse tensor wherever the next thing that happens to that is `to_dense()`."""
    caveat = "indices and values that are not tensors raise"
    if isinstance(user := site.parents[call], ast.Attribute):
        return (dense, caveat) if user.attr == "to_dense" else None
    match site.statement, site.statements_after[:1]:
        case ast.Assign([ast.Name(name)], value), [following] if value is call:
            test, first = (following.test, following.body[0]) if isinstance(following, ast.If) else (None, following)
            is_settled = test is None or not (name in names_in(test) or any(calls_in(test)))
            if ast.unparse(first) == f"{name} = {name}.to_dense()" and is_settled:
                return ast.IfExp(test, dense, call) if test else dense, caveat
    return None


def _is_a_vector_of_flags(node: ast.expr) -> bool:
    return isinstance(node, ast.Compare) and conditions.is_about_a_tensor(node)


def _on_python_numbers(node: ast.expr) -> ast.expr | None:
    """Write with `math` what NumPy computes from sizes and constants."""
    match node:
        case ast.Call(function, [operand], []) if (name := qualified(function)).startswith("numpy."):
            name = name.removeprefix("numpy.")
            if name == "prod" and is_a_shape(operand):
                return method(module("math"), "prod", operand)
            if (name in _ON_NUMBERS or name in _ROUNDING) and (inner := _on_python_numbers(operand)):
                result = method(module("math"), name, inner)
                return ast.BinOp(result, ast.Mult(), ast.Constant(1.0)) if name in _ROUNDING else result
        case ast.BinOp(left, operator, right):
            parts = _on_python_numbers(left), _on_python_numbers(right)
            return ast.BinOp(parts[0], operator, parts[1]) if parts[0] and parts[1] else None
        case _ if type_of_number(node):
            return node
    return None
