"""`fix` in installed libraries, on made-up inputs, and with a patch that somebody else wrote."""

import difflib
import json
import subprocess
import time

import pytest
from support import PATIENCE, python, write

from torchglass.analysis import NotApplicable
from torchglass.fixing import user_patch
from torchglass.fixing.files import Files


def fix(folder, *options, **variables):
    return python("-m", "torchglass", "fix", *options, "train.py", cwd=folder, **variables)


LIBRARY = """\
# Copyright 2020 The authors of blocks.
import functools
from torch import nn

SCALE = 2


def counted(function):
    return functools.wraps(function)(lambda *args: function(*args))


class Base(nn.Module):
    def forward(self, x):
        return x + 1


class Block(Base):
    def __scale(self):
        return SCALE

    def forward(self, x, limit=SCALE * 5):
        # Refuse what is too large.
        if (x > limit).any():
            raise ValueError(f"too large: {x.max()}")
        return square(super().forward(x)) * self.__scale()


@counted
def square(x):
    return pow(x, 2)
"""


@pytest.mark.slow
def test_an_installed_library_is_patched_from_a_module_beside_the_script(tmp_path):
    library, variables = (
        write(tmp_path / "site-packages" / "blocks.py", LIBRARY),
        {"PYTHONPATH": tmp_path / "site-packages"},
    )
    source = "import torch\nfrom blocks import Block\nprint(torch.compile(Block(), backend='eager')(torch.ones(2)))\n"
    script = write(tmp_path / "train.py", source)
    result = fix(tmp_path, "--unsafe", "--json", **variables)
    answer = json.loads(result.stdout)
    assert [each["verdict"] for each in answer["candidates"]] == ["kept", "kept"], result.stderr
    assert "kept: blocks.py:23 (in blocks): assert it" in result.stderr
    assert (result.returncode, answer["before"]["breaks"], answer["after"]["breaks"]) == (1, 2, 0)
    assert answer["branch_outcomes"] == {"blocks.py:23": [False, True]}
    assert "--- a/blocks.py" in answer["library_diff"] and "+    return x ** 2" in answer["library_diff"]

    subprocess.run(["git", "apply"], input=answer["patch"].encode(), cwd=tmp_path, check=True, timeout=PATIENCE)
    patches = (tmp_path / "train_patches.py").read_text()
    assert library.read_text() == LIBRARY and "Copyright 2020 The authors" in patches and "# Refuse what" in patches
    script.write_text(
        script.read_text().replace("'eager'", "'eager', fullgraph=True")
        + "assert 'torchglass' not in __import__('sys').modules\n"
    )
    assert python("train.py", cwd=tmp_path, **variables).stdout == "tensor([8., 8.])\n"

    library.write_text(LIBRARY.replace("x + 1", "x + 2"))
    script.write_text(script.read_text().replace(", fullgraph=True", ""))
    after_an_upgrade = python("train.py", cwd=tmp_path, **variables)
    assert after_an_upgrade.stdout == "tensor([18., 18.])\n" and "blocks has changed" in after_an_upgrade.stderr


@pytest.mark.slow
def test_an_edit_that_serves_two_findings_is_the_only_one_kept(tmp_path):
    library = """
        import torch
        def flatten(x):
            y = x.sin().permute(torch.arange(x.dim()).tolist())
            return y.cos().reshape(int(torch.prod(torch.tensor(x.shape)).item()))
    """
    write(tmp_path / "site-packages" / "shapes.py", library)
    source = "import shapes, torch\nprint(torch.compile(shapes.flatten, backend='eager')(torch.ones(2, 3)))\n"
    write(tmp_path / "train.py", source)
    answer = json.loads(fix(tmp_path, "--unsafe", "--json", PYTHONPATH=tmp_path / "site-packages").stdout)
    assert answer["before"]["breaks"] > 1 and not answer["after"]["breaks"]
    assert [each["what"] for each in answer["candidates"]] == [
        "compute it in Python, since it depends on no tensor's data"
    ]


PROGRAM = """\
import torch

@torch.compile(backend="eager")
def step(x):
    if x.sum() < 0:
        return x * 0
    return x * 2

print(step(torch.ones(2)))
"""
BRANCH = "    if x.sum() < 0:\n        return x * 0\n    return x * 2\n"


def diff(old, new, prefixes=("a/", "b/"), source=PROGRAM):
    sides = source.splitlines(True), source.replace(old, new).splitlines(True)
    return "".join(difflib.unified_diff(*sides, *(f"{each}train.py" for each in prefixes)))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("old", "new", "verdict", "reason"),
    [
        (BRANCH, "    return torch.where(x.sum() < 0, x * 0, x * 2)\n", "helps", ""),
        (BRANCH, "    return x * 2\n", "wrong", "torch.tensor([-1.0, -1.0], dtype=torch.float32)"),
        ("x * 2", "x * (1 + 1)", "does not help", "removes no graph break"),
    ],
    ids=["right", "wrong on the other side", "idle"],
)
def test_a_given_patch_is_judged_on_inputs_that_the_program_does_not_have(tmp_path, old, new, verdict, reason):
    script, _ = write(tmp_path / "train.py", PROGRAM), (tmp_path / "mine.diff").write_text(diff(old, new))
    result = fix(tmp_path, "--patch", "mine.diff", "--json", "--apply")
    (candidate,) = json.loads(result.stdout)["candidates"]
    assert (candidate["verdict"], result.returncode) == (verdict, int(verdict != "helps")), result.stderr
    assert reason in (candidate["reason"] or "") and (script.read_text() == PROGRAM) == (verdict != "helps")


