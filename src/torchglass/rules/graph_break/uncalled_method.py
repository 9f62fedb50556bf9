"""A condition tests a tensor's method without calling it, and so it is always true.

That is usually a mistake: `x.is_floating_point` for `x.is_floating_point()`. Adding the call changes what the program
does, so `fix` only writes out what it does now.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator

from torchglass.analysis import operations, precedence
from torchglass.analysis.names import fact_of
from torchglass.analysis.sites import Site
from torchglass.rules.advice import Advice, Edits
from torchglass.rules.context import Context
from torchglass.rules.edits import Anchor, Edit, Replace, edit_at
from torchglass.rules.graph_break import Break

EXAMPLE = """
 import torch

 @torch.compile(backend="eager")
 def step(x):
     x = x.view(-1)
-    x = x if x.is_floating_point else x.float()  # reported
+    x = x if x.is_floating_point() else x.float()
     return x + 1

 print(step(torch.ones(4)))
"""
LOOKALIKES = ({"x.is_floating_point else": "x.sum() else"},)


def advise(found: Break, context: Context) -> Advice | None:
    tests = (node.test for node in (found.site.statement, *found.site.nodes) if isinstance(node, ast.If | ast.IfExp))
    method = next((each for each in tests if isinstance(each, ast.Attribute) and _is_a_method(each)), None)
    if method is None:
        return None
    text = ast.unparse(method)
    meaning = f"it tests the method {text} without calling it, which is always true"
    edits = Edits.of(_write_out(found.site, method))
    return Advice(f"if you meant to call it, write {text}()", meaning, method.attr, edits, is_told_first=True)


def _is_a_method(node: ast.Attribute) -> bool:
    is_known = node.attr in (*operations.OF_PYTHON, *operations.REDUCTIONS, *operations.PREDICATES, "is_contiguous")
    return is_known and bool((seen := fact_of(node.value)) and seen.is_tensor)


def _write_out(site: Site, method: ast.Attribute) -> Iterator[Edit]:
    """The old test stays for any other kind of object: a dtype has a flag of the name `is_floating_point`."""
    test = ast.parse(f"torch.is_tensor({ast.unparse(method.value)}) or {ast.unparse(method)}", mode="eval").body
    changes = (Replace(Anchor.of(node), text) for node, text in precedence.replacements(site, {method: test}).items())
    yield edit_at(site, "write out that the test is true for every tensor", *changes)
