"""Edits that rewrite whole statements: each keeps values and gradients, and is refused where it could not."""

import textwrap
import time

import pytest
import torch
from fixing.proposals import edit_for, rewritten
from support import write

from torchglass.analysis import NotApplicable
from torchglass.fixing.files import Files
from torchglass.rules.graph_break import hoisting, tensor_item, twins
from torchglass.rules.graph_break.branch_functions import to_functions
from torchglass.rules.graph_break.chosen_numbers import to_number
from torchglass.rules.graph_break.data_dependent_shape import through_where
from torchglass.rules.graph_break.empty_skip import always_work
from torchglass.rules.graph_break.tensor_assert import in_place_of_a_helper, to_assert
from torchglass.rules.graph_break.tensor_branch import (
    drop_the_shortcut,
    drop_the_test,
    to_selection,
)
from torchglass.rules.graph_break.tensor_item import for_all_rows
from torchglass.rules.graph_break.tensor_loop import run_every_round

HEAD = "import json\nimport sys\n\nimport numpy as np\nimport torch\n\n\ndef f(x, y):\n"
BRANCH = "if x.sum() > 0:  # here\n"
TRAINS = "\n\n\ndef train(loss):\n    loss.backward()\n"
SHORTCUT = "keep = x > 0\nif keep.all():  # here\n    return {}\n"
LOOP = "for _ in range(6):\n    {}\n    if x.abs().max() < 1:  # here\n        break\n"
ROWS = "lengths = (y[:, 0] * 2).long()\nx = x.clone()\nfor i in range({}):\n    x[i, {}] = {}  # here\nreturn x"
TWO_GUARDS = (
    "x = x.clone()\nlow = x < 0\nif low.any():  # here\n    z = x[low] * 2\n    x[low] = z\nif y.dim():\n    z = y\n "
    "   y = -z\n"
)
INPUTS = (
    [[1.0, 2.0, 3.0], [4.0, 0.5, 6.0]],
    [[-1.0, -2.0, -3.0], [-4.0, -0.5, -6.0]],
    [[0.0, 2.0, -3.0], [-0.5, 0.0, 7.0]],
    [[0.0, 0.0, 0.0], [0.0, 0.0, 0.0]],
)


@pytest.fixture(autouse=True)
def restored_settings():
    """An edited file may turn this on when it is run."""
    with torch._dynamo.config.patch(capture_scalar_outputs=False):
        yield
    torch._dynamo.reset()


def twin(found, context):
    return twins.edits(found.site)


def hoist(found, context):
    return hoisting.edits(found.site)


def keep_the_flag(found, context):
    return tensor_item._keep_the_flag(found, found.site.calls("item", "builtins.bool"))


def program(body, after=""):
    return HEAD + textwrap.indent(body, "    ") + "\n" + after


def edited(tmp_path, rewrite, source, **options):
    edit, text = rewritten(write(tmp_path / "model.py", source), rewrite, **options)
    return edit and text.decode()


def function(text):
    exec(compile(text, "model.py", "exec"), module := {"__name__": "model"})
    return module["f"]


def outcome(f, values, dtype=torch.float32):
    """Return the result and the gradients of the inputs. A missing gradient counts as zero, as the caveats allow."""
    x = torch.tensor(values, dtype=dtype, requires_grad=True)
    y = torch.tensor(values, dtype=dtype).flip(0).add(0.25).requires_grad_()
    result = f(x, y)
    if isinstance(result, torch.Tensor) and result.requires_grad:
        result.sum().abs().backward()
    return result, *(torch.zeros_like(each) if each.grad is None else each.grad for each in (x, y))


def assert_same(new, source, **options):
    for values in INPUTS:
        expected = outcome(function(source), values, **options)
        torch.testing.assert_close(outcome(new, values, **options), expected, equal_nan=True)


