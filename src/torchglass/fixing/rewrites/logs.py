"""Keeps prints and loggers from breaking the graph."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from torchglass.diagnosis.findings import settings_of
from torchglass.diagnosis.syntax import last_name
from torchglass.fixing import effects
from torchglass.fixing.edits import Edit, Guard, NotApplicable
from torchglass.fixing.rewrites import settings
from torchglass.fixing.target import Target, anchor, edit_at
from torchglass.formats.files import is_library
from torchglass.formats.stacks import Place


def skip_when_compiled(target: Target) -> Iterator[Edit]:
    statement = target.site.statement
    lines = [*statement.body, *statement.orelse] if isinstance(statement, ast.If) else [statement]
    calls = [each.value for each in lines if isinstance(each, ast.Expr) and isinstance(each.value, ast.Call)]
    if statement is None or len(calls) < len(lines) or not all(map(effects.is_log, calls)):
        return
    if any(last_name(call.func) == "print" for call in calls):
        raise NotApplicable("whether it prints depends on a tensor's value")
    if any(call not in calls for call in effects.unknown_calls(statement)):
        raise NotApplicable("what it logs comes from a call that may have an effect")
    guard = Guard(anchor(target.site), "not torch.compiler.is_compiling()")
    yield edit_at(target.site, "log only when not compiled", guard, caveat="compiled calls no longer log this")


def ignore_method(target: Target) -> Iterator[Edit]:
    if statements := settings_of(target.finding):
        yield settings.declared(target, statements, "compiled code no longer logs with this method, on any logger")


def print_afterwards(target: Target) -> Iterator[Edit]:
    if not (statements := settings_of(target.finding)):
        return
    # The setting holds for every print, also for those on paths that the trial does not take.
    places = [function.place for function in target.history.functions.values()]
    places += [Place(each.file, each.line) for each in target.finding.related]
    sites = [target.site, *(target.site_at(place) for place in places if not is_library(place.file))]
    nodes = [node for site in sites if site.function for node in ast.walk(site.function)]
    prints = [node for node in nodes if isinstance(node, ast.Call) and last_name(node.func) == "print"]
    if any(map(_shows_a_value, prints)) and any(map(effects.writes, nodes)):
        raise NotApplicable("a print would run after a write in place, and could show the new value")
    yield settings.declared(
        target, statements, "every print in compiled code runs after the graph, or not at all if that raises"
    )


def _shows_a_value(node: ast.AST) -> bool:
    if isinstance(node, ast.Attribute) and node.attr in ("shape", "dtype", "device"):
        return False
    return (isinstance(node, ast.Name) and node.id != "print") or any(map(_shows_a_value, ast.iter_child_nodes(node)))
