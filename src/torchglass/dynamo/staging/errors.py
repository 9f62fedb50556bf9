"""What can go wrong in a step. This module must not import PyTorch."""

from __future__ import annotations

from collections.abc import Sequence
from traceback import FrameSummary


class PipelineError(RuntimeError):
    """The message is complete as it stands, apart from `stack`: the user's lines that led to it, outermost first."""

    def __init__(self, message: str, stack: Sequence[FrameSummary] = ()) -> None:
        super().__init__(message)
        self.stack = stack


class OperationError(PipelineError):
    """An operation of the user's function refused its operands."""