@pytest.mark.parametrize(
    ("rewrite", "body"),
    [
        (to_functions, f"{BRANCH}    z = x * y\n    # Why.\n    z += 1\n    x = z.sin()\nreturn x + y"),
        (to_functions, f"{BRANCH}    for _ in range(2):\n        x = x * y\n    return x\nreturn y"),
        (to_number, f"{BRANCH}    return False\nif (y < 0).all():\n    return False\nreturn True"),
        (drop_the_test, "low = x < 0\nif low.any():  # here\n    x = x.masked_fill(low, 0)\nreturn x * y"),
        (drop_the_shortcut, SHORTCUT.format("x") + "x = x.where(keep, x.new_zeros(1))\nreturn x"),
        (
            to_assert,
            "if y is None or x.isnan().any():  # here\n    raise ValueError\nelif x.dim():\n    x = x * y\nreturn x",
        ),
        (run_every_round, LOOP.format("x = x / 2") + "return x * y"),
        (always_work, "x = x.clone()\nlow = x < 0\nif low.any():  # here\n    x[low] = y[low] * 2\nreturn x"),
        (always_work, TWO_GUARDS + "x = x * y\nreturn x"),
        (through_where, "z = y.clone()\nz[x > 0] = x[x > 0].log() / y[x > 0]  # here\nreturn z"),
        (through_where, "rows = y[:, 0] > 0\nreturn x[rows].mean() + x[x > 0].sum()  # here"),
        (twin, "return y / np.ceil(x.size(1) / 2) + pow(x, 2) ** 3  # here"),
        (hoist, "return x * torch.from_numpy(np.hanning(3)).float()  # here"),
        (for_all_rows, ROWS.format("len(x)", ": lengths[i].item()", "0")),
    ],
)
def test_the_edit_keeps_results_and_compiles_whole(tmp_path, rewrite, body):
    source = program(body)
    assert_same(torch.compile(function(edited(tmp_path, rewrite, source)), backend="eager", fullgraph=True), source)


@pytest.mark.parametrize(
    ("rewrite", "body"),
    [
        (twin, "return pow(x, 2).sum() + pow(y, 2) ** 3 - pow(x, 3)  # here"),
        (twin, "return x / np.ceil(x.size(1) / 2) / np.floor(2.5)  # here"),
        (twin, "if any(x[0] > x.min()):  # here\n    return x\nreturn y"),
        (
            twin,
            "return torch.sparse_coo_tensor(torch.tensor([[0, 0, 2]]), x[0], (4,)).to_dense()  # here",
        ),
        (keep_the_flag, "big = (x.sum() > 0).item()  # here\nreturn x if big else y"),
        (through_where, "return x[x > x[x != 0].mean()].sum()  # here"),
        (for_all_rows, ROWS.format("len(x)", "int(lengths[i]) :", "-1.5")),
        (
            drop_the_test,
            "if y is None:\n    x = -x\nelif (x < 0).any():  # here\n    x = torch.where(x < 0, 0, x)\nreturn x",
        ),
    ],
)
def test_the_edit_keeps_results(tmp_path, rewrite, body):
    source = program(body)
    assert_same(function(edited(tmp_path, rewrite, source)), source)


def test_sides_become_functions_in_a_file_with_tabs(tmp_path):
    source = program(f"if y is None:\n    x = -x\nel{BRANCH}    z = x * 2; x = z * y\nelse: x = x + y\nreturn x")
    source = source.replace("    ", "\t")
    assert_same(
        torch.compile(function(edited(tmp_path, to_functions, source)), backend="eager", fullgraph=True), source
    )


def test_a_masked_mean_stays_complex(tmp_path):
    source = program("z = x * 1j\nreturn z[y.real > 0].mean()  # here")
    assert_same(function(edited(tmp_path, through_where, source)), source, dtype=torch.complex64)


def test_a_masked_mean_of_integers_still_raises(tmp_path):
    f = function(edited(tmp_path, through_where, program("return x[x > 0].mean()  # here")))
    with pytest.raises(RuntimeError, match="floating point"):
        f(torch.tensor([1, 2]), None)


def test_a_name_that_an_import_has_replaced_does_not_stand_in_the_way(tmp_path):
    source = "torch = None\n" + program("return x[x > 0].sum()  # here")
    assert_same(function(edited(tmp_path, through_where, source)), source)


@pytest.mark.parametrize("rewrite", [to_functions, to_selection])
def test_a_function_that_reads_only_its_arguments_has_no_gradient_of_its_own(tmp_path, rewrite):
    helper = TRAINS + "def root(n):\n    return torch.tensor(n).sqrt()\n"
    source = program(f"{BRANCH}    return x * root(2.0) / min(3, x.shape[0])\nreturn -x", helper)
    exec(edited(tmp_path, rewrite, source), scope := {})
    assert_same(scope["f"], source)


def test_a_value_that_is_linear_in_a_common_one_may_get_a_zero_gradient(tmp_path):
    source = program(f"z = 2 * x.flip(0) - 1\n{BRANCH}    return x * z\nreturn -x", TRAINS)
    assert_same(function(edited(tmp_path, to_functions, source)), source)


