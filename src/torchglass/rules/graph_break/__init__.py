"""The rules for a line at which Dynamo ends a graph."""

from __future__ import annotations

import ast
import dataclasses
from dataclasses import dataclass

from torchglass.analysis.names import qualified
from torchglass.analysis.sites import Site
from torchglass.dump.facts import BreakFacts, TracedFrame, Value
from torchglass.dump.history import Compile
from torchglass.formats.breaks import BreakReason, BreakType
from torchglass.formats.files import is_standard, is_torch
from torchglass.formats.stacks import Place, Stack
from torchglass.rules.context import Context

RULES = (
    # First, PyTorch's own doing.
    "ddp-bookkeeping",
    "fsdp-hooks",
    "optimizer-step",
    # Then what the line is for, whichever part of it broke the graph.
    "checkpoint-side-effect",
    "bookkeeping-call",
    "print-call",
    "logging-call",
    "python-random",
    "tensor-address",
    "uncalled-method",
    "tensor-assert",
    "empty-skip",
    "tensor-loop",
    # Then by PyTorch's reason.
    "tensor-branch",
    "tensor-tolist",
    "tensor-item",
    "data-dependent-shape",
    "data-dependent-value",
    "explicit-break",
    "disabled-function",
    "numpy-call",
    "random-generator",
    "parameter-made-inside",
    "autograd-call",
    "backward-call",
    "gradient-hook",
    "custom-jvp",
    "sparse-tensor",
    "script-module",
    "context-manager",
    "raises-exception",
    "deepcopy-call",
    "rnn-module",
    "builtin-call",
    "untraceable-code",
)

GIVING_UP = ("Unsupported", "SkipFrame", "StepUnsupported")
"""The errors with which Dynamo leaves a frame to Python."""


@dataclass(frozen=True)
class Break:
    reason: BreakReason
    """What `formats` makes of PyTorch's text."""
    site: Site
    """The innermost line that is not PyTorch's or Python's own."""
    stack: Stack
    compile: Compile
    facts: BreakFacts | None = None
    frame: TracedFrame | None = None
    """The facts of the site's own function."""

    @classmethod
    def of(cls, context: Context, reason: BreakReason, stack: Stack, compile: Compile, at: Place | None) -> Break:
        """`at` is the line at which Dynamo stood."""
        facts = context.facts_at(at, reason.title, line := editable_line(stack))
        frames = (each for each in reversed(facts.frames if facts else ()) if str(each.place) == str(line))
        frame = next(frames, None)
        return cls(reason, context.site(line, frame.span if frame else ()), stack, compile, facts, frame)

    def as_branch(self, site: Site) -> Break:
        """Return the break that a test of this one's number would be."""
        reason = self.reason._replace(type=BreakType.BRANCH, subject="", operands=frozenset())
        return dataclasses.replace(self, reason=reason, site=site, facts=None, frame=None)

    def is_a(self, *types: BreakType) -> bool:
        return self.reason.type in types

    @property
    def callee(self) -> str:
        """The qualified name of what the site's line was calling. Without facts, it is what the reason names."""
        if isinstance(node := self.site.node, ast.Call) and (name := qualified(node.func)):
            return name
        if self.frame and self.frame.callee:
            return self.frame.callee.name or self.frame.callee.type
        named = self.site.calls(self.reason.subject.rpartition(".")[2])
        return (qualified(named[0].func) if named else "") or self.reason.subject

    @property
    def operands(self) -> tuple[Value, ...]:
        return self.frame.operands if self.frame else ()

    def has_operand(self, *classes: str) -> bool:
        return any(each.is_a(*classes) for each in self.operands) or not self.reason.operands.isdisjoint(classes)

    @property
    def is_of_a_number(self) -> bool:
        """Whether Dynamo had a number that comes from a tensor, and not the tensor."""
        return self.has_operand("torch.SymInt", "torch.SymFloat", "torch.SymBool")

    @property
    def is_inside_torch(self) -> bool:
        """Whether the site's line only calls the code of PyTorch's or Python's that has the break."""
        return bool(self.stack) and is_standard(self.stack[-1].file)

    def passes_through(self, *packages: str) -> bool:
        """Say whether the break is in one of these parts of PyTorch, such as "torch.optim", or at a call of one."""
        files = [call.file.replace("\\", "/") for call in self.stack[-4:] if is_torch(call.file)]
        callees = [each.callee for each in self.facts.frames[-1:] if each.callee] if self.facts else []
        files += [self.reason.file, *(each.defined_at.file.replace("\\", "/") for each in callees if each.defined_at)]
        return any(f"/{package.replace('.', '/')}" in file for package in packages for file in files)


def editable_line(stack: Stack) -> Place | None:
    """Return the innermost line that somebody could edit."""
    return next((call for call in reversed(stack) if not is_standard(call.file)), stack[-1] if stack else None)
