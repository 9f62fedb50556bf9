"""Runs inside the program. It saves each graph with its first inputs, before the backend can crash on it."""

from __future__ import annotations

import ast
import contextlib
import inspect
import os
import re
import sys
import textwrap
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

import torch
from torch import fx

from torchglass.dump.text import one_line
from torchglass.dynamo import backends
from torchglass.dynamo.interception import CapturedGraph, Compiled, intercepted
from torchglass.dynamo.private import find
from torchglass.experiments.variation import Variation
from torchglass.formats.stacks import nearest_of_user, parse_stack
from torchglass.reduction.script import Input, Script, Statement

if TYPE_CHECKING:
    from torchglass.recording.recorder import Recorder

_CAPTURING = ("capture_scalar_outputs", "capture_dynamic_output_shape_ops")
_attached = contextlib.ExitStack()


def attach(recorder: Recorder) -> None:
    folder = Path(Variation.of_this_process().folder)

    def on_graph(graph: CapturedGraph, compile: Callable[[], Compiled]) -> Compiled:
        stem = folder / f"{os.getpid()}-{len(list(folder.glob('*.pt'))):05}"
        try:
            with torch._C.DisableTorchFunction(), torch.utils._python_dispatch._disable_current_modes():
                torch.save((_script(graph), sys.path), stem.with_suffix(".pt"))
        except Exception as error:
            stem.with_suffix(".txt").write_text(f"graph {graph.label} cannot be written as a script: {error}", "utf-8")
        (suspect := stem.with_suffix(".suspect")).touch()
        compiled = compile()
        suspect.unlink()
        return compiled

    _attached.enter_context(intercepted(on_graph))


def _script(graph: CapturedGraph) -> Script:
    nodes = list(graph.module.graph.nodes)
    if any(node.op in ("get_attr", "call_module") for node in nodes):
        raise ValueError("it holds a subgraph or a constant, as under activation checkpointing or an autograd.Function")
    code = graph.module.graph.python_code("self")
    values = {node.name: _example(node) for node in nodes if node.op == "placeholder"}
    used = {each.name for node in nodes for each in node.all_input_nodes}
    inputs = {name: _input(value) for name, value in values.items() if name in used}
    definitions = {name: _definition(name, value) for name, value in code.globals.items() if name != "torch"}
    compiler: Any = backends.innermost(graph.backend)
    name, options = backends.name_of(graph.backend), dict(getattr(compiler, "config", {}))
    function = getattr(compiler, "compiler_fn", compiler)
    if name not in torch.compiler.list_backends(()) or (
        inspect.isfunction(function) and not function.__module__.startswith("torch")
    ):
        backend = function.__name__.replace("<lambda>", "backend")
        definitions[backend] = _definition(backend, function)
    else:
        backend = f'"{name}"'
    is_dynamic = any(isinstance(node.meta.get("example_value"), torch.SymInt) for node in nodes[: len(values)])
    devices = [device for device in ("cpu", "cuda") if torch.is_autocast_enabled(device)]
    contexts = [f'torch.autocast("{device}", {torch.get_autocast_dtype(device)})' for device in devices]
    dtypes = (getattr(node.meta.get("example_value"), "dtype", None) for node in nodes)
    return Script(
        tuple(_statements(code.src, {node.name: node for node in nodes if node.op.startswith("call")})),
        inputs,
        frozenset(each.name for each in nodes[-1].all_input_nodes),
        frozenset(node.name for node in nodes if isinstance(node.meta.get("example_value"), torch.Tensor)),
        backend,
        definitions,
        ("dynamic=True",) * is_dynamic,
        (
            *(f"torch._dynamo.config.{each} = True" for each in _CAPTURING if getattr(torch._dynamo.config, each)),
            *(_inductor_settings(options, definitions) if name == "inductor" else ()),
        ),
        (*contexts, *([] if torch.is_grad_enabled() else ["torch.no_grad()"])),
        torch.is_grad_enabled(),
        0.05 if any(dtype in (torch.float16, torch.bfloat16) for dtype in dtypes) else 0.001,
    )


def _example(placeholder: fx.Node) -> object:
    value = placeholder.meta["grapharg"].example
    return value.node.hint if isinstance(value, torch.SymInt) else value


def _input(value: Any) -> Input:
    if isinstance(value, int | float):
        return Input(value, repr(value))
    if type(value) not in (torch.Tensor, torch.nn.Parameter):
        raise ValueError(f"it takes a {type(value).__name__}")
    return Input(value.detach(), requires_grad=value.requires_grad and torch.is_grad_enabled())


class _Slices(ast.NodeTransformer):
    """Writes `x[1:]`, where FX has `x[slice(1, None, None)]`."""

    def visit_Subscript(self, node: ast.Subscript) -> ast.Subscript:
        def plain(index: ast.expr) -> ast.expr:
            if not (isinstance(index, ast.Call) and ast.unparse(index.func) == "slice"):
                return index
            return ast.Slice(*(None if ast.unparse(each) == "None" else each for each in index.args))

        index = ast.Tuple(list(map(plain, node.slice.elts))) if isinstance(node.slice, ast.Tuple) else plain(node.slice)
        return ast.Subscript(node.value, index, node.ctx)


def _statements(source: str, nodes: dict[str, fx.Node]) -> Iterator[Statement]:
    for line in (line.strip() for line in source.splitlines() if line.startswith("    ")):
        parts = [each for each in ast.parse(line).body if not re.fullmatch(r"(\w+ = )+None", ast.unparse(each))]
        code = "; ".join(ast.unparse(_Slices().visit(each)) for each in parts)
        if parts and (node := nodes.get(re.split(r"[ :]", ast.unparse(parts[-1]))[0])):
            place = nearest_of_user(stack := parse_stack(node.stack_trace or ""))
            function = f"{place.function} ({place})" if place and place != stack[0] else ""
            yield Statement(node.name, code, one_line(f"{place}: {place.code}", 110) if place else "", function)


def _inductor_settings(options: dict[str, Any], definitions: dict[str, str]) -> Iterator[str]:
    config = find("_inductor.config")
    changed = {key: getattr(config, key) for key, entry in config._config.items() if _is_set(entry)} | options
    for key, value in changed.items():
        if inspect.isfunction(value):
            definitions[value.__name__] = _definition(value.__name__, value)
            yield f"torch._inductor.config.{key} = {value.__name__}"
        elif isinstance(value, bool | int | float | str) and value != config._config[key].default:
            yield f"torch._inductor.config.{key} = {value!r}"


def _is_set(entry: Any) -> bool:
    override = entry.user_override
    unset = find("utils._config_module:_UNSET_SENTINEL")
    return (override.get(unset) if hasattr(override, "reset") else override) is not unset


def _definition(name: str, value: Any) -> str:
    """Spell how a script gets an object. A function of the program's own is copied, with the modules that it names."""
    if isinstance(value, ModuleType):
        return f"import {value.__name__}" + ("" if name == value.__name__ else f" as {name}")
    if isinstance(value, float):
        return f"{name} = float('{value}')"
    module, own = getattr(value, "__module__", None), getattr(value, "__name__", name)
    if module == "__main__" and inspect.isfunction(value) and own == name:
        modules = (
            _definition(key, each) for key, each in inspect.getclosurevars(value).globals.items() if key != "torch"
        )
        return "\n".join([*modules, textwrap.dedent(inspect.getsource(value)).strip()])
    return f"from {module} import {own}" + ("" if name == own else f" as {name}")
