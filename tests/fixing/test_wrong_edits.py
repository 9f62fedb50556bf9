"""Edits that look right on the input of a trial, and would give another value for some other input."""

import textwrap

import pytest
import torch
from fixing.proposals import rewritten
from support import write

from torchglass.analysis import NotApplicable
from torchglass.rules.graph_break import empty_skip, logging_call, tensor_assert, tensor_branch, tensor_item
from torchglass.rules.recompile import optimizer_setting, value_changes

BRANCH = "if x.sum() > 0:  # here\n"
CHECK = "if x.isnan().any():  # here\n    raise "
COUNTER = "self.n = 0\nself.n += 1  # here\n"
OPTIMIZER = "optimizer = torch.optim.SGD(self.parameters(), lr=1)  # here\n"
ROUTED = "for e in range(4):\n    rows = torch.where(y == e)[0]\n    if {}:  # here\n        continue\n    {}"
HIT = (
    "mask = {}\nhit = (mask.sum(dim=(-1, -2)) > 0).nonzero{}.tolist()  # here\nfor e in hit:\n"
    "    k, rows = torch.where(mask[e])\n    x.index_add_(0, rows, self.experts[e](y[rows]))\nreturn {}"
)
ONE_HOT, LISTED = "F.one_hot(y, 4).permute(2, 1, 0)", "(as_tuple=True)[0]"


def propose(tmp_path, rewrite, body, **finding):
    source = "import torch\n\n\ndef f(self, x, y):\n" + textwrap.indent(body, "    ") + "\n"
    edit, text = rewritten(write(tmp_path / "model.py", source), rewrite, **finding)
    return edit, edit and text.decode()


def function(text, **options):
    exec(compile(text, "model.py", "exec", **options), module := {})
    return module["f"]


@pytest.mark.parametrize(
    ("rewrite", "body", "reason"),
    [
        (tensor_branch.to_selection, f"global g\n{BRANCH}    g = True\n    return -x\nreturn x", "its function alone"),
        (
            tensor_branch.to_selection,
            f"y.append(lambda: x)\n{BRANCH}    x = -x\n    return x\nreturn -x",
            "inner function",
        ),
        (tensor_branch.to_selection, f"{BRANCH}    z = -x\n    x = z\nreturn x, locals()", "locals"),
        (tensor_branch.to_selection, f"torch = y\n{BRANCH}    x = -x\nreturn x", "torch means something else"),
        (tensor_branch.to_selection, f"{BRANCH}    x = -x\nimport torch\nreturn x", "torch means something else"),
        (tensor_branch.to_selection, f"{BRANCH}    z = x * 2\n    x = self.act(x) + z\nreturn x", "moved"),
        (tensor_branch.to_selection, f"{BRANCH}    z = self.block.norm(x)\n    x = z + z\nreturn x", "repeated"),
        (tensor_branch.to_selection, f"{BRANCH}    x = F.relu(x, True)\nreturn x", "side effect"),
        (tensor_branch.to_selection, f"{BRANCH}    x = x.detach() * 2\nx.backward()", "zero gradient"),
        (
            tensor_branch.to_selection,
            "x = self.a(x) if x.any() else -self.a(x)  # here\nx.backward()",
            "random numbers",
        ),
        (
            tensor_branch.to_selection,
            f"{BRANCH}    x = x.sin()\nelif y.any():\n    x = -x\nx.backward()",
            "y could get",
        ),
        (tensor_assert.to_assert, CHECK + "StopIteration", "may catch"),
        (tensor_assert.to_assert, CHECK + "optuna.TrialPruned()", "may catch"),
        (tensor_assert.to_assert, CHECK + "ValueError(self.save())", "effect"),
        (
            tensor_assert.to_assert,
            f"class Bad(ValueError): ...\n{CHECK}Bad\ntry:\n    y()\nexcept ValueError:\n    pass",
            "may catch",
        ),
        (logging_call.skip_when_compiled, f"{BRANCH}    self.log('loss', x)", "more than log"),
        (value_changes.count_in_a_tensor, COUNTER + "return x * 0.999**self.n", "as a number"),
        (value_changes.count_in_a_tensor, COUNTER + "return x if 2**self.n > 5 else y", "as a number"),
        (value_changes.count_in_a_tensor, COUNTER + "return x if self.n > y else -x", "as a number"),
        (value_changes.count_in_a_tensor, COUNTER + "return getattr(self, 'n')", "by its name"),
        (optimizer_setting.to_tensor, OPTIMIZER + "y.append(optimizer.param_groups[0]['lr'])", "may keep"),
        (optimizer_setting.to_tensor, OPTIMIZER + "y.append(x.get_last_lr())", "may keep"),
        (
            optimizer_setting.to_tensor,
            "torch.optim.SGD([{'params': x}, {'params': y}], lr=1)  # here",
            "several groups",
        ),
        (empty_skip.always_work, ROUTED.format("len(rows) == 0", "x[len(rows)] = 1"), "effect even for an empty"),
        (
            empty_skip.always_work,
            ROUTED.format("len(rows) == 0", "x[rows] = torch.rand(1)"),
            "effect even for an empty",
        ),
        (empty_skip.visit_all, HIT.format(ONE_HOT, LISTED, "x, e"), "which values e takes"),
    ],
)
def test_the_edit_is_refused(tmp_path, rewrite, body, reason):
    with pytest.raises(NotApplicable, match=reason):
        propose(tmp_path, rewrite, body)


