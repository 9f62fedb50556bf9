"""Words an option of `torch.compile` in the terms of whoever calls it: the user, a trainer, or `generate()`."""

from __future__ import annotations

from typing import NamedTuple

from torchglass.formats.files import is_library, package_of
from torchglass.formats.stacks import Place, Stack
from torchglass.rules import libraries


class CompileCall(NamedTuple):
    stack: Stack
    """The calls that led to `torch.compile`. It is empty where they are not known, as in a log."""
    callers: Stack
    """The calls that led to the compiled function."""

    @property
    def line(self) -> Place | None:
        """The line that calls `torch.compile`, if it is the user's."""
        return self.stack[-1] if self.stack and not is_library(self.stack[-1].file) else None

    @property
    def library(self) -> str:
        """The package that calls `torch.compile` for the user, if any does."""
        return package_of(self.stack[-1].file) if self.stack else "accelerate" if self.is_under_trainer else ""

    @property
    def is_under_trainer(self) -> bool:
        return libraries.is_among(libraries.TRAINER, self.callers)

    @property
    def is_generating(self) -> bool:
        return libraries.is_among(libraries.GENERATE, self.callers)

    @property
    def make_dynamic(self) -> str:
        """Say how to have every size dynamic from the first call."""
        for (package, function), advice in libraries.MAKING_DYNAMIC.items():
            if self.library == package and libraries.is_among(function, self.callers):
                return advice
        if self.library:
            return (
                f"set torch._dynamo.config.assume_static_by_default = False before {self.library} calls torch.compile"
            )
        return "pass dynamic=True to torch.compile" + (f" at {self.line}" if self.line else "")

    def pad(self, name: str) -> str:
        """Say how to give an input one size."""
        if self.is_under_trainer or self.is_generating:
            return 'pad every batch to one length, with the tokenizer\'s padding="max_length"'
        return (
            f"pad {name} to one size before the call, and cut the result back. Mask the padding wherever it would "
            "reach other elements, as in a sum, a norm or attention"
        )
