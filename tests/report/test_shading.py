"""A line that the report shades as compiled is one that an eager run of the program reaches."""

import ast
import contextlib
import runpy
import sys
from pathlib import Path

import pytest
import torch
from generated.graph_breaks import Writer, observe
from support import write

import torchglass
from report.reports import Contents, built, line_of, recorded

LONGFORMER = """
import torch, transformers
torch.manual_seed(0)
sizes = dict(num_hidden_layers=1, num_attention_heads=2, hidden_size=16, intermediate_size=32, vocab_size=64)
model = transformers.LongformerModel(transformers.LongformerConfig(**sizes, attention_window=4)).eval()
tokens, first = torch.randint(3, 64, (1, 10)), (torch.arange(10) == 0).long()[None]
torch.compile(model, backend="eager")(tokens, global_attention_mask=first)
"""
LONG_STATEMENT = """
import torch

class Net(torch.nn.Module):
    def forward(self, x, n):
        x = x.sin()
        y = x.narrow(
            -1, n, x.size(-1) - n
        ).contiguous()
        if x.dim() == 7:
            y = y - 1
            y = y - 2
        y = y.cos()
        print("again")
        return y * 2

    def never(self, x):
        return x + 1

torch.compile(Net(), backend="eager")(torch.ones(4), torch.tensor(1))
"""


@contextlib.contextmanager
def lines_run():
    lines = set()

    def trace(frame, event, _):
        lines.add((frame.f_code.co_filename, frame.f_lineno))
        return trace

    with torch.compiler.set_stance("force_eager"):
        sys.settrace(trace)
        try:
            yield lines
        finally:
            sys.settrace(None)


def wrongly_green(dump, lines):
    files = Contents(built(dump, dump.parent / "report.html")).model()["files"]
    green = [
        (file["path"], int(line))
        for file in files
        for line, shade in file["shades"].items()
        if shade in ("compiled", "both")
    ]
    assert green
    statements = {
        path: [each for each in ast.walk(ast.parse(Path(path).read_text())) if isinstance(each, ast.stmt)]
        for path, _ in green
    }

    def has_run(path, line):
        spans = (range(each.lineno, each.end_lineno + 1) for each in statements[path])
        return any(
            (path, each) in lines for each in min((span for span in spans if line in span), key=len, default=[line])
        )

    declared = {
        (path, each.lineno)
        for path in statements
        for each in statements[path]
        if isinstance(each, ast.Global | ast.Nonlocal)
    }
    return [place for place in green if place not in declared and not has_run(*place)]


@pytest.mark.parametrize(
    "program",
    [LONG_STATEMENT, pytest.param(LONGFORMER, marks=pytest.mark.slow)],
    ids=["a long statement", "Longformer"],
)
def test_green_lines_ran(program, tmp_path):
    dump = recorded(tmp_path, program)
    with lines_run() as lines:
        runpy.run_path(str(tmp_path / "program.py"))
    assert wrongly_green(dump, lines) == []


@pytest.mark.parametrize("seed", [0, 1, 2, 3, 5, 7])
def test_green_lines_of_generated_programs_ran(seed, dump):
    program = write(dump.with_name("program.py"), Writer(seed).program())
    with torchglass.prepare_debug(dump):
        observe(program)
    with lines_run() as lines:
        observe(program)
    assert wrongly_green(dump, lines) == []


def test_after_a_break_in_a_long_statement_nodes_and_findings_have_their_own_lines(tmp_path):
    dump = recorded(tmp_path, LONG_STATEMENT)
    file = Contents(built(dump, tmp_path / "report.html")).model()["files"][0]
    assert {str(line_of(LONG_STATEMENT, text)) for text in ("y.cos()", "y * 2")} <= file["variants"].keys()
    assert sorted(each.line for each in torchglass.load(dump).findings) == [6, line_of(LONG_STATEMENT, "again")]
    assert ":12 in torch_dynamo_resume_in_forward_at_6, code: y = y.cos()" in "".join(
        map(Path.read_text, dump.glob("*Captured*"))
    )


def test_a_line_that_breaks_the_graph_and_calls_compiled_code_is_striped(tmp_path):
    program = """
import torch
weight = torch.ones(2, requires_grad=True)
optimizer = torch.optim.Adam([weight])
weight.grad = torch.ones(2)

@torch.compile(backend="eager")
def step(x):
    optimizer.step()
    return x + 1
step(torch.ones(1))
"""
    model = Contents(built(recorded(tmp_path, program), tmp_path / "report.html")).model()
    file, line = model["files"][0], str(line_of(program, "optimizer.step"))
    assert file["shades"][line] == "both"
    assert [each["function"] for each in model["variants"] if each["id"] in file["callees"][line]] == ["Adam.step"]