@pytest.mark.parametrize(
    ("rewrite", "body"),
    [
        (tensor_item.drop_item, "top = x.abs().max().item()  # here\ntop += 1e-8\nreturn x / top"),
        (tensor_item.drop_item, "global top\ntop = x.abs().max().item()  # here\nreturn x / top"),
        (tensor_item.drop_item, "top = x.max().item()  # here\nfor _ in y:\n    x = (x / top).half()\nreturn x"),
        (tensor_item.drop_item, "top = x.max().item()  # here\nreturn [x / top for x in y]"),
        (tensor_item.drop_item, "return x.max().item() / x  # here"),
        (tensor_item.drop_item, "return x * x.sum().item()  # here"),
        (tensor_item.drop_item, "return x * (x * 0.5).max().item()  # here"),
        (empty_skip.always_work, ROUTED.format("rows.sum() == 0", "x[rows] = 1")),
        (empty_skip.always_work, ROUTED.format("not rows.numel() == 0", "x[rows] = 1")),
        (empty_skip.visit_all, HIT.format(ONE_HOT, "()[0]", "x")),
        (empty_skip.visit_all, HIT.format("y", LISTED, "x")),
    ],
)
def test_no_edit_is_proposed(tmp_path, rewrite, body):
    assert propose(tmp_path, rewrite, body) == (None, None)


@pytest.mark.parametrize(
    ("rewrite", "body", "expected", "caveat"),
    [
        (tensor_item.drop_item, "return x / x.abs().max().item()  # here", "x.abs().max().detach()", None),
        (tensor_item.drop_item, "return x / x.max().item()  # here", "x.max().detach()", "NumPy"),
        (tensor_branch.to_selection, "return x * 0.5 + y if x.any() else x + y * 0.5  # here", "torch.cond", "dtype"),
        (tensor_branch.to_selection, "return x - 1 if x.any() else x + 1  # here", "torch.where", "raises"),
        (tensor_branch.to_selection, "return x / 1e-50 if x.any() else x * 2.0  # here", "torch.cond", "raise"),
        (
            tensor_branch.to_selection,
            "return x + 1 if x.max().item() > 200 else -x  # here",
            ".double() > 200",
            "raises",
        ),
        (
            tensor_branch.to_selection,
            "return x + 1 if x.max().item() > y else -x  # here",
            "item() > y, lambda",
            "on data",
        ),
        (tensor_branch.to_selection, "return x + 1 if y > 500 else -x  # here", "torch.as_tensor(y > 500)", "raises"),
        (tensor_branch.to_selection, f"abs = y\n{BRANCH}    x = abs(x)\nreturn x", "lambda: abs(x)", "raise"),
        (value_changes.count_in_a_tensor, COUNTER + "return x if self.n % 2 else y", "self.n = self.n + 1", "tensor"),
        (
            optimizer_setting.to_tensor,
            OPTIMIZER + "print(x.get_last_lr())",
            "torch.tensor(1, dtype=torch.float64)",
            "tensor",
        ),
        (empty_skip.visit_all, HIT.format(ONE_HOT, LISTED, "x"), "hit = range(len(mask))", "no rows"),
    ],
)
def test_the_edit_has_this_form_and_caveat(tmp_path, rewrite, body, expected, caveat):
    edit, text = propose(tmp_path, rewrite, body)
    assert expected in text
    assert caveat in edit.caveat if caveat else not edit.caveat


def test_a_rate_that_an_imported_file_keeps_stays_a_number(tmp_path):
    write(tmp_path / "history.py", "def note(rates, optimizer):\n    rates.append(optimizer.param_groups[0]['lr'])\n")
    with pytest.raises(NotApplicable, match=r"history\.py:2 may keep"):
        propose(tmp_path, optimizer_setting.to_tensor, OPTIMIZER + "from history import note")


def test_a_check_of_bytes_still_raises(tmp_path):
    _, text = propose(tmp_path, tensor_assert.to_assert, "if x.any():  # here\n    raise ValueError('set')")
    with pytest.raises(RuntimeError, match="set"):
        function(text)(None, torch.ones(2, dtype=torch.uint8), None)


def test_an_assert_is_still_skipped_by_python_o(tmp_path):
    _, text = propose(tmp_path, tensor_assert.to_assert, "assert x.any(), f'{y}'  # here")
    function(text, optimize=1)(None, torch.zeros(2), None)
    with pytest.raises(RuntimeError):
        function(text, optimize=0)(None, torch.zeros(2), None)


@pytest.mark.parametrize("version", ["2.8.0+cpu", "2.13.0+rocm7.1"])
def test_a_check_takes_another_form_where_inductor_drops_asserts(tmp_path, version):
    _, text = propose(tmp_path, tensor_assert.to_assert, CHECK + "ValueError('NaN')\nreturn -x", torch_version=version)
    assert "_assert_async" not in text
    with torch._dynamo.config.patch(capture_scalar_outputs=False):  # The edit sets it.
        compiled = torch.compile(function(text), backend="aot_eager", fullgraph=True)
        assert compiled(None, torch.ones(1), None) == -1
        with pytest.raises(RuntimeError):
            compiled(None, torch.full((1,), torch.nan), None)
