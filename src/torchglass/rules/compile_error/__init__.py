"""The rules for a compile or an export that failed."""

from __future__ import annotations

from typing import NamedTuple

from torchglass.dump.history import Compile
from torchglass.formats.breaks import parse_break_reason
from torchglass.formats.errors import ErrorText
from torchglass.formats.fx import PrintedNode
from torchglass.formats.stacks import Stack
from torchglass.rules.context import Context
from torchglass.rules.graph_break import Break

RULES = (
    "missing-fake",
    "no-derivative",
    "saved-value-changed",
    "double-backward",
    "shared-backward",
    "data-dependent-condition",
    "constraint-violated",
    "forbidden-recompile",
    "fullgraph-break",
    "invalid-operation",
    "no-cxx-compiler",
    "dead-worker",
    "backend-error",
    "compiler-error",
)


class CompileError(NamedTuple):
    type: str
    message: str
    text: ErrorText
    stack: Stack
    """The calls that the error gives. It is empty if it names no line."""
    compile: Compile
    is_backward: bool = False
    is_export: bool = False

    def as_break(self, context: Context) -> Break:
        """Return the graph break that this would be, where breaks are allowed."""
        stack, at = self.compile.whole_stack(self.stack), next(iter(self.stack[-1:]), None)
        return Break.of(context, parse_break_reason(self.message), stack, self.compile, at)

    def nodes(self, context: Context) -> list[PrintedNode]:
        """List the operations of the captured graph."""
        return [node for graph in context.captured(self.compile) for node in graph.nodes.values()]
