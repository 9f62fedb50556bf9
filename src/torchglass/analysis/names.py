"""Says what a name refers to: something imported, a built-in function, or a value that Dynamo was seen to hold.

`resolve` notes that on the nodes themselves, so it stays known when an expression is copied into new code.
"""

from __future__ import annotations

import ast
import builtins
import sys
from collections.abc import Callable, Mapping

from torchglass.analysis.syntax import FUNCTIONS, Function, dotted, last_name, nodes_of
from torchglass.dump.facts import Value

_SCOPES = (*FUNCTIONS, ast.Lambda, ast.ClassDef)
_FOUNDATIONS = {"torch", "numpy", *sys.stdlib_module_names}
"""What is imported from these goes by its public name, and not by the module that defines it."""
_CUSTOMARY = {"F": "torch.nn.functional", "nn": "torch.nn", "np": "numpy"}
"""Stands in for the imports where only one line is known, as in a log."""
_Origins = dict[str, str]
"""For each variable of a scope, what it was imported as, or nothing."""


def qualified(node: ast.AST) -> str:
    """Return the full name of the module, class or function that an expression names, such as "numpy.random.rand"."""
    imported = getattr(node, "origin", "")
    if isinstance(node, ast.Attribute) and (owner := qualified(node.value)):
        imported = f"{owner}.{node.attr}"
    seen = fact_of(node)
    return seen.name if seen and seen.name and imported.partition(".")[0] not in _FOUNDATIONS else imported


def function_name(call: ast.Call) -> str:
    """Return the name that a called function or method has where it is defined, whatever it was imported as."""
    return qualified(call.func).rpartition(".")[2] or str(last_name(call.func))


def fact_of(node: ast.AST) -> Value | None:
    """Return what a variable or an attribute held at a break in its function. At other times it may hold another."""
    return getattr(node, "fact", None)


def is_receiver(node: ast.AST) -> bool:
    """Say whether a variable is the first parameter of a method, which is mostly called `self`."""
    return getattr(node, "is_receiver", False)


def module(name: str) -> ast.Name:
    """Make the name of a module, for new code."""
    node = ast.Name(name, ast.Load())
    vars(node)["origin"] = name
    return node


def bound_by(node: ast.AST) -> str | None:
    """Return the name that a node assigns, defines, imports or deletes."""
    match node:
        case ast.Name(name, ast.Store() | ast.Del()) | ast.arg(name):
            return name
        case ast.alias(name, alias):
            return alias or name.partition(".")[0]
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            return node.name
        case ast.ExceptHandler(name=name) | ast.MatchAs(name=name) | ast.MatchStar(name) | ast.MatchMapping(rest=name):
            return name
    return None


def resolve(tree: ast.Module, outer: Mapping[str, Value], own: Callable[[Function], Mapping[str, Value]]) -> None:
    """`outer` has the facts about the file's globals, and `own` gives those about a function's variables."""
    rebound = {name: "" for node in ast.walk(tree) if isinstance(node, ast.Global) for name in node.names}
    top = _origins(tree) | rebound
    pending: list[tuple[ast.AST, _Origins, _Origins, str, Mapping[str, Value]]] = [(tree, {}, {}, "", {})]
    while pending:
        scope, enclosing, visible, receiver, facts = pending.pop()
        for node in nodes_of(scope):
            if isinstance(node, ast.Name):
                origin = visible.get(node.id, top.get(node.id))
                vars(node).update(origin=_unbound(node.id) if origin is None else origin)
                vars(node).update(is_receiver=node.id == receiver)
            if name := dotted(node):
                vars(node)["fact"] = (facts if name.partition(".")[0] in visible else outer).get(name)
            elif isinstance(node, _SCOPES):
                inner = _origins(node)
                is_method = isinstance(scope, ast.ClassDef) and isinstance(node, FUNCTIONS)
                first = _first_parameter(node) if is_method else "" if receiver in inner else receiver
                known = {**facts, **own(node)} if isinstance(node, FUNCTIONS) else facts
                lasting = enclosing if isinstance(node, ast.ClassDef) else enclosing | inner
                pending.append((node, lasting, enclosing | inner, first, known))


def _unbound(name: str) -> str:
    if hasattr(builtins, name):
        return f"builtins.{name}"
    return name if name in _FOUNDATIONS else _CUSTOMARY.get(name, "")


def _first_parameter(function: ast.AST) -> str:
    assert isinstance(function, FUNCTIONS)
    if any(last_name(each) == "staticmethod" for each in function.decorator_list):
        return ""
    return next((each.arg for each in (*function.args.posonlyargs, *function.args.args)), "")


def _origins(scope: ast.AST) -> _Origins:
    nodes = list(nodes_of(scope))
    imported: dict[ast.AST, str] = {}
    for node in nodes:
        if isinstance(node, ast.Import):
            imported |= {each: each.name if each.asname else each.name.partition(".")[0] for each in node.names}
        elif isinstance(node, ast.ImportFrom):
            start = "." * node.level + (f"{node.module}." if node.module else "")
            imported |= {each: start + each.name for each in node.names}
    origins: _Origins = {}
    for node in nodes:
        if name := bound_by(node):
            origin = imported.get(node, "")
            origins[name] = origin if origins.get(name, origin) == origin else ""
    outside = {name for node in nodes if isinstance(node, ast.Global | ast.Nonlocal) for name in node.names}
    return {name: origin for name, origin in origins.items() if name not in outside}
