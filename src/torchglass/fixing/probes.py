"""Writes a copy of the original program that reports which side it takes of each branch that an edit rewrites."""

from __future__ import annotations

import ast
import difflib
import os
from collections.abc import Iterator, Sequence

from torchglass.analysis import NotApplicable, syntax
from torchglass.fixing import rewriting
from torchglass.fixing.files import Files, Texts, text_of
from torchglass.formats.stacks import Place
from torchglass.rules.edits import Anchor, Wrap
from torchglass.trials.requests import PROBE, Branch


def of(files: Files, texts: Texts) -> tuple[Texts, list[Branch]]:
    """Return the copies, and their branches. A branch goes by its position in that list."""
    copies, branches = {}, list[Branch]()
    for file, text in texts.items():
        tests = list(_changed_tests(files.original(file), text))
        changes = tuple(
            Wrap(Anchor.of(test), f"{PROBE}({len(branches) + number})") for number, test in enumerate(tests)
        )
        try:
            copies[file] = rewriting.changed(files.original(file), changes)
        except NotApplicable:
            continue
        branches += (Branch(str(Place(os.path.basename(file), test.lineno)), _numbers_in(test)) for test in tests)
    return copies, branches


def _changed_tests(old: bytes, new: bytes) -> Iterator[ast.expr]:
    matcher = difflib.SequenceMatcher(None, text_of(old).split("\n"), text_of(new).split("\n"))
    lines = {
        line + 1 for kind, start, end, _, _ in matcher.get_opcodes() if kind != "equal" for line in range(start, end)
    }
    functions = (node for node in ast.walk(syntax.parse(old) or ast.Pass()) if isinstance(node, syntax.FUNCTIONS))
    for node in (node for function in functions for node in syntax.nodes_of(function)):
        if isinstance(node, ast.If | ast.IfExp | ast.Assert | ast.While) and any(
            syntax.spans(node.test, each) for each in lines
        ):
            yield node.test


def _numbers_in(test: ast.expr) -> Sequence[float]:
    compared = (
        each for node in ast.walk(test) if isinstance(node, ast.Compare) for each in (node.left, *node.comparators)
    )
    return [number for each in compared if (number := syntax.literal_number(each)) is not None and abs(number) < 1e30]
