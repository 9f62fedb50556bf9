"""A compiled function gave other results, or other gradients, than without the compiler, from the same state.

Unlike `--numerics eager`, this compares with your function itself, so it also sees what Dynamo left out of the graph.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from torchglass.diagnosis.compile_context import Context
from torchglass.diagnosis.findings import Advice
from torchglass.diagnosis.syntax import last_name, tree_of
from torchglass.dump.checks import Mismatch
from torchglass.dump.measurements import ResultsDiffer
from torchglass.formats.files import is_library
from torchglass.formats.stacks import Place

COMMAND = "torchglass profile example.py"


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
    for file in (file for file in context.history.sources if not is_library(file)):
        for node in ast.walk(tree_of(context.history, Place(file, 1)) or ast.Pass()):
            is_hook = isinstance(node, ast.Call) and re.fullmatch(
                r"register_(\w*backward_\w*)?hook", str(last_name(node.func))
            )
            if isinstance(node, ast.Call | ast.FunctionDef) and (is_hook or getattr(node, "name", "") == "backward"):
                yield Place(file, node.lineno)
