"""The built-in steps, in their usual order, for `Options.run`."""

from torchglass.pipeline.selection import Builtin

__all__ = ["cconv", "codegen", "infer", "opt", "parse", "resolve", "specialize"]

parse = Builtin.parse
"""Dynamo captures the graph."""
resolve = Builtin.resolve
"""Calls become ATen operators."""
infer = Builtin.infer
"""Every node gets its dtype and shape."""
specialize = Builtin.specialize
"""Symbolic sizes and scalars are fixed to the values that were given."""
opt = Builtin.opt
"""Graph passes run."""
cconv = Builtin.cconv
"""Parameters and closed-over tensors become inputs."""
codegen = Builtin.codegen
"""Inductor generates code."""
