"""Makes the edits that set an option of PyTorch's in the user's file, or pass an argument to `torch.compile`."""

from __future__ import annotations

import ast
import contextlib
import dataclasses
from collections.abc import Iterator
from typing import NamedTuple

from torchglass.analysis import NotApplicable
from torchglass.analysis.names import qualified
from torchglass.analysis.sites import Site
from torchglass.dump.history import Compile
from torchglass.formats.files import is_library
from torchglass.rules.context import Context
from torchglass.rules.edits import (
    Anchor,
    Change,
    Declare,
    Edit,
    PassToCompile,
    Precede,
    declaration,
    edit_at,
    imports_module,
)


class Setting(NamedTuple):
    statement: str
    caveat: str = ""
    """What it changes besides the compile."""
    module: str = ""
    """What has to be imported for it, beyond `torch`."""

    def __str__(self) -> str:
        return f"import {self.module}, and set {self.statement}" if self.module else f"set {self.statement}"

    def is_on(self, context: Context, compile: Compile) -> bool:
        """Say whether the record shows this value of one of Dynamo's settings."""
        name, _, value = self.statement.rpartition("config.")[2].partition(" = ")
        return repr(context.setting(compile, name)) == value


_CAPTURE = (
    "any compiled function may raise where a condition or a size depends on data, "
    "and a failed assert may raise a RuntimeError"
)
_LIMIT = "torch._dynamo.config.recompile_limit"
CAPTURE_NUMBERS = Setting("torch._dynamo.config.capture_scalar_outputs = True", _CAPTURE)
CAPTURE_SHAPES = Setting("torch._dynamo.config.capture_dynamic_output_shape_ops = True", _CAPTURE)
ALL_DYNAMIC = Setting("torch._dynamo.config.assume_static_by_default = False")
NO_EQUAL_SIZES = Setting("torch.fx.experimental._config.use_duck_shape = False", module="torch.fx.experimental._config")


def declared(context: Context, compile: Compile, *settings: Setting, why: str = "") -> Iterator[Edit]:
    """Yield the edit that puts settings in force before the function's first call, unless all of them are."""
    if not (settings := tuple(each for each in settings if not each.is_on(context, compile))):
        return
    caller = context.compile_call(compile)
    is_static = context.setting(compile, "automatic_dynamic_shapes") is False
    dynamic = caller.make_dynamic + (", in place of dynamic=False" if is_static else "")
    words = [dynamic if each == ALL_DYNAMIC else str(each) for each in settings]
    is_global = any(each != ALL_DYNAMIC for each in settings)
    where = " in the thread that makes the call" if is_global and _is_in_a_thread(compile) else ""
    what = ", and ".join(words) + where + (f", {why}" if why else "")
    caveats = [each.caveat for each in settings]
    with contextlib.suppress(NotApplicable):
        site = compiling_site(context, compile)
        changes: list[Change] = []
        if ALL_DYNAMIC in settings and (call := compile_call(context, compile)):
            changes.append(PassToCompile(Anchor.of(call), "dynamic=True"))
            settings = tuple(each for each in settings if each != ALL_DYNAMIC)
        if not changes and _is_in_a_thread(compile):
            site = context.site(context.call_of(compile))
        edit = edit_at(site, what, *changes, *declarations(context, compile, site, *settings), caveats=caveats)
        yield dataclasses.replace(edit, steps=())
        return
    yield Edit("", (), what, "; ".join(dict.fromkeys(filter(None, caveats))))


def declarations(context: Context, compile: Compile, site: Site, *settings: Setting) -> list[Change]:
    """Put settings at the top of the site's file, or before a thread's call: from torch 2.13 each has its own."""
    if not settings:
        return []
    if not _is_in_a_thread(compile):
        placed: list[Change] = [declaration(site, each.statement) for each in settings]
    elif (caller := context.site(context.call_of(compile))).statement and caller.module is site.module:
        placed = [Precede(Anchor.of(caller.statement), "\n".join(each.statement for each in settings))]
    else:
        raise NotApplicable("its setting belongs in the thread that makes the call, and that call is not in this file")
    imports = [f"import {each.module}" for each in settings if each.module and not imports_module(site, each.module)]
    return [*(declaration(site, text) for text in imports), *placed]


def _is_in_a_thread(compile: Compile) -> bool:
    return bool(compile.started and compile.started.is_in_a_thread)


def argument(context: Context, compile: Compile, keyword: str, caveat: str = "") -> Iterator[Edit]:
    """Yield the edit that passes a keyword to the user's own `torch.compile`, if that is found."""
    if call := compile_call(context, compile):
        site = compiling_site(context, compile)
        yield edit_at(
            site,
            f"pass {keyword} to torch.compile at {site.place}",
            PassToCompile(Anchor.of(call), keyword),
            caveats=[caveat],
        )


def higher_limit(context: Context, compile: Compile, variants: int) -> Iterator[Edit]:
    """Yield the edit that lets a function have at least this many variants."""
    limit = 2 ** variants.bit_length()
    return declared(context, compile, Setting(f"{_LIMIT} = {limit}"))


def raises_the_limit(edit: Edit) -> bool:
    return any(isinstance(each, Declare | Precede) and each.text.startswith(_LIMIT) for each in edit.changes)


def compiling_site(context: Context, compile: Compile) -> Site:
    """Return the user's line that leads to `torch.compile`. A setting in its file is in force for the first call."""
    calls = context.compile_call(compile).stack
    own = [call for call in calls if not is_library(call.file) and not call.file.startswith("<")]
    if not own:
        raise NotApplicable("no file of yours leads to its torch.compile")
    return context.site(own[-1])


def compile_call(context: Context, compile: Compile) -> ast.expr | None:
    """Find the user's own `torch.compile(...)`, `module.compile(...)` or bare decorator."""
    site = context.site(context.compile_call(compile).line)
    bare = [each for each in getattr(site.statement, "decorator_list", ()) if qualified(each) == "torch.compile"]
    found = [*(call for call in site.calls("compile") if qualified(call.func) in ("", "torch.compile")), *bare]
    is_plain = len(found) == 1 and not any(each.arg is None for each in getattr(found[0], "keywords", ()))
    return found[0] if is_plain and site.is_patchable else None
