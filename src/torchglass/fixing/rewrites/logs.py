"""Keeps prints and loggers from breaking the graph."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from torchglass.diagnosis.findings import settings_of
from torchglass.diagnosis.sites import Site
from torchglass.diagnosis.syntax import last_name
from torchglass.fixing import effects, scopes
from torchglass.fixing.edits import Anchor, Edit, Guard, NotApplicable
from torchglass.fixing.rewrites import settings
from torchglass.fixing.target import Target, edit_at
from torchglass.formats.files import is_library
from torchglass.formats.stacks import Place

_MAKING_LOGGERS = ("getLogger", "get_logger", "SummaryWriter", "tqdm")


def skip_when_compiled(target: Target) -> Iterator[Edit]:
    statement = target.site.statement
    lines = [*statement.body, *statement.orelse] if isinstance(statement, ast.If) else [statement]
    calls = [each.value for each in lines if isinstance(each, ast.Expr) and isinstance(each.value, ast.Call)]
    if statement is None or len(calls) < len(lines) or not all(map(effects.is_log, calls)):
        return
    if any(last_name(call.func) == "print" for call in calls):
        raise NotApplicable("whether it prints depends on a tensor's value")
    if any(call not in calls for call in effects.unknown_calls(statement)) or not effects.is_movable(statement):
        raise NotApplicable("what it logs comes from a call that may have an effect")
    effects.require_builtins(target.site, statement)
    is_confirmed = target.finding.rule == "logging-call" and len(calls) == 1
    if other := next((call for call in calls if not is_confirmed and not _is_of_a_logger(target.site, call)), None):
        raise NotApplicable(f"{ast.unparse(other.func)} may do more than log")
    guard = Guard(Anchor.of(statement), "not torch.compiler.is_compiling()")
    yield edit_at(target.site, "log only when not compiled", guard, caveats=["compiled calls no longer log this"])


def _is_of_a_logger(site: Site, call: ast.Call) -> bool:
    """Tell a logger from `parser.error`, which exits, and from Lightning's `self.log`, which schedulers read."""
    if not isinstance(call.func, ast.Attribute) or site.tree is None:
        return False
    owner = ast.unparse(call.func.value)
    if owner in ("logging", "warnings"):
        return not scopes.is_shadowed(site, owner)
    assignments = (node for node in ast.walk(site.tree) if isinstance(node, ast.Assign))
    values = [each.value for each in assignments if owner in map(ast.unparse, each.targets)]
    is_made = all(isinstance(each, ast.Call) and last_name(each.func) in _MAKING_LOGGERS for each in values)
    return bool(values) and is_made and len(scopes.bindings(owner, site.tree)) <= len(values)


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
    yield settings.declared(target, statements)


def _shows_a_value(node: ast.AST) -> bool:
    if isinstance(node, ast.Attribute) and node.attr in ("shape", "dtype", "device"):
        return False
    return (isinstance(node, ast.Name) and node.id != "print") or any(map(_shows_a_value, ast.iter_child_nodes(node)))