def test_a_kept_flag_lets_its_branch_compile_whole(tmp_path):
    source = program("big = bool(x.sum() > 0)  # here\nif big:\n    x = x * y\nreturn x")
    text = edited(tmp_path, keep_the_flag, source).replace("# here", "")
    text = edited(tmp_path, to_functions, text.replace("if big:", "if big:  # here"))
    assert_same(torch.compile(function(text), backend="eager", fullgraph=True), source)


def test_a_check_takes_the_place_of_its_helper(tmp_path):
    helper = "\n\ndef require(holds, message):\n    if not holds:  # here\n        raise ValueError(message)\n"
    source = program("require(bool((x < 9).all()), 'too large')\nreturn x * y", helper)
    text = edited(tmp_path, in_place_of_a_helper, source, callers=[HEAD.count("\n") + 1])
    compiled, large = torch.compile(function(text), backend="eager", fullgraph=True), torch.full((2, 3), 10.0)
    assert_same(compiled, source)
    with pytest.raises(RuntimeError, match="too large"):
        compiled(large, large)
    with pytest.raises(ValueError, match="too large"):
        function(text)(large, large)


@pytest.mark.parametrize(("owner", "name", "value"), [(torch.version, "hip", "7.0"), (torch, "__version__", "2.8.0")])
def test_a_check_stays_where_inductor_drops_asserts(tmp_path, monkeypatch, owner, name, value):
    f = function(edited(tmp_path, to_assert, program(f"{BRANCH}    raise ValueError('positive')\nreturn x")))
    monkeypatch.setattr(owner, name, type(torch.__version__)(value))
    monkeypatch.setattr(torch, "_assert_async", lambda *dropped: None)
    with pytest.raises(RuntimeError, match="positive"):
        f(torch.ones(2), None)


def test_the_words_for_a_check_name_what_takes_its_place(tmp_path):
    edit, _ = rewritten(write(tmp_path / "model.py", program(f"{BRANCH}    raise ValueError\nreturn x")), to_assert)
    assert "torch._assert_async" in edit.in_words


def test_a_caller_cannot_change_a_hoisted_tensor(tmp_path):
    f = function(edited(tmp_path, hoist, program("return torch.from_numpy(np.zeros(2))  # here")))
    f(None, None).add_(1)
    assert f(None, None).tolist() == [0, 0]


def test_values_that_are_hoisted_together_keep_apart(tmp_path):
    file = write(tmp_path / "model.py", program("x = x * np.sqrt(4)\nreturn x + np.sqrt(9)"))
    edits = [edit_for(file, HEAD.count("\n") + offset, hoist) for offset in (1, 2)]
    assert function(Files(time.time() + 1).edited(edits)[str(file)].decode())(1, None) == 5


