"""Dynamo captured the graph, and the backend raised while it compiled the forward or the backward."""

from __future__ import annotations

import ast
import dataclasses
import itertools
import json
from collections.abc import Iterator

from torchglass.analysis.names import function_name
from torchglass.analysis.syntax import last_name
from torchglass.dump import events
from torchglass.formats.errors import failed_operator
from torchglass.formats.files import is_library
from torchglass.formats.stacks import nearest_of_user
from torchglass.rules import settings, workarounds
from torchglass.rules.advice import Advice, Edits
from torchglass.rules.compile_error import CompileError
from torchglass.rules.context import Context
from torchglass.rules.edits import Anchor, Decorate, Edit, edit_at
from torchglass.rules.settings import Setting

EXAMPLE = """
 import torch

 def double(x):  # reported
     return x * 2

-compiled = torch.compile(double, backend=lambda graph, inputs: graph.optimise())
+compiled = torch.compile(double, backend="aot_eager")
 print(compiled(torch.ones(2)))
"""
LOOKALIKES = ({"graph.optimise()": "graph", "x * 2": "x @ torch.ones(3)"},)

_MOST_FUNCTIONS = 4
_NEEDS_ONE_GRAPH = "code that allows no graph break, as with fullgraph=True, raises if it calls that function"


def advise(error: CompileError, context: Context) -> Advice | None:
    compile, backend = error.compile, error.compile.backend
    if backend == "eager" or not (
        error.type in ("BackendCompilerFailed", "InductorError") or (error.is_backward and compile.started)
    ):
        return None
    call = settings.compile_call(context, compile)
    has_options = any(each.arg in ("options", "mode") for each in getattr(call, "keywords", ()))
    options = [] if has_options else [f"options={each}" for each in workarounds.options_for(backend)]
    backends = [f"backend={json.dumps(name)}" for name in workarounds.backends_before(backend)]
    edits = Edits.of(
        fall_back(error, context) if backend == "inductor" else (),
        *(settings.argument(context, compile, each) for each in options),
        itertools.islice(leave_uncompiled(error, context), _MOST_FUNCTIONS),
        *(settings.argument(context, compile, each) for each in backends),
    )
    instead = '"eager"' if backend == "aot_eager" else '"aot_eager" or, failing that, "eager"'
    # Only a trial can tell which of the edits avoids the fault.
    fix = f"the backend raised. To get going, compile with backend={instead}"
    return Advice(
        fix + (". `torchglass fix` looks for a narrower workaround" if edits.found else ""),
        edits=edits,
        is_told_first=True,
    )


def fall_back(error: CompileError, context: Context) -> Iterator[Edit]:
    if operator := failed_operator(error.message):
        wanted = (Setting(each, module=workarounds.LOWERING) for each in workarounds.falling_back(operator))
        for edit in settings.declared(context, error.compile, *wanted):
            yield dataclasses.replace(edit, what=f"have Inductor call PyTorch's own {operator}")


def leave_uncompiled(error: CompileError, context: Context) -> Iterator[Edit]:
    """Yield an edit for each function of the user's that the graph inlines: that of the error, then by size."""
    origins = error.compile.of(events.Origins)[:1]
    inlined = (event.places[index] for event in origins for stack in event.stacks for index in stack[1:])
    sites = (context.site(place) for place in dict.fromkeys(inlined) if not is_library(place.file))
    by_function = {site.function: site for site in sites if isinstance(site.function, ast.FunctionDef)}
    around = context.site(nearest_of_user(error.stack)).path

    def breadth(function: ast.FunctionDef) -> tuple[bool, int]:
        return function not in around, (function.end_lineno or 0) - function.lineno

    nodes = (node for own in context.program.own_modules for node in own.nodes)
    caveats = [_NEEDS_ONE_GRAPH] if any(map(_needs_one_graph, nodes)) else []
    for function in sorted(by_function, key=breadth):
        change = Decorate(Anchor.of(function), "torch.compiler.disable")
        yield edit_at(by_function[function], f"leave {function.name} uncompiled", change, caveats=caveats)


def _needs_one_graph(node: ast.AST) -> bool:
    if isinstance(node, ast.keyword):
        return node.arg == "fullgraph" and last_name(node.value) is not False
    return isinstance(node, ast.Call) and function_name(node) in (
        "export",
        "error_on_graph_break",
        "cond",
        "while_loop",
    )
