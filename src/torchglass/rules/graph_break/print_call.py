"""`print()` is a side effect, which a graph cannot hold.

The setting lets Dynamo make the call after the graph has run. A tensor that is changed in place in between is then
printed as it is afterwards.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator

from torchglass.analysis import NotApplicable, operations
from torchglass.analysis.names import qualified
from torchglass.formats.breaks import BreakType
from torchglass.formats.files import is_library
from torchglass.rules import settings
from torchglass.rules.advice import Advice, Edits
from torchglass.rules.context import Context
from torchglass.rules.edits import Edit
from torchglass.rules.graph_break import Break
from torchglass.rules.settings import Setting

EXAMPLE = """
 import torch

+torch._dynamo.config.reorderable_logging_functions.add(print)

 @torch.compile(backend="eager")
 def step(x):
     x = x + 1
     print("shape", x.shape[0])  # reported
     return x * 2

 print(step(torch.ones(4)))
"""
LOOKALIKES = ({'print("shape", x.shape[0])': "print = torch._dynamo.graph_break\n    print()"},)

_AFTERWARDS = Setting(
    "torch._dynamo.config.reorderable_logging_functions.add(print)",
    "every print in compiled code runs after the graph, with the values that tensors have by then, "
    "or not at all if the graph raises",
)
_MEANING = "print() cannot be traced"


def advise(found: Break, context: Context) -> Advice | None:
    calls = found.site.calls("builtins.print")
    is_about_its_text = found.is_a(BreakType.BUILTIN, BreakType.ITEM, BreakType.TOLIST, BreakType.OTHER) and bool(calls)
    if not (
        found.callee in ("builtins.print", "print")
        or (is_about_its_text and isinstance(found.site.statement, ast.Expr))
    ):
        return None
    is_on = "print" in str(context.setting(found.compile, "reorderable_logging_functions"))
    reads_values = found.site.calls("item", "tolist", "float", "int", "str", "repr", "format")
    if is_on or reads_values or any(call.keywords for call in calls):
        return Advice("return what it prints, and print that outside the compiled function", _MEANING, "print")
    fix = "move the print out of the compiled function"
    return Advice(fix, _MEANING, "print", Edits.of(print_afterwards(found, context)), besides=fix)


def print_afterwards(found: Break, context: Context) -> Iterator[Edit]:
    # The setting holds for every print, also for those on paths that the trial does not take.
    places = [*(function.place for function in context.history.functions.values()), *found.stack[-8:]]
    sites = [found.site, *(context.site(place) for place in dict.fromkeys(places) if not is_library(place.file))]
    nodes = [node for function in {site.function for site in sites} if function for node in ast.walk(function)]
    prints = [node for node in nodes if isinstance(node, ast.Call) and qualified(node.func) == "builtins.print"]
    if any(map(_shows_a_value, prints)) and any(map(operations.writes, nodes)):
        raise NotApplicable("a print would run after a write in place, and could show the new value")
    yield from settings.declared(context, found.compile, _AFTERWARDS)


def _shows_a_value(node: ast.AST) -> bool:
    if isinstance(node, ast.Attribute) and node.attr in ("shape", "dtype", "device"):
        return False
    return (isinstance(node, ast.Name) and not qualified(node)) or any(map(_shows_a_value, ast.iter_child_nodes(node)))
