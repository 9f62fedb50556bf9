"""Puts what a replay found into the record's terms."""

from __future__ import annotations

from collections.abc import Iterable

from torchglass.dump import checks
from torchglass.formats.stacks import parse_stack
from torchglass.reproduction.graphs import Position, Site
from torchglass.tensors import Summary


def tensor(summary: Summary) -> checks.Tensor:
    return checks.Tensor(**vars(summary))


def operation(position: Position, aten: str | None = None, operands: Iterable[Summary] = ()) -> checks.Operation:
    site = position.site or Site(aten or "an operation", "", None)
    stack = parse_stack(site.traceback)
    return checks.Operation(site.name, position.backward, stack, site.module, aten, tuple(map(tensor, operands)))
