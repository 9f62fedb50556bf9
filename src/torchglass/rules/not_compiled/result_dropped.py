"""`torch.compile` returns the compiled function or module, and leaves the original as it is."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from torchglass.analysis import NotApplicable
from torchglass.analysis.sites import Site
from torchglass.analysis.syntax import brief, dotted, parameters_of
from torchglass.analysis.uses import reads_after
from torchglass.dump import events
from torchglass.formats.files import is_torch
from torchglass.formats.global_names import PREFIX
from torchglass.rules.advice import Advice, Edits
from torchglass.rules.context import Context
from torchglass.rules.edits import Anchor, Edit, Replace, edit_at
from torchglass.rules.not_compiled import Uncompiled

EXAMPLE = """
 import torch

 model = torch.nn.Tanh()
-torch.compile(model, backend="eager")  # reported
+model = torch.compile(model, backend="eager")
 print(model(torch.ones(2)))
"""
LOOKALIKES = ({'torch.compile(model, backend="eager")': 'torch.compile(model, backend="eager")(torch.ones(2))'},)


def advise(found: Uncompiled, context: Context) -> Advice | None:
    if (call := found.call) is None:
        return None
    original = brief(call.args[0], "the original")
    if isinstance(found.site.statement, ast.Expr) and found.site.statement.value is call:
        fix = f"keep the result: {original} = torch.compile({original})"
        return Advice(fix, "the result of torch.compile is dropped", edits=Edits.of(compile_in_place(found, context)))
    match found.site.statement:
        case ast.Assign([ast.Name(name)], value) if value is call and _stays_in_the_function(found.site, name):
            fix = f"return the result and call that, or compile the module in place, with {original}.compile()"
            meaning = f"this line changes only the local variable {name}, and the caller keeps the original"
            return Advice(fix, meaning, edits=Edits.of(compile_in_place(found, context)))
        case ast.Assign([target], value) if value is call and (result := ast.unparse(target)) != original:
            direct = [place for each, place in found.calls_in_its_file() if ast.unparse(each.func) == original]
            if direct and not any(ast.unparse(each.func) == result for each, _ in found.calls_in_its_file()):
                related = ((direct[0], "calls the original"),)
                return Advice(f"call {result} in place of {original}", f"{result} is never called", related=related)
    return None


def _stays_in_the_function(site: Site, name: str) -> bool:
    """Say whether a variable is a parameter of which the function only uses attributes afterwards."""
    is_a_parameter = site.function is not None and name in parameters_of(site.function)
    return is_a_parameter and all(isinstance(site.parents[each], ast.Attribute) for each in reads_after(site, name))


def compile_in_place(found: Uncompiled, context: Context) -> Iterator[Edit]:
    """Write `module.compile()` for `torch.compile(module)`, which also covers the module's calls of itself."""
    call, event = found.call, found.event
    if not (call and isinstance(event, events.Wrapped) and event.is_module and len(call.args) == 1):
        return
    if is_torch(event.function.file):
        raise NotApplicable("compile() does nothing for a module of PyTorch's own")
    match statement := found.site.statement:
        case ast.Expr() if name := dotted(call.args[0]):
            lines, caveat = [], ""
        case ast.Assign([target], value) if value is call and (name := dotted(target)):
            if context.history.of(events.NamesTaken) or any(
                PREFIX[:-1] in each.words for each in context.program.all_own_modules
            ):
                raise NotApplicable(f"the program may depend on the names that begin with {PREFIX}")
            lines = [] if name == dotted(call.args[0]) else [f"{name} = {ast.unparse(call.args[0])}"]
            caveat = f"the keys of its state_dict() lose {PREFIX}, and calls of the original are compiled too"
        case _:
            return
    lines.append(ast.unparse(ast.Call(ast.parse(f"{name}.compile", mode="eval").body, [], call.keywords)))
    yield edit_at(
        found.site,
        f"call {name}.compile()",
        Replace(Anchor.of(statement), "\n".join(lines)),
        caveats=[caveat],
        needs_a_run=True,
    )
