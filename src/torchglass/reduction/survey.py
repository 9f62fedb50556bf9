"""Runs a script's operations eagerly, one by one, in a trial's process. It holds no value that is no longer needed."""

from __future__ import annotations

import contextlib
from collections.abc import Generator, Mapping
from typing import Any

import torch
from torch import Tensor

from torchglass import tensors
from torchglass.reduction import writing
from torchglass.reduction.definitions import Definitions
from torchglass.reduction.store import InputStore
from torchglass.reduction.workspace import Workspace
from torchglass.reproduction import listing
from torchglass.reproduction.inputs import Input, TensorInput
from torchglass.reproduction.operations import Behaviour, Operation
from torchglass.reproduction.script import Script
from torchglass.reproduction.state import are_same, generator_states
from torchglass.tensors import operators
from torchglass.tensors.modes import PlainMode


class _Log(PlainMode):
    def __init__(self) -> None:
        super().__init__()
        self.operators: list[str] = []
        self.draws = self.writes = False

    def step(self, op: Any, args: Any, kwargs: Any) -> Any:
        if isinstance(op, torch._ops.OpOverload):
            self.draws |= operators.draws(op, args, kwargs)
            self.writes |= op._schema.is_mutable or bool(operators.written(op, args, kwargs))
            if not (op.is_view or op._schema.is_mutable):
                self.operators.append(str(op))
        return op(*args, **kwargs)


def behaviours(workspace: Workspace, script: Script) -> list[Behaviour]:
    found = []
    with contextlib.closing(_steps(workspace, script)) as steps:
        for operation, scope in steps:
            operands = {_memory_of(each) for each in tensors.tensors_in([scope[name] for name in operation.operands])}
            # A mode does not see into a subgraph, and gets in the way of tracing one for its backward.
            has_subgraph, before = "higher_order" in operation.template, generator_states(script.devices)
            with contextlib.nullcontext(_Log()) if has_subgraph else _Log() as log:
                exec(operation.statement.code, scope)
            value = scope.get(operation.name)
            found.append(
                Behaviour(
                    _kind_of(value),
                    (str(value.shape), value.dtype) if isinstance(value, Tensor) else None,
                    is_view=any(_memory_of(each) in operands for each in tensors.tensors_in(value)),
                    writes=log.writes,
                    draws=log.draws or not are_same(before, generator_states(script.devices)),
                    operators=tuple(dict.fromkeys(log.operators)),
                )
            )
    return found


def values(workspace: Workspace, script: Script, wanted: Mapping[str, list[str]]) -> tuple[dict[str, Input], Script]:
    """Save the values that `wanted` lists for each operation, as they are just before it runs.

    Also return the script with the definitions that they need.
    """
    found: dict[str, Input] = {}
    definitions, left = Definitions(), dict(wanted)
    definitions.table = dict(script.definitions)
    with contextlib.closing(_steps(workspace, script)) as steps:
        for operation, scope in steps:
            definitions.names |= {name: scope[name] for name in script.global_names if name in scope}
            for name in left.pop(operation.name, ()):
                found |= _saved(workspace.store, name, scope[name], definitions)
            if not left:
                break
            exec(operation.statement.code, scope)
    return found, script.but(definitions=definitions.table)


def _saved(store: InputStore, name: str, value: Any, definitions: Definitions) -> dict[str, Input]:
    found = store.inputs(name, value, definitions)
    # What a view of a leaf gets under `no_grad` is no gradient.
    if isinstance(found[name], TensorInput) and value._is_view() and value.grad_fn is None:
        found[name] = found[name].but(requires_grad=False)
    return found


def _steps(workspace: Workspace, script: Script) -> Generator[tuple[Operation, dict[str, Any]], None, None]:
    """Yield each operation with the scope that it is to run in."""
    scope = workspace.scope(script, listing.preamble(script))
    torch.manual_seed(0)
    exec("\n".join(each.code for each in listing.making_inputs(script, f"{writing.LOAD}()")), scope)
    for name, each in script.inputs.items():
        if each.requires_grad:  # It is not known yet which of them are written to.
            scope[name] = scope[name].clone()
    last_uses = script.last_uses()
    with contextlib.ExitStack() as contexts:
        for context in script.contexts:
            contexts.enter_context(eval(context, scope))
        for operation in script.operations:
            yield operation, scope
            for name in last_uses[operation.name]:
                del scope[name]


def _memory_of(tensor: Tensor) -> int:
    return (
        tensor.untyped_storage()._cdata if torch._C._has_storage(tensor) and not _is_transformed(tensor) else id(tensor)
    )


def _is_transformed(tensor: Tensor) -> bool:
    return torch._C._functorch.is_functorch_wrapped_tensor(tensor)


def _kind_of(value: object) -> Any:
    if any(map(_is_transformed, tensors.tensors_in(value))):
        return "transformed"
    if isinstance(value, Tensor):
        return "tensor"
    if isinstance(value, tuple | list) and value and all(isinstance(each, Tensor) for each in value):
        return "tensors"
    return "shape" if isinstance(value, torch.Size) else "number" if isinstance(value, int | float) else "other"
