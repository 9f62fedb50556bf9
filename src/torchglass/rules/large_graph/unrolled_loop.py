"""Each round of a Python loop adds its operations to the graph, which makes the compile slow.

Dynamo traces every round of a loop, so compile time grows with their number. A compiled body is traced once.
"""

from __future__ import annotations

from torchglass.analysis.sites import Site
from torchglass.rules.advice import Advice
from torchglass.rules.context import Context
from torchglass.rules.large_graph import Loop

EXAMPLE = """
 import torch

+@torch.compile(backend="eager")
 def step(state):
     return (state * 0.9).sin().add(0.1)  # reported

-@torch.compile(backend="eager")
 def simulate(state):
     for _ in range(40):
         state = step(state)
     return state

 print(simulate(torch.ones(2)))
"""
LOOKALIKES = ({"range(40)": "range(4)"},)


def advise(loop: Loop, context: Context) -> Advice:
    sites = [context.site(place) for place in (*reversed(loop.calls), loop.top)]
    site = next((each for each in sites if each.is_in_a_loop), sites[-1])
    return Advice(
        f"Dynamo unrolls Python loops, so {compile_the_body(site)}. Or replace the loop with tensor operations"
    )


def compile_the_body(site: Site) -> str:
    """Say how to keep the loop at a site out of the graph. Where compiled code calls its function, that takes more."""
    function, fix = site.function, "put the loop's body in a function of its own, compile that"
    if function is None or site.module is None or site.program.is_compiled(site.module, function):
        return f"{fix}, and loop outside it: the function with the loop then gets no torch.compile"
    return (
        f"{fix}, and loop outside it: put @torch.compiler.disable on {function.name}, "
        "or its compiled caller traces the loop again"
    )
