"""Reads the conditions under which the program compiles a graph, as statements and arguments for a script."""

from __future__ import annotations

import inspect
from collections.abc import Iterator
from typing import Any

import torch

from torchglass.dynamo import backends
from torchglass.dynamo.interception import CapturedGraph
from torchglass.dynamo.private import find
from torchglass.reduction.definitions import Definitions
from torchglass.reproduction import syntax
from torchglass.reproduction.graphs import GraphCopy
from torchglass.reproduction.script import Snippet
from torchglass.reproduction.state import Modes, arithmetic_settings

_CAPTURING = ("capture_scalar_outputs", "capture_dynamic_output_shape_ops")
_OF_AUTOGRAD = (
    "activation_memory_budget",
    "aggressive_recomputation",
    "backward_pass_autocast",
    "cse",
    "functionalize_rng_ops",
)


def backend_of(backend: object, definitions: Definitions) -> Snippet:
    compiler: Any = backends.innermost(backend)
    name, function = backends.name_of(backend), getattr(compiler, "compiler_fn", compiler)
    is_registered = name in torch.compiler.list_backends(())
    if is_registered and (name == "inductor" or str(getattr(function, "__module__", "")).startswith("torch.")):
        return Snippet(f'"{name}"')
    needs: set[str] = set()
    return Snippet(definitions.expression(function, needs), frozenset(needs))


def arguments_of(backend: object, graph: GraphCopy) -> Iterator[str]:
    if any(graph.dynamic.values()):
        yield "dynamic=True"
    for name, value in getattr(backends.innermost(backend), "kwargs", {}).items():
        if name in ("mode", "options"):  # A backend other than Inductor gets these as they are.
            yield f"{name}={syntax.literal(value)}"


def settings_of(graph: CapturedGraph, definitions: Definitions) -> Iterator[Snippet]:
    yield from map(Snippet, arithmetic_settings())
    backend, nodes = graph.backend, graph.module.graph.nodes
    depends_on_data = any(node.meta.get("unbacked_bindings") for node in nodes)  # As under `fullgraph`.
    for name in _CAPTURING:
        if depends_on_data or getattr(torch._dynamo.config, name):
            yield Snippet(f"torch._dynamo.config.{name} = True")
    changed = {f"_functorch.config.{key}": each for key, each in _changed("_functorch.config") if key in _OF_AUTOGRAD}
    if backends.name_of(backend) == "inductor":
        options = dict(_changed("_inductor.config")) | getattr(backends.innermost(backend), "config", {})
        changed |= {f"_inductor.config.{key}": each for key, each in options.items()}
    for key, value in changed.items():
        if value is None or isinstance(value, bool | int | float | str) or _is_a_pass(value):
            needs: set[str] = set()
            # `import torch` alone does not bring this module.
            start = "import torch._functorch.config\n" if key.startswith("_functorch.") else ""
            yield Snippet(f"{start}torch.{key} = {definitions.expression(value, needs)}", frozenset(needs))


def _is_a_pass(value: object) -> bool:
    return inspect.isfunction(value) or (callable(value) and not type(value).__module__.startswith("torch."))


def _changed(path: str) -> Iterator[tuple[str, Any]]:
    config, unset = find(path), find("utils._config_module:_UNSET_SENTINEL")
    for key, entry in config._config.items():
        override = entry.user_override
        value = override.get(unset) if hasattr(override, "reset") else override
        if value is not unset and value != entry.default:
            yield key, value


def contexts_of(graph: GraphCopy) -> Iterator[str]:
    yield from (modes := Modes.now(graph.devices)).contexts()
    if modes.grad and graph.module.graph.find_nodes(op="call_function", target=torch._C._set_grad_enabled):
        yield "torch.enable_grad()"  # The graph may leave gradients off.
