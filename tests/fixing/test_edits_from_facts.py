"""Edits that depend on what Dynamo held, so that their programs have to run."""

import runpy
import textwrap
import time

import pytest
import torch
from diagnosis.programs import record_program

from torchglass.diagnosis.findings import edits_of
from torchglass.fixing.files import Files

TRAINS = "def train(loss):\n    loss.backward()\n"


def edits_in(folder, source, rule):
    return edits_of(next(each for each in record_program(folder, source).findings if each.rule == rule))


def results(folder, edit):
    """Run the program without the compiler, and then with the edit. Return the globals of the second run."""
    with torch.compiler.set_stance("force_eager"):
        expected = runpy.run_path(str(folder / "program.py"))["results"]
    (patched := folder / "patched.py").write_bytes(Files(time.time() + 1).edited([edit])[edit.file])
    with torch._dynamo.config.patch(error_on_recompile=True, allow_rnn=False):
        scope = runpy.run_path(str(patched), {"whole": True})
    torch.compiler.reset()
    torch.testing.assert_close(scope["results"], expected)
    return scope


def with_a_float(body, call="step(x.clone(), 0.1 * n + 0.1)"):
    compiled = 'step = torch.compile(step, backend="aot_eager")'
    return f"seen = set()\ndef step(x, rate):\n{textwrap.indent(body, '    ')}\n{compiled}\nresults = []\n" + (
        f"for n in range(3):\n    results.append({call})\n"
    )


@pytest.mark.parametrize(
    "source",
    [
        with_a_float("rest = 1 - rate\nreturn torch.lerp(x, x.sin(), rest).clamp(max=rate)"),
        with_a_float("return x.add_(x.cos(), alpha=-rate)", "step(x.half(), rate=0.25 * n + 0.25)"),
    ],
    ids=["through a variable", "as alpha"],
)
def test_a_float_that_changes_is_passed_as_a_tensor(tmp_path, source):
    (edit,) = (each for each in edits_in(tmp_path, source, "value-changes").found if "as a tensor" in each.what)
    assert len(results(tmp_path, edit)["results"]) == 3


@pytest.mark.parametrize(
    "use",
    ["x ** rate", "x * torch.tensor(rate)", "x * (seen.add(rate) is None)", "x * round(rate)", "x.clamp(0, rate)"],
)
def test_a_float_stays_where_a_tensor_would_act_otherwise(tmp_path, use):
    edits = edits_in(tmp_path, with_a_float(f"return ({use}).clamp(max=rate)"), "value-changes")
    assert not [each for each in edits.found if "as a tensor" in each.what]
    assert "line 4 needs rate as a number" in edits.obstacle


@pytest.mark.parametrize(
    "compiled",
    ["functools.partial(step, x)", "lambda y, other: torch._dynamo.graph_break() or [step(y, other * 2) for _ in 'a']"],
)
def test_an_argument_is_not_taken_for_that_of_another_function(tmp_path, compiled):
    source = f"""
        def step(x, rate, other=1.0):
            torch._dynamo.graph_break()
            return x.clamp(max=rate)
        f = torch.compile({compiled}, backend="aot_eager")
        for n in range(3):
            f({"0.1 * n + 0.1" if "partial" in compiled else "x"}, 0.1 * n + 0.1)
    """
    findings = [each for each in record_program(tmp_path, source).findings if each.kind == "recompile"]
    assert findings and not [each for each in findings if "scalar_tensor" in each.fix and "rate" in each.fix]


BRANCH = """
@torch.compile(backend="eager", fullgraph="whole" in globals())
def f(x, weights, how):
    x = x * 2
    if x.sum() > 0:
        x = x.sin() * weights if how == "sine" else x.tanh() * weights
    return x
x.requires_grad_()
results = [f(x * sign, torch.full((8,), 3.0, requires_grad={}), "sine") for sign in (1, -1)]
"""


@pytest.mark.parametrize("how", ["torch.cond", "torch.where"])
def test_a_branch_of_a_training_program_is_rewritten_if_what_one_side_reads_needs_no_gradient(tmp_path, how):
    (edit,) = (
        each for each in edits_in(tmp_path, TRAINS + BRANCH.format(False), "tensor-branch").found if how in each.what
    )
    scope = results(tmp_path, edit)
    assert "raises if weights needs a gradient" in edit.caveat
    with pytest.raises(RuntimeError), torch.compiler.set_stance("force_eager"):
        scope["f"](scope["x"], torch.ones(8, requires_grad=True), "sine")


def test_it_is_left_if_that_needs_a_gradient(tmp_path):
    edits = edits_in(tmp_path, TRAINS + BRANCH.format(True), "tensor-branch")
    assert not edits.found and "weights could get a zero gradient" in edits.obstacle


def test_a_setting_is_made_in_the_thread_that_needs_it(tmp_path):
    source = """
        from concurrent.futures import ThreadPoolExecutor
        f = compile(lambda x: torch.ones(int(x.sum().long().item())).sum() + x)
        def work():
            y = f(x)
            return y, torch._dynamo.config.capture_scalar_outputs
        with ThreadPoolExecutor() as pool:
            results, is_set = pool.submit(work).result()
    """
    (edit,) = edits_in(tmp_path, source, "tensor-item").found
    with torch._dynamo.config.patch(capture_scalar_outputs=False):
        assert "in the thread that makes the call" in edit.what and edit.needs_a_run
        assert results(tmp_path, edit)["is_set"]


ASSERTS = """
def load():
    try:
        return open("weights")
    except {}:
        return None
@torch.compile(backend="eager", fullgraph="whole" in globals())
def f(x):
    assert x.long().max().item() <= 5
    return x + 1
results = load() or f(x)
"""


def test_an_assert_on_a_number_is_captured_unless_a_handler_could_tell(tmp_path):
    (edit,) = edits_in(tmp_path, ASSERTS.format("Exception"), "tensor-item").found
    with torch._dynamo.config.patch(capture_scalar_outputs=False):
        f = results(tmp_path, edit)["f"]
        with pytest.raises(RuntimeError, match="<= 5"):
            f(torch.full((4, 8), 6.0))
    assert not edits_in(tmp_path / "other", ASSERTS.format("(OSError, AssertionError)"), "tensor-item").found


def test_a_value_that_is_returned_beside_the_numbers_does_not_count_as_them(tmp_path):
    source = """
        def route(x):
            return x * 2, x.long().sum(1).tolist()
        @compile
        def f(x):
            y, sizes = route(x)
            if y.dim() > 1:
                y = y.flatten()
            return y.split(sizes)
        f(x)
    """
    assert "capture_scalar_outputs" in edits_in(tmp_path, source, "tensor-tolist").found[0].what


def test_a_recurrent_module_is_traced_with_its_setting(tmp_path):
    source = """
        torch.manual_seed(0)
        rnn = torch.nn.GRU(8, 2)
        results = torch.compile(lambda x: rnn(x)[0].tanh(), backend="eager", fullgraph="whole" in globals())(x)
    """
    (edit,) = edits_in(tmp_path, source, "rnn-module").found
    assert edit.caveat and results(tmp_path, edit)["results"].shape == (4, 2)
