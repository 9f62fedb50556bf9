"""The diff in a report gives the same program as the patch that `fix` writes."""

import ast

import pytest

from torchglass.fixing import rewriting
from torchglass.report.edit_diffs import edited_text, rows_of
from torchglass.rules import edits
from torchglass.rules.edits import Anchor, Edit

SOURCE = '''"""A program."""
import torch

@torch.compile
def f(x, é="é"):
    if x.dim():
        print(é, x)
    elif x.any():
        x = x + 1
    for _ in range(2):
        x = g(
            x,
            size=2,
        )
    return x.item()

if f:
    y = f(1)
    y += h()
'''


def at(text):
    """Return the anchor of the outermost node whose code begins so."""
    nodes = (each for each in ast.walk(ast.parse(SOURCE)) if hasattr(each, "lineno"))
    return Anchor.of(next(each for each in nodes if ast.get_source_segment(SOURCE, each).startswith(text)))


CHANGES = {
    "an expression": [edits.Replace(at("x.item()"), "x.detach()")],
    "a statement": [edits.Replace(at("for _"), "x = g(x)\nif x:\n    x = g(x)")],
    "an elif": [edits.Replace(at("elif"), "x = torch.where(x.any(), x + 1, x)")],
    "the only statement": [edits.Remove(at("print"))],
    "one of several": [edits.Remove(at("y += "))],
    "a wrapper": [edits.Wrap(at("x + 1"), "torch.as_tensor(dtype=None)"), edits.Wrap(at("f(1)"), "float()")],
    "keywords": [edits.Pass(at(each), "dynamic=True") for each in ("torch.compile", "g(", "h()", "f(1)")],
    "another value": [edits.Pass(at("g("), "size=3")],
    "decorators": [edits.Undecorate(at("torch.compile")), edits.Decorate(at("def f"), "torch.no_grad()")],
    "before a function": [edits.Precede(at("def f"), "def g(x):\n    return x")],
    "a guard": [edits.Guard(at("print"), "not compiling()"), edits.Replace(at("x + 1"), "x")],
    "no guard": [edits.Unguard(at("if f"), Anchor((17, 3), (17, 4), True)), edits.Replace(at("h()"), "1")],
    "declarations": [edits.Declare("import math", 4), edits.Declare("torch._dynamo.config.verbose = True", 4)],
}


@pytest.mark.parametrize("changes", CHANGES.values(), ids=CHANGES)
def test_each_kind_of_change_gives_the_program_that_libcst_gives(changes):
    edit = Edit("program.py", tuple(changes), "", source=SOURCE)
    patched = rewriting.changed(SOURCE.encode(), edit.changes)
    assert ast.dump(ast.parse(edited_text(edit))) == ast.dump(ast.parse(patched)) != ast.dump(ast.parse(SOURCE))


def test_the_rows_have_the_files_line_numbers_and_changes_that_overlap_have_no_diff():
    edit = Edit("program.py", tuple(CHANGES["an expression"]), "", source=SOURCE)
    changed = [row for row in rows_of(edit, SOURCE) if row.sign != " "]
    assert changed == [("-", 15, "    return x.item()"), ("+", None, "    return x.detach()")]
    both = (*CHANGES["a statement"], *CHANGES["another value"])
    assert rows_of(Edit("program.py", both, "", source=SOURCE), SOURCE) == []
