"""Edits land where they were meant to, whichever others are made with them."""

import itertools
import time

import pytest
from fixing.proposals import target_at
from support import write
from torchglass.fixing.rewrites import branches, items, logs

from torchglass.analysis import NotApplicable
from torchglass.fixing.files import Files
from torchglass.rules.edits import Anchor, Edit, Pass, Unguard

ITEM = "    x = x / x.abs().max().item()\n"
BRANCH = "    if x.sum() > 0:\n        x = x * 2\n    else:\n        x = x + 1\n"


def edit_for(file, line, rewrite, edits=(), **finding):
    return next(rewrite(target_at(file, line, edits, **finding)))


def edited(*edits):
    (text,) = Files(time.time() + 1).edited(edits).values()
    return text.decode()


def test_each_of_three_equal_calls_gets_its_own_edit(tmp_path):
    file = write(tmp_path / "model.py", "def f(x):\n" + ITEM * 3)
    edits = {line: edit_for(file, line, items.drop_item) for line in (2, 3, 4)}
    for lines in (each for count in (1, 2, 3) for each in itertools.permutations(edits, count)):
        text = edited(*(edits[line] for line in lines))
        assert [number for number, line in enumerate(text.splitlines(), 1) if "detach" in line] == sorted(lines)


def test_a_line_of_a_patched_file_maps_back_to_its_own_branch(tmp_path):
    file = write(tmp_path / "model.py", "def f(x):\n" + BRANCH * 3 + "    return x\n")
    first, second, third = (edit_for(file, line, branches.to_selection) for line in (2, 6, 10))
    assert edited(first).splitlines()[3].startswith("    if x")  # After `import torch`, and the first edit.
    assert edit_for(file, 4, branches.to_selection, [first]) == second
    assert edit_for(file, 8, branches.to_selection, [first]) == third
    assert edit_for(file, 3, branches.to_selection, [first]) == first
    assert edited(third, first).count("import torch") == 1


def test_a_line_below_one_that_was_put_under_a_test_maps_back(tmp_path):
    file = write(tmp_path / "model.py", "import torch\ndef f(x):\n" + "    log.info(\n        'a')\n" * 2)
    first, second = (edit_for(file, line, logs.skip_when_compiled, rule="logging-call") for line in (3, 5))
    assert edit_for(file, 6, logs.skip_when_compiled, [first], rule="logging-call") == second


def test_an_edit_inside_code_that_another_replaces_is_refused(tmp_path):
    file = write(tmp_path / "model.py", f"def f(x):\n    if x.any():\n    {ITEM}    return x\n")
    edits = edit_for(file, 2, branches.to_selection), edit_for(file, 3, items.drop_item)
    for pair in itertools.permutations(edits):
        with pytest.raises(NotApplicable, match="another edit"):
            edited(*pair)


def test_an_edit_inside_code_that_another_only_moves_is_made(tmp_path):
    file = write(tmp_path / "model.py", f"def f(x):\n    if x is not None:\n    {ITEM}")
    branch = target_at(file, 2).site.statement
    moving = Edit(str(file), (Unguard(Anchor.of(branch), Anchor.of(branch.test)),), "")
    inner = edit_for(file, 2, items.drop_item, [moving])
    assert edited(moving, inner) == "def f(x):\n" + ITEM.replace("item", "detach")


def test_one_call_takes_several_arguments_but_not_two_of_one_name(tmp_path):
    file = write(tmp_path / "model.py", "f = torch.compile(g)\n")
    call = Anchor.of(target_at(file, 1).site.statement.value)
    dynamic, eager, aot = (Edit(str(file), (Pass(call, each),), "") for each in ("dynamic=True", "b=1", "b=2"))
    assert edited(dynamic, eager) == "f = torch.compile(g, dynamic=True, b=1)\n"
    with pytest.raises(NotApplicable, match="another edit"):
        edited(eager, aot)
