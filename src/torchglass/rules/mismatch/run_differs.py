"""A compiled function gave other results, or other gradients, than without the compiler, from the same state.

Unlike `--numerics eager`, this compares with your function itself, so it also sees what Dynamo left out of the graph.
"""

from __future__ import annotations

from collections.abc import Iterator

from torchglass.dump.checks import Mismatch
from torchglass.dump.measurements import ResultsDiffer
from torchglass.formats.stacks import Place
from torchglass.rules.advice import Advice
from torchglass.rules.context import Context

_REGISTERING = (
    "register_hook",
    "register_backward_hook",
    "register_full_backward_hook",
    "register_full_backward_pre_hook",
)

COMMAND = "torchglass profile example.py"
EXAMPLE = """
 import torch

 def backend(graph, inputs):
-    return lambda x: graph(-x)
+    return graph

 @torch.compile(backend=backend)  # reported
 def shift(x):
     return x + 1

 print(shift(torch.ones(2)))
"""
LOOKALIKES = ({"graph(-x)": "graph(x + 1e-9)"},)


def advise(event: Mismatch | ResultsDiffer, context: Context) -> Advice | None:
    if not isinstance(event, ResultsDiffer):
        return None
    fix = (
        "run `torchglass record --numerics eager`, which names the line if a graph is at fault. "
        "If it finds nothing, Dynamo left something out of the graph"
    )
    if event.is_gradient and (custom := next(_custom_backwards(context), None)):
        return Advice(
            f"{fix}: call this from a function under torch.compiler.disable",
            "a custom backward or gradient hook that compiled code does not run as written",
            place=custom,
        )
    return Advice(fix)


def _custom_backwards(context: Context) -> Iterator[Place]:
    for module in context.program.own_modules:
        hooks = [call for name, calls in module.calls.items() if name in _REGISTERING for call in calls]
        yield from (
            Place(module.file, line)
            for line in sorted(each.lineno for each in (*hooks, *module.functions.get("backward", ())))
        )
