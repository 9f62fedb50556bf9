"""Compiled code gives a result that rounding does not explain. The fix depends on the stage at fault.

The check runs each graph again without the compiler, and compares. It then goes through the compiler's stages to find
the first that differs, and writes a reproducer. Backends, passes, decompositions and custom operators that the program
registered itself are the usual causes.
"""

from torchglass.dump.checks import Mismatch
from torchglass.rules.advice import Advice
from torchglass.rules.context import Context
from torchglass.rules.nonfinite import backward_autocast

COMMAND = "torchglass record --numerics eager example.py"
EXAMPLE = """
 import torch

 def backend(graph, inputs):
     for node in graph.graph.find_nodes(op="call_function", target=torch.sin):
-        node.target = torch.cos
+        node.target = torch.ops.aten.sin.default
     graph.recompile()
     return graph

 @torch.compile(backend=backend)
 def wave(x):
     return torch.sin(x)  # reported

 print(wave(torch.arange(4.0)))
"""
LOOKALIKES = ({"torch.cos": "torch.Tensor.sin"},)
_REPORT = "report it to PyTorch with the reproducer"


def advise(event: Mismatch, context: Context) -> Advice:
    return backward_autocast.for_mismatch(event, context) or Advice(_fix(event), name=event.operation.name)


def _fix(event: Mismatch) -> str:
    # A backend sees the program's own calls, and the later stages see ATen's.
    aten = None if event.stage == "backend" or event.group == "pre-grad" else event.operation.aten
    name = f"`{aten or event.operation.name}`" if event.located else "this graph"
    meanwhile = "Until then, move this line into a function under `torch.compiler.disable`"
    match event.stage:
        case "backend":
            return f"correct what the backend `{event.backend}` does with {name}, or compile with another backend"
        case "fake":
            return f"make the function given to `register_fake` return the shape and dtype that {name} returns"
        case "schema":
            return f"declare what {name} writes to, with `mutates_args` or `Tensor(a!)`, or make it work on a copy"
        case "pass" if event.pass_function:
            return f"correct what `{event.pass_function}` does with {name}, or remove it from `{event.pass_name}`"
        case "pass":
            return f"if you registered a pattern for {name}, correct it. Otherwise {_REPORT}. {meanwhile}"
        case "decomposition" | "kernel":
            own = "decomposition" if event.stage == "decomposition" else "lowering"
            return f"if you registered a {own} for {name}, correct it. Otherwise {_REPORT}. {meanwhile}"
        case "inductor":
            return (
                "a fresh compile without CUDA graphs is right, so suspect a stale cache or those: "
                "run with `TORCHINDUCTOR_FORCE_DISABLE_CACHES=1`, and with the default `mode`"
            )
    return f"if {name} writes to an input or returns a view without declaring it, declare that. Otherwise {_REPORT}"