@pytest.mark.slow
def test_a_wrong_patch_is_found_although_the_program_keeps_a_frame_of_compiled_code(tmp_path):
    keeps = "import contextlib\nwith contextlib.ExitStack() as stack:\n"
    keeps += "    stack.push(lambda _, error, __: globals().update(kept=error) or True)\n    step(torch.ones(2) * 9)\n"
    source = PROGRAM.replace("    return x * 2\n", "    return x * 2 + OFFSETS[int(x[0])]\n") + keeps
    source = source.replace("import torch\n", "import torch\nOFFSETS = [0, 1]\n")
    write(tmp_path / "train.py", source)
    (tmp_path / "mine.diff").write_text(diff("x * 0", "x * 5", source=source))
    (candidate,) = json.loads(fix(tmp_path, "--patch", "mine.diff", "--json").stdout)["candidates"]
    assert candidate["verdict"] == "wrong" and "given negated values" in candidate["reason"]


@pytest.mark.slow
def test_the_summary_says_why_a_patch_was_not_tried_on_made_up_inputs(tmp_path):
    instrumented = "def other(): pass\nother.__code__ = other.__code__.replace(co_name='checked')\nprint("
    write(tmp_path / "train.py", source := PROGRAM.replace("print(", instrumented))
    (tmp_path / "mine.diff").write_text(diff("x * 0", "x * 5", source=source))
    said = fix(tmp_path, "--patch", "mine.diff").stderr
    assert "checked does not run the code that its file has" in said and "no made-up input was tried" in said


@pytest.mark.slow
def test_the_program_still_finds_its_own_function_under_a_compiled_one(tmp_path):
    check = "assert step.__wrapped__.__code__.co_name == 'step'\nprint("
    write(tmp_path / "train.py", PROGRAM.replace("print(", check))
    result = fix(tmp_path, "--unsafe")
    assert "breaks 1 -> 0" in result.stderr, result.stderr


@pytest.mark.parametrize("prefixes", [("a/", "b/"), ("", "")])
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize("saved", [str.encode, lambda text: text.replace("\n", "\r\n").encode("utf-8-sig")])
def test_a_patch_applies_however_it_and_its_file_were_saved(tmp_path, monkeypatch, prefixes, ending, saved):
    monkeypatch.chdir(tmp_path)
    (script := tmp_path / "train.py").write_bytes(PROGRAM.replace("\n", ending).encode())
    texts = user_patch.applied(saved(diff("x * 2", "x + x", prefixes)), Files(time.time() + 1))
    assert texts == {str(script): script.read_bytes().replace(b"x * 2", b"x + x")} and b"x * 2" in script.read_bytes()


@pytest.mark.parametrize(
    ("patch", "reason"),
    [
        (diff("x * 2", "x + x").replace("x * 0", "x * 9"), "patch does not apply"),
        (diff("x * 2", "x +"), "syntax error"),
        (diff("x * 2", "x + x").replace("train.py", "../train.py"), "not a Python file of your own"),
        ("Here is the change that you asked for.", "No valid patches|unrecognized input"),
    ],
)
def test_a_patch_that_does_not_apply_says_why(tmp_path, monkeypatch, patch, reason):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "train.py", PROGRAM)
    with pytest.raises(NotApplicable, match=reason):
        user_patch.applied(patch.encode(), Files(time.time() + 1))


@pytest.mark.slow
def test_a_module_that_compile_never_reached_is_compiled_in_place(tmp_path):
    source = """
    import torch

    class Forecaster(torch.nn.Module):
        def forward(self, x):
            return x.tanh()

        def rollout(self, x):
            return self(self(x))

    model = torch.compile(Forecaster(), backend="eager")
    print(model.rollout(torch.ones(2)))
    """
    write(tmp_path / "train.py", source)
    assert "+model.compile(backend='eager')" in (result := fix(tmp_path, "--unsafe")).stdout, result.stderr


@pytest.mark.slow
def test_a_program_that_the_recompile_limit_ends_gets_a_higher_one(tmp_path):
    source = """
    import itertools, torch
    f = torch.compile(lambda x, *flags: x + sum(2 if each else 3 for each in flags), backend="eager", fullgraph=True)
    print([f(torch.ones(1), *flags) for flags in itertools.product((True, False), repeat=4)])
    """
    write(tmp_path / "train.py", source)
    assert "recompile_limit = 16" in (result := fix(tmp_path)).stdout, result.stderr
