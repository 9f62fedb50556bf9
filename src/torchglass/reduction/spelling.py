"""Turns the nodes of a captured graph into operations, and its subgraphs into definitions."""

from __future__ import annotations

import operator
from typing import Any

import torch
import torch.utils.checkpoint
from torch import fx
from torch.fx.graph import inplace_methods, magic_methods

from torchglass.formats.stacks import nearest_of_user, parse_stack
from torchglass.reduction import subgraphs
from torchglass.reduction.definitions import Definitions, NotWritable
from torchglass.reproduction import graphs, syntax
from torchglass.reproduction.operations import Constant, Name, Operation, spelled

_FUNCTION = """\
class {name}(torch.autograd.Function):
    @staticmethod
    def forward(ctx, *arguments):
        outputs, saved = {forward}(*arguments)
        ctx.save_for_backward(*saved)
        return outputs

    @staticmethod
    def backward(ctx, *gradients):
        return {backward}(*gradients, *ctx.saved_tensors)"""


def spell(graph: fx.Graph, owner: fx.GraphModule, definitions: Definitions) -> tuple[tuple[Operation, ...], Any]:
    """Return the graph's operations and its result. `owner` has the graph's attributes."""
    values: dict[fx.Node, Name | Constant] = {}
    functions: dict[fx.Node, set[str]] = {}
    operations, result = [], None

    def arguments(tree: Any, needs: set[str]) -> Any:
        def argument(each: Any) -> Any:
            if isinstance(each, fx.Node):
                needs.update(functions.get(each, ()))
                return values[each]
            return each if each is None or type(each) is int else Constant(definitions.expression(each, needs))

        return fx.node.map_aggregate(tree, argument)

    for node in graph.nodes:
        values[node], needs = Name(node.name), set[str]()
        if node.op == "call_module":
            raise NotWritable("it calls a module that Dynamo did not inline")
        if node.op == "output":
            result = arguments(node.args[0], needs)
        elif node.op == "get_attr" and isinstance(held := graphs.attribute(owner, node), fx.GraphModule):
            values[node] = Constant(_define(node, held, definitions, functions.setdefault(node, set())))
        elif node.op == "get_attr":
            values[node] = Constant(definitions.expression(held, functions.setdefault(node, set())))
        elif node.op != "placeholder":
            operation = _call(
                node, Operation(node.name, "", *arguments((node.args, node.kwargs), needs)), definitions, needs
            )
            if operation.syntax == "statement":  # After `x += y`, the result is `x`.
                values[node] = operation.args[0]
            place = nearest_of_user(stack := parse_stack(node.stack_trace or ""))
            function = f"{place.function} ({place})" if place and place != stack[0] else ""
            operations.append(operation.but(needs=frozenset(needs), origin=syntax.origin(place), function=function))
    return tuple(operations), result


def _call(node: fx.Node, operation: Operation, definitions: Definitions, needs: set[str]) -> Operation:
    """Give an operation the function, the method or the operator of its node."""
    target, args = node.target, operation.args
    if isinstance(target, str):
        return operation.but(template=f"{{}}.{target}")
    name = getattr(target, "__name__", "")
    if target is getattr(operator, name, None):
        has_tensor = getattr(node.args[0], "meta", {}).get("is_tensor")
        if name == "setitem" or (name in inplace_methods and has_tensor):
            return operation.but(template=inplace_methods[name], syntax="statement")
        if name in magic_methods:
            return operation.but(template=magic_methods[name], syntax="expression")
    if target is getattr and len(args) == 2:
        return operation.but(template=f"{{}}.{node.args[1]}", args=args[:1], syntax="expression")
    if subgraphs.operator_of(node) == subgraphs.CHECKPOINT:
        target = torch.utils.checkpoint.checkpoint
    elif subgraphs.operator_of(node) == subgraphs.AUTOGRAD_FUNCTION:
        name = definitions.new_name("Function", node)
        text = _FUNCTION.format(name=name, forward=spelled(args[0]), backward=spelled(args[1]))
        definitions.add(name, text, needs, set(needs))
        return operation.but(template=f"{name}.apply", args=args[2:], kwargs={})
    return operation.but(template=definitions.expression(target, needs))


def _define(holder: fx.Node, module: fx.GraphModule, definitions: Definitions, needs: set[str]) -> str:
    """Define a subgraph as a function, and return its name."""
    name = definitions.new_name(holder.name.rstrip("_0123456789"), module)
    operations, result = spell(module.graph, module, definitions)
    user = next(iter(holder.users), holder)
    if subgraphs.operator_of(user) == subgraphs.AUTOGRAD_FUNCTION:  # Autograd itself turns gradients off there.
        operations = tuple(each for each in operations if each.template != "torch._C._set_grad_enabled")
    parameters = [each.name for each in subgraphs.parameters_of(module, user)]
    statements = [*(each.statement for each in operations), syntax.Statement(f"return {spelled(result)}")]
    own_needs = {key for each in operations for key in each.needs}
    definitions.add(name, syntax.function(name, parameters, statements), needs, own_needs)
    return name
