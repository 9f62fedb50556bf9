"""A statement that is wrapped in its file runs as one line."""

import runpy
import sys

import pytest
import torch
from stepping.dumps import edit, line_with, only
from stepping.terminals import Terminal
from support import before_torch, write

from torchglass import debug, prepare_debug

pytestmark = pytest.mark.skipif(before_torch("2.8"), reason="older releases keep modules inside the graph")

PROGRAM = """
import torch

attention = torch.nn.MultiheadAttention(4, 2)

@torch.compile(backend="eager")
def attend(x):
    y, _ = attention(x, x, x)
    return y.relu()

attend(torch.ones(3, 4))
"""


def test_each_operation_is_one_step_and_an_edit_of_a_later_line_runs(dump):
    with prepare_debug(dump):
        attend = runpy.run_path(str(write(dump.with_name("program.py"), PROGRAM)))["attend"]
    file, rows = only(dump, "*Captured*"), []
    assert max(len(line) for line in file.read_text().split("\n") if not line.lstrip().startswith("#")) <= 120

    @torch.compiler.disable
    def trace(frame, event, argument):
        rows.extend([frame.f_lineno] if event == "line" else [])
        return trace if frame.f_code.co_filename == str(file) else None

    with debug():
        before = sys.gettrace()
        sys.settrace(trace)
        try:
            attend(torch.ones(3, 4))
        finally:
            sys.settrace(before)
        call = line_with(file, r"multi_head_attention_forward\($")
        assert rows[:2] == [call, line_with(file, r"_forward\[0\]")] and rows == sorted(set(rows))
        edit(file, r"False, 0\.0,", "False, 1.0,")  # Dropout now takes every weight.
        assert not attend(torch.ones(3, 4)).any()


@pytest.mark.slow
def test_breakpoints_on_the_users_line_and_on_a_later_line_stop_at_the_statement(tmp_path):
    program = write(tmp_path / "program.py", PROGRAM + "attend(torch.ones(3, 4))\n")
    with Terminal("-m", "torchglass", "debug", program, cwd=tmp_path) as pdb:
        pdb.say("tbreak 7")
        assert "-> multi_head_attention_forward = " in pdb.say("continue")
        assert pdb.say("p x.shape") == "torch.Size([3, 4])\n"
        file = only(tmp_path / "torchglass_dump", "*Captured*")
        pdb.say(f"break {file}:{line_with(file, 'need_weights')}")
        assert "-> multi_head_attention_forward = " in pdb.say("continue")
        output, status = pdb.finish()
    assert status == 0 and "never hit" not in output
