"""Turns part of a tape into Python statements, and the tensors that they need into a file."""

from __future__ import annotations

import dataclasses
import io
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import torch
from torch import Tensor

from torchglass import tensors
from torchglass.formats.stacks import nearest_of_user, parse_stack
from torchglass.numerics import scripts
from torchglass.numerics.replay.stepper import Slot
from torchglass.numerics.replay.tape import Kernels, Step, Value, ancestors
from torchglass.numerics.scripts import Statement
from torchglass.tensors import operators


class Listing:
    """The functions of one script. Their statements read a dictionary `saved`, which they share."""

    def __init__(self, describe: Callable[[Slot], str]) -> None:
        self._describe = describe
        self.kernels: list[str] = []
        """The source of each module that the statements call as `kernels(number, ...)`."""
        self.replaced: set[str] = set()
        """The operations that are random or not PyTorch's own, whose results are loaded instead."""
        self._saved: dict[str, Tensor] = {}

    @property
    def size(self) -> int:
        return sum(map(_size, self._saved.values()))

    def statements(self, results: list[Value], prefix: str = "", marks: Mapping[Step, str] = {}) -> list[Statement]:
        """Write the statements that compute these values. `prefix` keeps apart what each function saves."""
        values = ancestors(results, within=lambda step: step.writes_only if step.is_opaque else step.reads)
        statements = []
        for value in (value for value in values if value.step is None):
            load = self._load(value, "" if value.slot else prefix)
            name = f"  # {' '.join(self._describe(value.slot).split())}" if value.slot else ""
            statements.append(Statement(f"{value.variable} = {load}{name}"))
        for step in dict.fromkeys(value.step for value in values if value.step):
            lines = self._stand_in(step, prefix) if step.is_opaque else [self._call(step)]
            site, mark = step.position.site, f"  # <-- {marks[step]}" if step in marks else ""
            origin = scripts.origin(
                nearest_of_user(parse_stack(site.traceback if site else "")), step.position.backward
            )
            statements += [Statement(line + mark, origin) for line in lines]
        return statements

    def constant(self, name: str, tensor: Tensor) -> str:
        """An expression for this tensor."""
        self._saved[name] = tensors.copies([tensor])[0]
        return f"saved[{name!r}]"

    def _load(self, value: Value, prefix: str) -> str:
        assert value.saved is not None
        self._saved[prefix + value.variable] = value.saved
        return f"saved[{prefix + value.variable!r}]"

    def _stand_in(self, step: Step, prefix: str) -> list[str]:
        self.replaced.add(operators.name_of(step.op))
        loads = {value: self._load(value, f"{prefix}{step.number}_") for value in step.results}
        return [
            f"{value.variable}.copy_({load})" if value in step.writes else f"{value.variable} = {load}"
            for value, load in loads.items()
        ]

    def _call(self, step: Step) -> str:
        if isinstance(step.op, Kernels):
            self.kernels.append(step.op.source)
            callee, args = "kernels", (len(self.kernels) - 1, *step.args)
        else:
            callee, args = f"{'' if step.op.namespace == 'aten' else 'torch.ops.'}{step.op}", step.args
        call = scripts.call(callee, args, step.kwargs, _variable)
        if isinstance(step.returns, Value):
            return f"{step.returns.variable} = {call}"
        names = [leaf.variable if isinstance(leaf, Value) else "_" for leaf in tensors.leaves(step.returns)]
        return f"[{', '.join(names)}] = {call}" if set(names) - {"_"} else call

    def pack(self, limit: int) -> tuple[bytes, dict[str, str]]:
        """The file, within `limit` bytes. For each tensor that had to be left out, an expression for a stand-in."""
        kept, left_out = dict(sorted(self._saved.items(), key=lambda item: _size(item[1]))), {}
        while sum(map(_size, kept.values())) > limit:
            name, tensor = kept.popitem()
            left_out[name] = _stand_in(tensor)
        stream = io.BytesIO()
        torch.save(kept, stream)
        return stream.getvalue(), left_out


def in_isolation(step: Step, operands: Iterable[Tensor]) -> list[Value]:
    """The results of a step that is cut off from the steps before it, and given these operands."""
    given, alone = iter(operands), dataclasses.replace(step)
    loaded: dict[Value, Value] = {}

    def load(value: Value) -> Value:
        return loaded.setdefault(value, dataclasses.replace(value, step=None, saved=next(given)))

    alone.args, alone.kwargs = tensors.mapped(Value, load, (step.args, step.kwargs))
    alone.reads = list(loaded.values())
    return [dataclasses.replace(value, step=alone) for value in step.results]


def _size(tensor: Tensor) -> int:
    return tensor.untyped_storage().nbytes() + 1024  # With room for what the archive adds.


def _stand_in(tensor: Tensor) -> str:
    summary, room = tensors.summarise(tensor), tensors.bytes_spanned(tensor) // tensor.itemsize
    options = f", dtype={tensor.dtype}, device={str(tensor.device)!r}"
    memory = scripts.random_tensor((room,), tensor.dtype, summary.low or 0, summary.high or 0, options)
    return f"{memory}.as_strided({tuple(tensor.shape)}, {tensor.stride()})"


def _variable(value: Any) -> str:
    return value.variable if isinstance(value, Value) else repr(value)
