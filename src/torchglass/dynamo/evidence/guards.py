"""Reads the facts of the call that is being compiled: its arguments, what failed a guard, and what it writes."""

from __future__ import annotations

import ast
import contextlib
from collections.abc import Iterable, Mapping
from typing import Any

from torchglass.dump.facts import GuardedFact, Value
from torchglass.dynamo import stack
from torchglass.dynamo.evidence import objects, variables
from torchglass.dynamo.evidence.objects import ABSENT

_MOST_ARGUMENTS, _MOST_WRITES = 16, 64


def arguments() -> dict[str, Value]:
    """Describe the frame's arguments that are objects. The guards say what tensors and numbers are."""
    given = list((stack.compiler_locals("locals", "globals") or {}).get("locals", {}).items())[:_MOST_ARGUMENTS]
    described = ((name, objects.describe(value)) for name, value in given)
    return {name: value for name, value in described if value.instance is not None}


def guarded(sources: Iterable[str]) -> tuple[GuardedFact, ...]:
    """Look up values by their names in guards, such as `self._modules['norm'].eps` or `G['SCALE']`."""
    frame = stack.compiler_locals("locals", "globals") or {}
    scope = {**frame.get("locals", {}), "L": frame.get("locals", {}), "G": frame.get("globals", {})}
    facts = []
    for source in sources:
        with contextlib.suppress(SyntaxError):
            *owners, value = _path(ast.parse(source, mode="eval").body, scope)
            known = (objects.describe(each) for each in owners if each is not ABSENT and type(each) is not dict)
            present = None if value is ABSENT else objects.describe(value, with_text=True)
            facts.append(GuardedFact(source, present, tuple(known)))
    return tuple(facts)


def _path(node: ast.expr, scope: Mapping[str, Any]) -> list[Any]:
    """List the objects on the way to a value, and the value. From where the way is not known, they are `ABSENT`."""
    match node:
        case ast.Name(name):
            return [scope.get(name, ABSENT)]
        case ast.Attribute(owner, name):
            path = _path(owner, scope)
            return [*path, ABSENT if path[-1] is ABSENT else objects.attribute(path[-1], name)]
        case ast.Subscript(owner, ast.Constant(key)):
            path = _path(owner, scope)
            return [*path, objects.item(path[-1], key)]
    return [ABSENT]


def written() -> tuple[str, ...]:
    """Inside a bytecode hook, list the attributes, globals and containers that the compiled code changes."""
    effects = getattr(stack.graph_of_frame(), "side_effects", None)
    sources = []
    for variable, attributes in getattr(effects, "store_attr_mutations", {}).items():
        if source := variables.source_of(variable):
            is_whole = variables.fields_of(variable).get("class") in ("NewGlobalVariable", "CellVariable")
            sources += [source] if is_whole else [f"{source}.{name}" for name in attributes]
    for variable in getattr(effects, "id_to_variable", {}).values():
        if getattr(variables.fields_of(variable).get("mutation_type"), "is_modified", False) is True:
            sources += filter(None, [variables.source_of(variable)])
    return tuple(sources[:_MOST_WRITES])
