"""Sets an option of PyTorch's in the user's file, or passes an argument to `torch.compile`."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Sequence

from torchglass.diagnosis.compile_calls import ALL_DYNAMIC
from torchglass.diagnosis.findings import settings_of
from torchglass.diagnosis.rules import data_dependent_shape, tensor_item
from torchglass.diagnosis.sites import Site
from torchglass.diagnosis.syntax import last_name
from torchglass.fixing.edits import Anchor, Change, Edit, NotApplicable, Pass
from torchglass.fixing.target import Target, declaration, edit_at, imports_module
from torchglass.formats.files import is_library
from torchglass.trials.workarounds import LOWERING

_MODULES = ("torch", "logging", "torch.fx.experimental._config", LOWERING)

CAPTURE_NUMBERS = tensor_item.SETTING
_CAPTURE = (
    "on a path that was not tried, any compiled function may raise on a condition that depends on data, "
    "and a failed assert may raise a RuntimeError"
)
_CAVEATS = {
    r"torch\._dynamo\.config\.(assume_static_by_default|force_\w+_static_shapes) = False": "",
    r"torch\._dynamo\.config\.allow_unspec_int_on_nn_module = True": "",
    r"torch\.fx\.experimental\._config\.use_duck_shape = False": "",
    r"torch\._inductor\.(decomposition|lowering)\..*|torch\.compiler\.config\.cache_key_tag .*": "",
    r"torch\._dynamo\.config\.capture_(scalar_outputs|dynamic_output_shape_ops) = True": _CAPTURE,
    r"torch\._dynamo\.config\.ignore_\w+\.add\(logging\.Logger\.\w+\)": (
        "compiled code no longer logs with this method, on any logger"
    ),
    r"torch\._dynamo\.config\.reorderable_logging_functions\.add\(print\)": (
        "every print in compiled code runs after the graph, with the values that tensors have by then, "
        "or not at all if the graph raises"
    ),
}
"""The settings that `fix` may make, each with what it changes besides the compile."""


def caveat_of(statement: str) -> str:
    """Return a setting's caveat, which is empty for a safe one. A setting that is not listed is never made."""
    for pattern, caveat in _CAVEATS.items():
        if re.fullmatch(pattern, statement):
            return caveat
    raise NotApplicable(f"{statement} may change results")


def advised(target: Target) -> Iterator[Edit]:
    if statements := settings_of(target.finding):
        yield declared(target, statements)


def capture(target: Target) -> Iterator[Edit]:
    rule = data_dependent_shape if target.finding.rule == "data-dependent-shape" else tensor_item
    if rule is data_dependent_shape or re.search(r"\b(item|tolist|int|float)\(", target.finding.code or ""):
        yield declared(target, [rule.SETTING])
    else:
        yield from advised(target)


def declared(target: Target, statements: Sequence[str]) -> Edit:
    caveats = [caveat_of(each) for each in statements]
    site = compiling_site(target)
    changes: list[Change] = []
    if ALL_DYNAMIC in statements and (call := compile_call(target, site)):
        changes.append(Pass(Anchor.of(call), "dynamic=True"))
        statements = [each for each in statements if each != ALL_DYNAMIC]
    what = [*(["pass dynamic=True"] if changes else []), *(f"set {each}" for each in statements)]
    used = (name for name in _MODULES[1:] if any(re.search(rf"(?<![\w.]){name}\.", each) for each in statements))
    imports = [f"import {name}" for name in used if not imports_module(site, name)]
    changes += [declaration(site, text) for text in (*imports, *statements)]
    return edit_at(site, ", and ".join(what), *changes, caveats=caveats)


def compiling_site(target: Target) -> Site:
    """Return the user's line that leads to `torch.compile`. A setting in its file is in force for the first call."""
    own = [call for call in target.calls_of_compile if not is_library(call.file) and not call.file.startswith("<")]
    if not own:
        raise NotApplicable("no file of yours leads to its torch.compile")
    return target.site_at(own[-1])


def compile_call(target: Target, site: Site) -> ast.expr | None:
    """Find the user's own `torch.compile(...)`, `module.compile(...)` or bare decorator."""
    if is_library(target.calls_of_compile[-1].file):
        return None
    bare = [each for each in getattr(site.statement, "decorator_list", ()) if last_name(each) == "compile"]
    found = [*site.calls("compile"), *bare]
    return (
        found[0]
        if len(found) == 1 and not any(each.arg is None for each in getattr(found[0], "keywords", ()))
        else None
    )
