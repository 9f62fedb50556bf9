"""The first call stores something that later calls find in place, so they need another variant.

A lazily built table and a setting that is worked out from the first batch are the usual cases.
"""

from __future__ import annotations

import ast
import itertools
from collections.abc import Iterator

from torchglass.analysis import NotApplicable, conditions, effects, gradients, operations, scopes
from torchglass.analysis.names import is_receiver
from torchglass.analysis.sites import Site
from torchglass.analysis.syntax import dotted, last_name
from torchglass.analysis.writes import stores_of
from torchglass.formats.stacks import Place
from torchglass.rules import libraries
from torchglass.rules.advice import Advice, Edits
from torchglass.rules.context import Context
from torchglass.rules.edits import Anchor, Edit, Precede, Unguard, edit_at
from torchglass.rules.recompile import Recompiles, is_written_by

EXAMPLE = """
 import torch

 class Classifier(torch.nn.Module):
     problem = None

     def forward(self, x):
         if self.problem is None:  # reported
             self.problem = "single_label"
         return x * len(self.problem)

 model = Classifier()
+model.problem = "single_label"
 model.compile(backend="eager")
 print(model(torch.ones(2)), model(torch.ones(2)))
"""
LOOKALIKES = (
    {
        "if self.problem is None:": "if self.problem is None or x is not None:",
        '"single_label"': '(self.problem or "") + "a"',
    },
)


def advise(found: Recompiles, context: Context) -> Advice | None:
    if not found.is_assigned_inside or (found.call.is_generating and not found.is_attribute):
        return None  # Each generate() makes its own cache, which must begin empty.
    store, related = context.site(found.assigned), ((found.assigned, "sets it"),)
    tests = [each.test for each in store.path if isinstance(each, ast.If) and _mentions(each.test, found.last_word)]
    if found.is_attribute and _is_rebuilt_on_demand(store):
        fix = "if its values do not depend on its size, build it for the largest input in __init__"
        return Advice(fix, "it is built again when an input outgrows it", related=related)
    first = found.changes[0].failure
    is_unset = first.old in ("None", "absent", "False", "True") or (first.old == "0" and found.value.aspect != "value")
    # A value that the second variant writes as well changes in every call.
    writes_again = is_written_by(found.changes[0].compile, first.value)
    if len(found.changes) > 1 or not is_unset or (not tests if writes_again is None else writes_again):
        return None
    name = "the module's " + found.value.name.partition(".")[2] if found.is_attribute else found.value.name
    if first.new and first.new[0] in "'\"":
        stores = (context.quoted(place) for place in stores_of(context.program, found.last_word))
        related = (
            (next((each for each in stores if each and first.new[1:-1] in each.code), found.assigned), "sets it"),
        )
        is_public = found.owner.is_a(*libraries.PUBLIC_STATE) if found.owner else not found.is_librarys
        if is_public or not found.is_librarys:
            return Advice(
                f"set {name} to {first.new} before the first compiled call",
                "the first call sets it",
                related=related,
                is_reachable=True,
            )
    fix = (
        f"run the code that sets {name} once before the first compiled call, as in __init__. "
        "Or accept the one recompile"
    )
    return Advice(
        fix,
        "the first call sets it",
        edits=Edits.of(in_every_call(found, store), at_import(found, context)),
        related=related,
    )


def _mentions(test: ast.expr, name: str) -> bool:
    return any(last_name(node) == name for node in ast.walk(test) if isinstance(node, ast.expr))


def _is_rebuilt_on_demand(store: Site) -> bool:
    """Say whether the assignment stands under a test such as `if length > self.max_length`."""
    match store.path[-2:]:
        case [ast.If(test, body), ast.Assign() | ast.Expr()]:
            stored = {
                node.attr
                for each in body
                for node in ast.walk(each)
                if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
            }
            ordered = (
                each
                for each in ast.walk(test)
                if isinstance(each, ast.Compare) and isinstance(each.ops[0], ast.Gt | ast.Lt | ast.GtE | ast.LtE)
            )
            return any(_mentions(each, name) for each in ordered for name in stored)
    return False


def at_import(found: Recompiles, context: Context) -> Iterator[Edit]:
    """Take a global's truth value when its file is imported, as for a check of a version that is made on demand."""
    for caller, callee in itertools.pairwise(found.changes[0].read):
        site = context.site(caller)
        if callee.function != "__bool__" or not isinstance(site.statement, ast.If) or site.module is None:
            continue
        test = conditions.simplified(site.statement.test)
        parts = (getattr(each, "operand", each) for each in getattr(test, "values", [test]))
        names = [each.id for each in parts if isinstance(each, ast.Name) and not scopes.bindings(each.id, site.path[0])]
        bound = [node for name in names for node in site.module.top_level.get(name, ())]
        if len(names) == len(bound) == 1 and getattr(bound[0], "lineno", 0) < site.path[0].lineno:
            change = Precede(Anchor.of(site.path[0]), f"bool({names[0]})")
            caveat = f"{names[0]} is evaluated when the file is imported, and raises there if it cannot be"
            yield edit_at(site, f"evaluate {names[0]} before the first call", change, caveats=[caveat])


def in_every_call(found: Recompiles, store: Site) -> Iterator[Edit]:
    """Drop the test from `if self.table is None: self.table = ...`, where the table is always the same."""
    match store.path[-2:]:
        case [
            ast.If(
                ast.Compare(tested, [ast.Is()], [ast.Constant(None)]) as test, [ast.Assign([target], value)], []
            ) as statement,
            _,
        ]:
            if not (
                isinstance(target, ast.Attribute) and is_receiver(target.value) and dotted(target) == dotted(tested)
            ):
                return
        case _:
            return
    modules = {*store.program.all_own_modules, *filter(None, [store.module])}
    constants = {
        each.name for each, assumed in found.changes[0].before.items() if each.aspect == "value" and assumed.exact
    }
    read = {name for name in gradients.values_in(value) if not name.endswith(".device")}
    if (
        effects.of(store, value)
        or not read <= constants
        or any(not name.startswith(f"{dotted(target.value)}.") for name in read)
    ):
        raise NotApplicable("what it stores may depend on the call that builds it")
    for each_module in modules:
        for node in (
            node for name in (*read, dotted(target)) for node in each_module.attributes.get(name.rpartition(".")[2], ())
        ):
            function, user = each_module.function_around(node), each_module.parents[node]
            is_set = isinstance(node.ctx, ast.Store | ast.Del) and node is not target
            is_initial = (
                function
                and function.name == "__init__"
                and (node.attr != target.attr or last_name(getattr(user, "value", node)) is None)
            )
            if (is_set and not is_initial) or operations.writes(user) or operations.writes(each_module.parents[user]):
                raise NotApplicable(f"{Place(each_module.file, node.lineno)} may change it, or what it is built from")
    change = Unguard(Anchor.of(statement), Anchor.of(test))
    yield edit_at(
        store,
        "build it in every call, as a part of the graph",
        change,
        caveats=["each call stores a new tensor with the same values"],
    )
