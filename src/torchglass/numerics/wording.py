"""Puts what a replay found into the record's terms."""

from __future__ import annotations

from collections.abc import Iterable

from torchglass.dump import checks, trace
from torchglass.dynamo.numerics.stepper import Position
from torchglass.dynamo.numerics.tensors import Summary


def tensor(summary: Summary) -> checks.Tensor:
    return checks.Tensor(**vars(summary))


def operation(position: Position, aten: str | None = None, operands: Iterable[Summary] = ()) -> checks.Operation:
    name, traceback, module = vars(position.site).values() if position.site else (aten or "an operation", "", None)
    stack = trace.parse_stack(traceback)
    return checks.Operation(name, position.backward, stack, module, aten, tuple(map(tensor, operands)))
