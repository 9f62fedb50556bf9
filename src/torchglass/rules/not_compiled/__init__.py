"""The rules for what the program asked to have compiled, and then ran without the compiler."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import NamedTuple

from torchglass.analysis.sites import Site
from torchglass.dump.events import SentToEager, Wrapped
from torchglass.formats.stacks import Place

RULES = (
    "eager-stance",
    "dispatch-mode",
    "part-called-directly",
    "nothing-to-trace",
    "result-dropped",
    "method-bypasses-compile",
    "never-called",
)


class Uncompiled(NamedTuple):
    event: Wrapped | SentToEager
    site: Site
    """The line that called `torch.compile` or set the stance."""
    direct_call: Site | None = None
    """A call of a part of the compiled module, which goes around it."""

    @property
    def call(self) -> ast.Call | None:
        """The call `torch.compile(...)`, if this is about a wrapper that was never used."""
        is_unused = isinstance(self.event, Wrapped) and not self.event.was_used
        return next((call for call in self.site.calls("compile") if call.args and is_unused), None)

    def calls_in_its_file(self) -> Iterator[tuple[ast.Call, Place]]:
        """Yield the calls that come after the line, or stand in another function."""
        place, own = self.site.place, self.site.function
        for node in self.site.module.nodes if self.site.module else ():
            if (
                place
                and isinstance(node, ast.Call)
                and (node.lineno > place.line or (own and node.lineno < own.lineno))
            ):
                yield node, Place(place.file, node.lineno)
