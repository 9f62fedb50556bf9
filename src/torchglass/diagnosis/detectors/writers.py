"""Finds the line that gives a guarded value its new state: in the compiled code, or in the code that calls it."""

from __future__ import annotations

import ast

from torchglass.analysis import writes
from torchglass.analysis.modules import Module
from torchglass.analysis.operations import is_of_a_module
from torchglass.analysis.sites import Site
from torchglass.analysis.syntax import FUNCTIONS, names_in, parameters_of, spans, words_of
from torchglass.dump.history import Compile
from torchglass.formats.files import is_library, is_torch
from torchglass.formats.guarded_values import GuardedValue
from torchglass.formats.resumes import original_name
from torchglass.formats.stacks import Place
from torchglass.rules.context import Context


def outside(context: Context, compile: Compile, subject: GuardedValue) -> Place | None:
    function = context.history.function_of(compile)
    if function is None or subject.aspect in ("state", "backend", "condition", "aliasing"):
        return None
    words = words_of(subject.name) or [""]
    parameters = [name for name in _parameters(context, function.place) if name != receiver_of(context, compile)]
    own = function.place.file, function.place.function.rpartition(".")[2]  # After a break, it is its own caller.
    callers = [call for call in reversed(compile.callers) if (call.file, original_name(call.function)) != own]
    # A library in between, such as generate(), makes arguments of its own.
    caller = next((call for call in callers if not _passes_on(call, function.wrapper)), None)
    for call in (call for call in callers if not is_library(call.file)):
        site = context.site(call)
        if site.module is None or not site.is_whole:
            continue
        is_argument = len(words) == 1 and words[0] in parameters
        if is_argument and call is not caller:
            return None
        names = _passed(site.module, call.line, words[0], parameters) if is_argument else {words[-1]}
        if line := writes.between_calls(site.module, call.line, names, as_member=len(words) > 1):
            return Place(call.file, line)
    return None


def inside(reader: Site, subject: GuardedValue, is_written: bool | None) -> Place | None:
    """Find the line of the compiled code that changes it. `is_written` is what the record says, if anything."""
    words, function = words_of(subject.name), reader.function
    if not (words and function and reader.place) or function.name == "__init__":
        return None
    if function.args.kwarg and function.args.kwarg.arg == words[0]:  # Each call has a dictionary of its own.
        return None
    is_shared = len(words) > 1 or writes.declares_outside(function, {words[-1]}) or subject.aspect in ("length", "keys")
    lines = writes.lines_assigning(function, {words[-1]}, as_member=len(words) > 1) if is_shared else ()
    own = [Place(reader.place.file, line) for line in sorted(lines)]
    return next(iter(own or (writes.stores_of(reader.program, words[-1]) if is_written else ())), None)


def receiver_of(context: Context, compile: Compile) -> str:
    """Return the name that a compiled method has for its object. Without its source, that is taken to be `self`."""
    function = context.history.function_of(compile)
    if (site := context.program.function_at(function.place) if function else None) is None or site.statement is None:
        return "self"
    is_method = isinstance(site.parents[site.statement], ast.ClassDef) and isinstance(site.statement, FUNCTIONS)
    return "".join(_parameters(context, function.place)[:1]) if function and is_method else ""


def _passes_on(call: Place, wrapper: Place | None) -> bool:
    return is_torch(call.file) or (wrapper is not None and call.file == wrapper.file and is_library(call.file))


def _parameters(context: Context, function: Place) -> list[str]:
    site = context.program.function_at(function)
    return parameters_of(site.statement) if site and isinstance(site.statement, FUNCTIONS) else []


def _passed(module: Module, line: int, parameter: str, parameters: list[str]) -> set[str]:
    """Return the variables in what the calls on a line pass for a parameter."""
    calls = (
        node for node in module.nodes if isinstance(node, ast.Call) and spans(node, line) and not is_of_a_module(node)
    )
    position = parameters.index(parameter)
    given = (
        [each.value for each in call.keywords if each.arg == parameter] or call.args[position:][:1] for call in calls
    )
    return {name for values in given for name in names_in(*values)}
