"""Finds workarounds for a backend that raises."""

from __future__ import annotations

import ast
import dataclasses
import itertools
import json
from collections.abc import Iterator

from torchglass.diagnosis.syntax import last_name
from torchglass.dump.events import Origins
from torchglass.fixing.edits import Anchor, Decorate, Edit, Pass
from torchglass.fixing.rewrites import settings
from torchglass.fixing.target import Target, edit_at
from torchglass.formats.errors import failed_operator
from torchglass.formats.files import is_library
from torchglass.trials.workarounds import backends_before, falling_back, options_for

_MOST_FUNCTIONS = 4
_NEEDS_ONE_GRAPH = "code that allows no graph break, as with fullgraph=True, raises if it calls that function"


def workarounds(target: Target) -> Iterator[Edit]:
    backend = next((each.backend for each in target.compiles), None)
    if backend == "inductor":
        yield from _fall_back(target)
    yield from _arguments(target, [f"options={options}" for options in options_for(backend)])
    yield from itertools.islice(_leave_uncompiled(target), _MOST_FUNCTIONS)
    yield from _arguments(target, [f"backend={json.dumps(name)}" for name in backends_before(backend)])


def _fall_back(target: Target) -> Iterator[Edit]:
    endings = (each for compile in target.compiles for each in (compile.finished, compile.backward_finished) if each)
    for operator in dict.fromkeys(filter(None, (failed_operator(each.reason or "") for each in endings))):
        edit = settings.declared(target, falling_back(operator))
        yield dataclasses.replace(edit, what=f"have Inductor call PyTorch's own {operator}")


def _arguments(target: Target, arguments: list[str]) -> Iterator[Edit]:
    site = settings.compiling_site(target)
    call = settings.compile_call(target, site)
    has_options = any(each.arg in ("options", "mode") for each in getattr(call, "keywords", ()))
    for argument in arguments:
        if call and not (has_options and argument.startswith("options")):
            yield edit_at(site, f"pass {argument}", Pass(Anchor.of(call), argument))


def _leave_uncompiled(target: Target) -> Iterator[Edit]:
    """Yield an edit for each function of the user's that the graph inlines: the finding's own, then by size."""
    origins = (event for compile in target.compiles for event in compile.of(Origins)[:1])
    inlined = (event.places[index] for event in origins for stack in event.stacks for index in stack[1:])
    sites = (target.site_at(place) for place in dict.fromkeys(inlined) if not is_library(place.file))
    by_function = {site.function: site for site in sites if isinstance(site.function, ast.FunctionDef)}
    is_own = target.finding.file and target.finding.line and not is_library(target.finding.file)
    around = target.site.path if is_own else []

    def breadth(function: ast.FunctionDef) -> tuple[bool, int]:
        return function not in around, (function.end_lineno or 0) - function.lineno

    caveats = [_NEEDS_ONE_GRAPH] if any(map(_needs_one_graph, target.own_nodes())) else []
    for function in sorted(by_function, key=breadth):
        change = Decorate(Anchor.of(function), "torch.compiler.disable")
        yield edit_at(by_function[function], f"leave {function.name} uncompiled", change, caveats=caveats)


def _needs_one_graph(node: ast.AST) -> bool:
    match node:
        case ast.keyword("fullgraph", value):
            return last_name(value) is not False
        case ast.Call(function):
            return last_name(function) in ("export", "error_on_graph_break", "cond", "while_loop")
    return False
