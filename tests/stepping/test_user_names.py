"""Under `torchglass debug`, the program's own names have the values that they have in an eager run."""

import re
import runpy
import sys
from pathlib import Path
from unittest import mock

import pytest
from stepping.dumps import line_with
from support import before_torch, python, write

pytestmark = pytest.mark.skipif(before_torch("2.8"), reason="the variables are followed from torch 2.8")

GPT = Path(__file__).with_name("gpt.py")
NAMES = {
    "q, k, v =": "x size self.heads",
    "att = q @": "x q k v",
    "att = att.softmax": "att q x",
    "x = (att @ v)": "att v size",
    "return self.proj": "x att q self.proj.weight",
    "h = self.attn": "x seen self.calls self.mean",
    "x = x + h": "x h step seen[-1]",
    "return x.tanh": "x h step",
    "x = block": "x number len(seen) block.attn.heads self.blocks[number-1].calls",
    "total = x.sum": "x number seen",
}


def debug(folder, *commands, stage="captured"):
    typed = [word for command in commands for word in ("-c", command)]
    return python("-m", "torchglass", "debug", "--stage", stage, *typed, GPT, "compiled", cwd=folder)


def shown(output):
    return re.findall(r"^(?:\(Pdb\) )*(= .*|\*\*\* .*)", output, re.MULTILINE)


def test_every_name_agrees_with_eager_at_every_stop(tmp_path):
    asked = {line_with(GPT, re.escape(text)): names.split() for text, names in NAMES.items()}
    expected, stops = [], []

    def trace(frame, event, _):
        if event == "line" and frame.f_lineno in asked:
            stops.append(frame.f_lineno)
            values = (eval(name, frame.f_globals, frame.f_locals) for name in asked[frame.f_lineno])
            expected.extend(f"= {' '.join(repr(value).split())}" for value in values)
        return trace if frame.f_code.co_filename == str(GPT) else None

    with mock.patch.object(sys, "argv", [GPT]):
        sys.settrace(trace)
        try:
            runpy.run_path(str(GPT))
        finally:
            sys.settrace(None)
    commands = [f"break {line}" for line in asked]
    for line in stops:
        commands += ["continue", *(f"print('=', *repr({name}).split())" for name in asked[line])]
    result = debug(tmp_path, *commands, "quit")
    assert len(stops) == 41 and shown(result.stdout) == expected, result.stderr


def test_a_breakpoint_is_limited_to_a_module_and_its_condition_has_the_users_names(tmp_path):
    loop, end = line_with(GPT, r"x = x \+ h"), line_with(GPT, "total.item")
    commands = [f"break {loop} in blocks[2], step == 1", f"break {end}", "continue", "print('=', step, self.calls)"]
    result = debug(tmp_path, *commands, "continue", "print('=', total == x.sum(), self.blocks[3].calls)", "quit")
    assert re.findall(r"^   (in .*)", result.stdout, re.MULTILINE) == ["in blocks[2], round 2 of 2"]
    assert shown(result.stdout) == ["= 1 1", "= tensor(True) 1"]


def test_a_later_stage_says_that_a_value_is_gone_and_gives_the_rest(tmp_path):
    commands = [f"break {line_with(GPT, 'return self.proj')} in blocks.1", "continue", "p att"]
    result = debug(tmp_path, *commands, "print('=', self.proj.in_features)", "quit", stage="aot")
    gone, size = shown(result.stdout)
    assert "   in blocks[1].attn\n" in result.stdout
    assert "the value of att is gone" in gone and "--stage captured" in gone and size == "= 8"


def test_names_inside_a_checkpoint_and_of_closures_and_globals(tmp_path):
    script = write(
        tmp_path / "program.py",
        """
        import torch
        from torch.utils.checkpoint import checkpoint
        COUNT = 0

        @torch.compile
        def outer(x):
            global COUNT
            COUNT += 5
            scale = x + 1
            def inner(y):
                y = y * scale
                return y.sin()
            return checkpoint(inner, x * 3, use_reentrant=False) + scale

        outer(torch.ones((), requires_grad=True))
        """,
    )
    commands = ["break 12", "continue", "print('=', y.item(), scale.item(), COUNT)", "quit"]
    typed = [word for command in commands for word in ("-c", command)]
    result = python("-m", "torchglass", "debug", "--stage", "captured", *typed, script, cwd=tmp_path)
    assert shown(result.stdout) == ["= 6.0 2.0 5"], result.stderr
