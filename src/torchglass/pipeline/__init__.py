"""One function through chosen steps of the compiler. These are the names for a custom command."""

from torchglass.pipeline import steps
from torchglass.pipeline.options import Options

__all__ = ["Options", "steps"]
