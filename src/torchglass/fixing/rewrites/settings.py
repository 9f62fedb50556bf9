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
from torchglass.experiments.ways_round import LOWERING
from torchglass.fixing.edits import Change, Edit, NotApplicable, Pass
from torchglass.fixing.target import Target, anchor, declaration, edit_at, imports_module
from torchglass.formats.files import is_library

_MODULES = ("torch", "logging", "torch.fx.experimental._config", LOWERING)


def advised(target: Target) -> Iterator[Edit]:
    if statements := settings_of(target.finding):
        yield declared(target, statements)


def capture(target: Target) -> Iterator[Edit]:
    rule = data_dependent_shape if target.finding.rule == "data-dependent-shape" else tensor_item
    if rule is data_dependent_shape or re.search(r"\b(item|tolist|int|float)\(", target.finding.code or ""):
        yield declared(target, [rule.SETTING])
    else:
        yield from advised(target)


def declared(target: Target, statements: Sequence[str], caveat: str = "") -> Edit:
    site = compiling_site(target)
    changes: list[Change] = []
    if ALL_DYNAMIC in statements and (call := compile_call(target, site)):
        changes.append(Pass(anchor(site, call), "dynamic=True"))
        statements = [each for each in statements if each != ALL_DYNAMIC]
    what = [*(["pass dynamic=True"] if changes else []), *(f"set {each}" for each in statements)]
    used = (name for name in _MODULES[1:] if any(re.search(rf"(?<![\w.]){name}\.", each) for each in statements))
    imports = [f"import {name}" for name in used if not imports_module(site, name)]
    changes += [declaration(site, text) for text in (*imports, *statements)]
    return edit_at(site, ", and ".join(what), *changes, caveat=caveat)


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
