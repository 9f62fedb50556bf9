"""One line takes far longer compiled than it does in eager mode, forward or backward.

The compiler's kernel for it is worse than PyTorch's own.
"""

from __future__ import annotations

from torchglass.dump.text import short_duration
from torchglass.rules.advice import Advice
from torchglass.rules.context import Context
from torchglass.rules.slower_than_eager import Slower

COMMAND = "torchglass profile example.py"
NEEDS = "a machine on which nothing else is running"
EXAMPLE = """
 import torch

 def backend(graph, inputs):
     for node in graph.graph.find_nodes(op="call_function", target=torch.sort):
-        node.target = sort_often
+        node.target = torch.sort
     graph.recompile()
     return graph

 def sort_often(x):
     return [torch.sort(x) for _ in range(5)][-1]

 @torch.compile(backend=backend)
 def lowest(x):
     return torch.sort(x)[0][:3]  # reported

 for _ in range(20):
     lowest(torch.rand(100_000))
"""
LOOKALIKES = ({"range(5)": "range(1)"},)


def advise(found: Slower, context: Context) -> Advice | None:
    if not (lines := found.function.slower_lines()):
        return None
    place, ours, theirs = lines[0]
    fix = "move this line into a function under torch.compiler.disable, or write it in another way, and profile again"
    return Advice(fix, f"this line takes {short_duration(ours)}, against {short_duration(theirs)}", place=place)
