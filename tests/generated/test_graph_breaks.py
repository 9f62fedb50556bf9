"""The decompiler on what Dynamo really emits."""

import pytest
import torch
from generated.graph_breaks import Writer, compare, observe
from torch._dynamo.convert_frame import register_bytecode_hook

from torchglass import decompile


@pytest.mark.parametrize("seed", [0, 1, 2, 3, 5, 7, 51, 63])
def test_source_runs_like_the_bytecode(seed, tmp_path):
    problems, frames = compare(seed, tmp_path)
    assert problems == []
    assert frames > 0


@pytest.fixture
def hooked():
    """The original and the transformed code of each frame that is compiled."""
    frames = []
    torch.compiler.reset()
    handle = register_bytecode_hook(lambda original, transformed: frames.append((original, transformed)))
    yield frames
    handle.remove()
    torch.compiler.reset()


@pytest.mark.filterwarnings("error:the source of")
@pytest.mark.parametrize("seed", [1, 18, 57])
def test_untransformed_resume_functions_are_verified(seed, hooked, tmp_path):
    path = tmp_path / "program.py"
    path.write_text(Writer(seed).program())
    observe(path)
    resumes = [original for original, _ in hooked if "resume_in" in original.co_name]
    assert resumes
    for code in resumes:
        assert "def torch_dynamo_resume_in_" in decompile(code)


def toy_example(a, b):
    x = a / (torch.abs(a) + 1)
    if b.sum() < 0:
        b = b * -1
    return x * b


def test_a_graph_break_reads_without_list_surgery(hooked):
    torch.compile(toy_example, backend="eager")(torch.ones(2), torch.ones(2))
    lines = [line.strip() for line in decompile(hooked[0][1]).splitlines()]
    assert len(lines) <= 16
    assert not any(sign in line for line in lines for sign in (":]", ".extend", "*"))
    assert any("= __compiled_fn_" in line for line in lines)
    assert [line.split("_at_")[0] for line in lines[-3:]] == ["if _output_0:", "return __resume", "return __resume"]


def test_compiled_functions_and_modules_give_the_code_that_the_user_wrote():
    assert decompile(torch.compile(toy_example, backend="eager")) == decompile(toy_example)
    layer = torch.nn.Linear(2, 2)
    forward = "def forward(self, input):\n"
    assert decompile(layer).startswith(forward)
    assert decompile(torch.compile(layer, backend="eager")).startswith(forward)
