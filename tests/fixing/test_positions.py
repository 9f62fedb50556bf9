"""Edits land where they were meant to, whichever others are made with them."""

import itertools
import time

import pytest
from fixing.proposals import context_at, edit_for
from support import write

from torchglass.analysis import NotApplicable
from torchglass.fixing.files import Files
from torchglass.rules.edits import Anchor, Edit, Pass, Unguard
from torchglass.rules.graph_break import data_dependent_shape, tensor_branch, tensor_item

ITEM = "    x = x / x.abs().max().item()\n"
BRANCH = "    if x.sum() > 0:\n        x = x * 2\n    else:\n        x = x + 1\n"


def edited(*edits):
    (text,) = Files(time.time() + 1).edited(edits).values()
    return text.decode()


def test_each_of_three_equal_calls_gets_its_own_edit(tmp_path):
    file = write(tmp_path / "model.py", "def f(x):\n" + ITEM * 3)
    edits = {line: edit_for(file, line, tensor_item.drop_item) for line in (2, 3, 4)}
    for lines in (each for count in (1, 2, 3) for each in itertools.permutations(edits, count)):
        text = edited(*(edits[line] for line in lines))
        assert [number for number, line in enumerate(text.splitlines(), 1) if "detach" in line] == sorted(lines)


def test_an_edit_of_a_patched_file_is_made_without_the_patch_only_in_another_function(tmp_path):
    file = write(tmp_path / "model.py", "".join(f"def {name}(x):\n{BRANCH * 2}    return x\n" for name in "fg"))
    first = edit_for(file, 2, tensor_branch.to_selection)
    patched = edited(first).encode()
    same, other = (edit_for(file, line, tensor_branch.to_selection, patched) for line in (4, 14))
    assert edited(first, same, other).count("torch.where") == 3
    assert edited(first, same, other).count("import torch") == 1
    assert edited(other).splitlines()[-2:] == ["    x = torch.where(x.sum() > 0, x * 2, x + 1)", "    return x"]
    with pytest.raises(NotApplicable, match="another edit"):
        edited(same)


def test_equal_methods_of_two_classes_are_not_taken_for_each_other(tmp_path):
    method = "    def f(self, x):\n    " + ITEM
    file = write(tmp_path / "model.py", f"class A:\n{method}class B:\n{method}")
    first = edit_for(file, 3, tensor_item.drop_item)
    second = edit_for(file, 6, tensor_item.drop_item, edited(first).encode())
    assert ["detach" in line for line in edited(second).splitlines()[2::3]] == [False, True]


def statement_at(file, line):
    context, place = context_at(file, line)
    return context.site(place).statement


def test_an_edit_inside_code_that_another_replaces_is_refused(tmp_path):
    file = write(tmp_path / "model.py", "def f(x):\n    if x.any():\n        x = x / x[x > 0].sum()\n    return x\n")
    edits = edit_for(file, 2, tensor_branch.to_selection), edit_for(file, 3, data_dependent_shape.through_where)
    for pair in itertools.permutations(edits):
        with pytest.raises(NotApplicable, match="another edit"):
            edited(*pair)


def test_an_edit_inside_code_that_another_only_moves_is_made(tmp_path):
    file = write(tmp_path / "model.py", f"def f(x):\n    if x is not None:\n    {ITEM}")
    branch = statement_at(file, 2)
    moving = Edit(str(file), (Unguard(Anchor.of(branch), Anchor.of(branch.test)),), "", source=file.read_text())
    inner = edit_for(file, 3, tensor_item.drop_item)
    assert edited(moving, inner) == "def f(x):\n" + ITEM.replace("item", "detach")


def test_one_call_takes_several_arguments_but_not_two_of_one_name(tmp_path):
    file = write(tmp_path / "model.py", "f = torch.compile(g)\n")
    call = Anchor.of(statement_at(file, 1).value)
    dynamic, eager, aot = (
        Edit(str(file), (Pass(call, each),), "", source=file.read_text()) for each in ("dynamic=True", "b=1", "b=2")
    )
    assert edited(dynamic, eager) == "f = torch.compile(g, dynamic=True, b=1)\n"
    with pytest.raises(NotApplicable, match="another edit"):
        edited(eager, aot)
