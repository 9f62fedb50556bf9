"""Describes the variables that stand for the program's values while Dynamo traces."""

from __future__ import annotations

import dataclasses
from typing import Any

import torch

from torchglass.dump.facts import TENSOR, Value
from torchglass.dynamo.evidence import objects
from torchglass.dynamo.evidence.objects import ABSENT
from torchglass.dynamo.private import find

_VARIABLE = find("_dynamo.variables.base:VariableTracker")
_LAZY = find("_dynamo.variables.lazy:LazyVariableTracker")
_CLASSES = {
    "ListVariable": "builtins.list",
    "TupleVariable": "builtins.tuple",
    "ConstDictVariable": "builtins.dict",
    "SetVariable": "builtins.set",
    "SliceVariable": "builtins.slice",
    "SizeVariable": "torch.Size",
    "RangeVariable": "builtins.range",
    "StringFormatVariable": "builtins.str",
    "NumpyNdarrayVariable": "numpy.ndarray",
    "RandomVariable": "random.Random",
    "NestedUserFunctionVariable": "builtins.function",
    "DataPtrVariable": "builtins.int",
}
_LONGEST_SOURCE = 200


def is_variable(value: object) -> bool:
    return type.__subclasscheck__(_VARIABLE, type(value))


def fields_of(variable: Any) -> dict[str, Any]:
    """Return a variable's fields. Those of a lazy one are what it would be made from."""
    fields = vars(variable)
    if _LAZY and type.__subclasscheck__(_LAZY, type(variable)):
        fields = vars(fields["_cache"])
        return fields if fields["vt"] is None else fields_of(fields["vt"])
    return {**fields, "class": type(variable).__name__}


def real_value(variable: Any) -> Any:
    """Return the program's object that a variable stands for, or `ABSENT`."""
    fields = fields_of(variable)
    found = (fields.get(name, ABSENT) for name in ("fn", "value", "mod", "fn_cls"))
    return next((each for each in found if each is not ABSENT and not is_variable(each)), ABSENT)


def describe(variable: Any) -> Value | None:
    fields = fields_of(variable)
    kind = _CLASSES.get(fields.get("class", ""), "")
    if type(proxy := fields.get("proxy")) is torch.fx.Proxy and "example_value" in proxy.node.meta:
        value = objects.describe(proxy.node.meta["example_value"])
        is_made = proxy.node.op.startswith("call")
        value = dataclasses.replace(value, type=kind or value.type, made_by=_target(proxy.node) if is_made else "")
    elif (real := real_value(variable)) is not ABSENT:
        value = objects.describe(real)
    elif is_variable(owner := fields.get("obj")) and type(name := fields.get("name")) is str:
        described = describe(owner)
        owners_name = described and (TENSOR if described.is_tensor else described.name or described.type)
        value = Value("builtins.method", name=f"{owners_name or ''}.{name}")
    elif kind:
        value = Value(kind)
    else:
        return None
    return dataclasses.replace(value, source=source_of(variable))


def source_of(variable: Any) -> str:
    try:
        name = getattr(fields_of(variable).get("source"), "name", "")
        return str(name() if callable(name) else name)[:_LONGEST_SOURCE]  # It is a method in some releases.
    except NotImplementedError:  # A value that exists only during the trace.
        return ""


def _target(node: Any) -> str:
    return node.target if type(node.target) is str else objects.describe(node.target).name.rpartition(".")[2]
