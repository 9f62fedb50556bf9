"""Edits around Python numbers, indexes and views, which rest on what Dynamo held at the break."""

import runpy
import textwrap
import time

import pytest
import torch
from diagnosis.programs import record_program

from torchglass.diagnosis.findings import edits_of
from torchglass.fixing.files import Files

PROGRAM = """
torch._dynamo.config.capture_scalar_outputs = {captures}
torch._dynamo.config.capture_dynamic_output_shape_ops = {captures}
def f(x, y, n):
{body}
def train(loss):
    loss.backward()
if "patched" not in globals():
    compile(f)(torch.tensor([[1.0, 2, 3], [4, 5, 6]], requires_grad=True), torch.ones(2, 3, requires_grad=True), 1)
"""
INPUTS = (
    [[1.0, 2.0, 3.0], [4.0, 0.5, 6.0]],
    [[-1.0, -2.0, -3.0], [-4.0, -0.5, 6.0]],
    [[0.0, 2.0, -3.0], [-0.5, 0.0, 0.25]],
)
ROOTS = "z = y + x\nif x.sum() > 0:\n    z = z + x.abs().sum().mul(x.sum()).sqrt()\n    z = z * y\nreturn z"


@pytest.fixture(autouse=True)
def restored_settings():
    with torch._dynamo.config.patch(capture_scalar_outputs=False, capture_dynamic_output_shape_ops=False):
        yield
    torch.compiler.reset()


def edits_of_body(folder, body, words, captures=False):
    dump = record_program(folder, PROGRAM.format(body=textwrap.indent(body, "    "), captures=captures))
    assert dump.findings
    return [edit for finding in dump.findings for edit in edits_of(finding).found if words in edit.what]


def function(file):
    return runpy.run_path(str(file), {"patched": True})["f"]


def patched(folder, edit):
    (file := folder / "patched.py").write_bytes(Files(time.time() + 1).edited([edit])[edit.file])
    return torch.compile(function(file), backend="eager", fullgraph=True)


def outcome(f, values):
    x, y = torch.tensor(values, requires_grad=True), torch.tensor(values).flip(0).add(0.75).requires_grad_()
    result = f(x, y, 1)
    return result, torch.autograd.grad(result.square().sum(), (x, y), allow_unused=True)


@pytest.mark.parametrize(
    ("words", "captures", "body"),
    [
        ("in Python", False, "order = torch.arange(x.dim())\nreturn (x * y).permute(order.tolist())"),
        ("in Python", False, "return (x * y).view(torch.prod(torch.tensor(x.shape)).item())"),
        (
            "in Python",
            False,
            "order = torch.cat([torch.tensor([n]), torch.arange(n)])\nback = torch.argsort(order)\n"
            "return x.permute(order.tolist()).sin().permute(back.tolist()) + y",
        ),
        ("torch.where", False, "scale = 0.1 if x.max() > 3 else 255.0\nreturn x.double() / scale + y"),
        ("choose", True, "if 0 in x:\n    return x - y\nreturn x + y"),
        ("both sides", False, ROOTS),
        ("both sides", False, "if x.min() > 0:\n    return (x * y).log()\nelse:\n    return x * y.exp()"),
        ("torch.cond", False, "z = torch.add(x, y)\nif x.min() > 0:\n    z[0] = (x * y)[1]\nreturn z"),
        ("torch.cond", False, "z = x * y\na, b = z[0], z[1]\nreturn (a * b).sin() if z.min() > 0 else (a - b).cos()"),
        ("vector", True, "best = x[0].argmax()\nrows = y.t()\nreturn rows[best] * x.sum()"),
        ("not empty", True, "kept = x[x > 0]\nreturn torch.diff(kept).sum() + y"),
        ("every tensor", False, "x = x * 2\nx = x if x.is_floating_point else x.float()\nreturn x * y"),
    ],
)
def test_the_edit_keeps_results_and_gradients_and_compiles_whole(tmp_path, words, captures, body):
    f = patched(tmp_path, edits_of_body(tmp_path, body, words, captures)[0])
    for values in INPUTS:
        torch.testing.assert_close(outcome(f, values), outcome(function(tmp_path / "program.py"), values))


@pytest.mark.parametrize(
    ("words", "body"),
    [
        ("in Python", "order = torch.arange(2)\norder[0] = n\nreturn x * sum(order.tolist())"),
        ("in Python", "order = torch.arange(n + 1)\nn = 3\nreturn x * sum(order.tolist()) * n"),
        ("in Python", "order = torch.arange(2)\nsame = order.view(2)\nsame += 1\nreturn x * sum(order.tolist())"),
        ("in Python", "return x * sum(torch.tensor([0.1, n]).tolist())"),
        ("both sides", "if x.max() < 9:\n    return (x * y).gather(1, x.long() * 0)\nelse:\n    return (x * y).sin()"),
        ("torch.cond", "z = torch.add(x, y)\nrow = z[0]\nif x.min() > 0:\n    z[0] = (x * y)[1]\nreturn z + row"),
        ("torch.cond", "z = x.detach()\nif y.min() > 0:\n    z[0] = 0\nreturn z + y"),
    ],
    ids=["written", "rebound", "written through a view", "floats", "protected", "viewed", "an argument"],
)
def test_the_edit_is_not_made_where_it_would_change_a_value(tmp_path, words, body):
    assert not edits_of_body(tmp_path, body, words)


def test_sides_of_different_shapes_raise_and_are_not_broadcast(tmp_path):
    body = "if x.min() > 0:\n    return (x * y).sum(0).sin()\nelse:\n    return (x * y).cos()"
    with pytest.raises(RuntimeError):
        outcome(patched(tmp_path, edits_of_body(tmp_path, body, "both sides")[0]), INPUTS[0])
