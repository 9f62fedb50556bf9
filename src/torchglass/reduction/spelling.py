"""Spells a captured graph as statements of ordinary PyTorch, and its subgraphs and globals as definitions."""

from __future__ import annotations

import ast
import inspect
import re
import textwrap
from collections.abc import Iterator
from operator import attrgetter
from types import ModuleType
from typing import Any

import torch
from torch import fx

from torchglass.dump.text import one_line
from torchglass.dynamo.private import find
from torchglass.formats.stacks import nearest_of_user, parse_stack
from torchglass.reduction import subgraphs
from torchglass.reduction.script import Statement, renamed

_CHECKPOINT = f"torch.ops.higher_order.{subgraphs.CHECKPOINT}"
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


def statements_of(graph: fx.Graph, owner: fx.GraphModule, definitions: dict[str, str]) -> Iterator[Statement]:
    """Yield a statement for each call, and add what it needs to `definitions`. `owner` has the graph's subgraphs."""
    code = graph.python_code("self")
    definitions |= {name: definition(name, value) for name, value in code.globals.items() if name != "torch"}
    functions = {
        node.name: _define(node, held, definitions)
        for node in graph.nodes
        if node.op == "get_attr" and isinstance(held := attrgetter(node.target)(owner), fx.GraphModule)
    }
    calls = {node.name: node for node in graph.nodes if node.op.startswith("call")}
    for line in (line.strip() for line in code.src.splitlines() if line.startswith("    ")):
        parts = [each for each in ast.parse(line).body if not re.fullmatch(r"(\w+ = )+None", ast.unparse(each))]
        if not parts or (node := calls.get(re.split(r"[ :]", ast.unparse(parts[-1]))[0])) is None:
            continue
        text = "; ".join(ast.unparse(_Slices().visit(each)) for each in parts)
        if subgraphs.operator_of(node) == subgraphs.CHECKPOINT:
            definitions["checkpoint"] = "from torch.utils.checkpoint import checkpoint"
            text = text.replace(_CHECKPOINT, "checkpoint")
        elif subgraphs.operator_of(node) == subgraphs.AUTOGRAD_FUNCTION:
            forward, backward = (functions[str(each)] for each in node.args[:2])
            name = _unused("Function", definitions)
            definitions[name] = _FUNCTION.format(name=name, forward=forward, backward=backward)
            text = f"{node.name} = {name}.apply({', '.join(map(repr, node.args[2:]))})"
        elif module := _module_that_registers(node.target):
            definitions[str(node.target).split(".")[1]] = f"import {module}"  # Under a word that the call has.
        place = nearest_of_user(stack := parse_stack(node.stack_trace or ""))
        function = f"{place.function} ({place})" if place and place != stack[0] else ""
        origin = one_line(f"{place}: {place.code}", 110) if place else ""
        yield renamed(Statement(node.name, text, origin, function), functions)


def _module_that_registers(target: object) -> str | None:
    """Find a module to import for a custom operator. Each one that compiles has a fake implementation."""
    if not isinstance(target, torch._ops.OpOverload | torch._ops.OpOverloadPacket):
        return None
    name = getattr(target, "_qualified_op_name", None) or target._name
    if declared := (find("_library.custom_ops:OPDEFS") or {}).get(name):
        module = inspect.getmodule(declared._init_fn)
    else:
        fake = find("_library.simple_registry:singleton").find(name).fake_impl.kernel
        module = inspect.getmodule(None, fake.source.rpartition(":")[0]) if fake else None
    return module.__name__ if module and module.__name__.partition(".")[0] not in ("__main__", "torch") else None


def _define(holder: fx.Node, module: fx.GraphModule, definitions: dict[str, str]) -> str:
    """Define a subgraph as a function, and return its name."""
    name = _unused(holder.name.rstrip("_0123456789"), definitions)
    definitions[name] = ""  # Its own subgraphs must not take the name.
    nodes = list(module.graph.nodes)
    is_bracketed = any(subgraphs.operator_of(user) == subgraphs.AUTOGRAD_FUNCTION for user in holder.users)
    brackets = {node.name for node in nodes if is_bracketed and node.target is torch._C._set_grad_enabled}
    lines, origin = [f"def {name}({', '.join(node.name for node in nodes if node.op == 'placeholder')}):"], ""
    for statement in (each for each in statements_of(module.graph, module, definitions) if each.name not in brackets):
        if statement.origin not in (origin, ""):
            lines.append(f"    # {(origin := statement.origin)}")
        lines.append(f"    {statement.code}")
    definitions[name] = "\n".join([*lines, f"    return {nodes[-1].args[0]!r}"])
    return name


def _unused(stem: str, definitions: dict[str, str]) -> str:
    return next(name for number in range(len(definitions) + 1) if (name := f"{stem}{number}") not in definitions)


class _Slices(ast.NodeTransformer):
    """Writes `x[1:]`, where FX has `x[slice(1, None, None)]`."""

    def visit_Subscript(self, node: ast.Subscript) -> ast.Subscript:
        def plain(index: ast.expr) -> ast.expr:
            if not (isinstance(index, ast.Call) and ast.unparse(index.func) == "slice"):
                return index
            return ast.Slice(*(None if ast.unparse(each) == "None" else each for each in index.args))

        index = ast.Tuple(list(map(plain, node.slice.elts))) if isinstance(node.slice, ast.Tuple) else plain(node.slice)
        return ast.Subscript(node.value, index, node.ctx)


def definition(name: str, value: Any) -> str:
    """Spell how a script gets an object. A function of the program's own is copied, with the modules that it names."""
    if isinstance(value, ModuleType):
        return f"import {value.__name__}" + ("" if name == value.__name__ else f" as {name}")
    if isinstance(value, float):
        return f"{name} = float('{value}')"
    module, own = getattr(value, "__module__", None), getattr(value, "__name__", name)
    if module == "__main__" and inspect.isfunction(value) and own == name:
        modules = (
            definition(key, each) for key, each in inspect.getclosurevars(value).globals.items() if key != "torch"
        )
        return "\n".join([*modules, textwrap.dedent(inspect.getsource(value)).strip()])
    return f"from {module} import {own}" + ("" if name == own else f" as {name}")