@pytest.mark.parametrize(
    ("rewrite", "body", "after", "reason"),
    [
        (
            always_work,
            "z = torch.zeros(2, 3)\nhit = x == 0\nif hit.any():  # here\n    z[hit] = y[hit]\nreturn z",
            "\n\n\ndef slope(z, y):\n    return torch.autograd.grad(z.sum(), y)\n",
            "zero gradient",
        ),
        (to_functions, f"{BRANCH}    yield x\n    x = -x\nreturn x", "", "cannot be moved"),
        (to_functions, f"for z in y:\n    pass\n{BRANCH}    z = z * 2\nelse:\n    z = -z\nreturn z", "", "no value"),
        (to_functions, f"{BRANCH}    z = 0.1\nelse:\n    z = 0.2\nreturn x * z", "", "not tensors"),
        (to_functions, f"{BRANCH}    parts = [y]\n    parts[0] += 1\n    return -x\nreturn x", "", "side effect"),
        (
            to_functions,
            f"{BRANCH}    z = torch.einsum('ij->ji', y)\n    z += 1\n    return -x\nreturn x",
            "",
            "side effect",
        ),
        (to_functions, f"{BRANCH}    return x * y, x * 2\nreturn x * 2, x * y", TRAINS, "y could get"),
        (to_functions, f"{BRANCH}    return x * y if x.dim() else -x\nreturn x + y", TRAINS, "y could get"),
        (to_functions, f"{BRANCH}    y = y.detach()\n    return x * y\nreturn -x", TRAINS, "y could get"),
        (
            to_functions,
            f"{BRANCH}    return x * frozen(y)\nreturn x + y",
            TRAINS + "def frozen(y):\n    return y.detach()\n",
            "zero gradient",
        ),
        (
            to_functions,
            f"{BRANCH}    return x * scaled(2)\nreturn -x",
            TRAINS + "def scaled(n):\n    return n * twice()\ndef twice():\n    return 2 * WEIGHT\n",
            "scaled could get",
        ),
        (
            to_functions,
            f"{BRANCH}    return x * scaled(2)\nreturn -x",
            TRAINS + "def scaled(n, weight=weight):\n    return n * weight\n",
            "scaled could get",
        ),
        (to_functions, f"z = x.sqrt()\n{BRANCH}    return x * z\nreturn -x", TRAINS, "z could get"),
        (to_functions, f"w = x + 1\nz = w.log()\n{BRANCH}    return x * z\nreturn -x", TRAINS, "z could get"),
        (to_functions, f"z = torch.zeros(3)\nz[0] = y\n{BRANCH}    return x * z\nreturn -x", TRAINS, "z could get"),
        (
            drop_the_test,
            "with torch.no_grad():\n    if (x < 0).any():  # here\n        x = x.masked_fill(x < 0, 0)\nreturn x",
            "",
            "lose the gradient",
        ),
        (
            drop_the_shortcut,
            "global last\n" + SHORTCUT.format("x") + "last = x.where(keep, 0)\nreturn last",
            "",
            "its function alone",
        ),
        (run_every_round, "step = 0.1\n" + LOOP.format("step = step / 3\n    x = x * step") + "return x", "", "Python"),
        (run_every_round, LOOP.format("x = y") + "x.add_(1)", "", "later write"),
        (run_every_round, LOOP.format("x = max(x, y, key=y.rank)") + "return x", "", "effect"),
        (
            always_work,
            "low = x < 0\nif low.any():  # here\n    x[low] = x[low].mul(y).to(torch.float32)",
            TRAINS,
            "zero gradient",
        ),
        (
            always_work,
            "low = x < 0\nif low.any():  # here\n    x[low] = counted(x[low])",
            "def counted(x):\n    global count\n    count += 1\n    return x\n",
            "effect even for an empty",
        ),
        (always_work, "z = y\n" + TWO_GUARDS + "return z", "", "effect even for an empty"),
        (
            always_work,
            (
                "z = y\nlow = x < 0\nfor _ in y:\n    y = z\n    if low.any(): "
                " # here\n        z = x[low]\n        x[low] = z\n"
            ),
            "",
            "effect even for an empty",
        ),
        (
            run_every_round,
            LOOP.format("x = halved(x)") + "return x",
            "@json.counted\ndef halved(x):\n    return x / 2\n",
            "may have an effect",
        ),
        (for_all_rows, ROWS.format("len(x)", ": lengths[i]", "-torch.rand(())"), "", "not a constant"),
        (hoist, "return json.loads('[]')  # here", "", "share one container"),
        (keep_the_flag, "a = bool(x.sum() > 0)  # here\nb = a\nreturn x if b is True else y", "", "not only tested"),
        (
            keep_the_flag,
            "a = x.sum() > 0\nb = a.item()  # here\na.logical_not_()\nreturn x if b else y",
            "",
            "in place",
        ),
    ],
)
def test_the_edit_is_refused(tmp_path, rewrite, body, after, reason):
    with pytest.raises(NotApplicable, match=reason):
        edited(tmp_path, rewrite, program(body, after))


@pytest.mark.parametrize(
    ("rewrite", "body"),
    [
        (
            drop_the_test,
            "low = x < 0\nif low.any():  # here\n    x = torch.where(low, x.new_full((), x[low].max()), x)",
        ),
        (drop_the_shortcut, SHORTCUT.format("(x,)") + "return x.where(keep, 0)"),
        (drop_the_shortcut, SHORTCUT.format("None") + "return keep"),
        (twin, "return any(x > x.min()) + any(y > y.min())  # here"),
        (twin, "return np.ceil(x.size(0) / 2).astype(int)  # here"),
        (hoist, "return x * len(sys.argv) * np.sqrt(len(sys.argv))  # here"),
        (hoist, "for index in np.ndindex(2, 3):  # here\n    x = x + y[index]"),
        (hoist, "return x + np.genfromtxt('offsets.csv')  # here"),
        (for_all_rows, ROWS.format("*y.shape", ": lengths[i]", "0")),
    ],
)
def test_no_edit_is_proposed(tmp_path, rewrite, body):
    assert edited(tmp_path, rewrite, program(body)) is None
