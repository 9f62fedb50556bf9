"""Only the compiled code gives a NaN or an Inf, so the cause is a mismatch with eager.

The same graph gives finite numbers without the compiler. The finding names the first stage that differs, as
`eager-mismatch` does.
"""

from torchglass.rules.advice import Advice
from torchglass.rules.context import Context
from torchglass.rules.nonfinite import CompiledOnly, TracedValue

COMMAND = "torchglass record --numerics nan example.py"
EXAMPLE = """
 import torch

 def backend(graph, inputs):
     for node in graph.graph.find_nodes(op="call_function", target=torch.log1p):
-        node.target = torch.log
+        node.target = torch.ops.aten.log1p.default
     graph.recompile()
     return graph

 @torch.compile(backend=backend)
 def compress(x):
     return torch.log1p(x)  # reported

 print(compress(torch.tensor([-0.5, 1.0])))
"""
LOOKALIKES = ({"-0.5": "-2.0", "node.target = torch.log\n": "pass\n"},)


def advise(found: TracedValue | CompiledOnly, context: Context) -> Advice | None:
    if not isinstance(found, CompiledOnly):
        return None
    if "eager" in found.event.checks:  # That check has a finding of its own.
        return Advice(f"fix the mismatch that {found.stage} causes on this line")
    return context.advise("mismatch", found.event)
