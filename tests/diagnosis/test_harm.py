"""Advice that did harm, or went round in circles, and problems that were silent."""

import pytest
from diagnosis.programs import only
from support import record, write

import torchglass
from torchglass.diagnosis.findings import is_harmless, is_normal, runs_eagerly


def test_flags_that_multiply_are_not_expected_once_the_limit_is_hit(run):
    findings = run("""
        import itertools
        f = compile(lambda x, a, b, c: x + (1 if a else 2) + (3 if b else 4) + (5 if c else 6))
        with torch._dynamo.config.patch(recompile_limit=4):
            for flags in itertools.product((True, False), repeat=3): f(x, *flags)
    """).findings
    assert runs_eagerly(findings[0]) and "recompile_limit = " in findings[0].fix
    assert "its compiled variants differ in b (2 values), c (2 values)" in findings[0].details
    assert not any("expected" in each.fix or is_normal(each) for each in findings)


def test_a_flag_does_not_explain_what_a_counter_causes(run):
    finding = only(
        run("""
        f = compile(lambda x, flag, name: x * (2 if flag else 3) * len(name))
        for n in range(1, 6): f(x, n % 2 == 0, "a" * n)
    """)
    )
    assert finding.count == 4 and "name changed: 'a', 'aa'" in finding.summary


def test_a_state_that_has_the_size_of_the_batch_is_no_growing_cache(run):
    findings = run("""
        class Net(torch.nn.Module):
            def forward(me, x):
                before, me.last = me.last, x * 2
                return x + before.sum()
        net = Net(); net.last = x + 1; f = compile(net)
        for n in (6, 3, 5): f(torch.ones(n, 8))
    """).findings
    assert findings and not any("largest" in each.fix for each in findings)


def test_none_is_not_to_be_replaced_by_zeros(run):
    finding = only(
        run("f = compile(lambda x, scale: x + 1 if scale is None else x * scale)\nf(x + 1, None); f(x + 1, x + 1)")
    )
    assert "zeros" not in finding.fix and "one variant each" in finding.fix


LIBRARY = """
import torch
class Rotary(torch.nn.Module):
    _frequencies = None
    def forward(self, x):
        if self._frequencies is None:
            self._frequencies = torch.arange(x.shape[1])
        return x * self._frequencies
"""


def test_a_librarys_private_state_is_to_be_left_alone(run, tmp_path):
    library = write(tmp_path / "site-packages" / "blocks" / "rotary.py", LIBRARY)
    finding = only(run(f"import runpy\nf = compile(runpy.run_path({str(library)!r})['Rotary']())\nf(x), f(x)"))
    assert finding.fix.startswith("self._frequencies is the state of blocks, so leave it as it is")


@pytest.mark.parametrize(
    ("use", "advice"),
    [
        ("x * 2 if count(x) > 3 else x", "for a branch"),
        ("x[: count(x)]", "for a size"),
        ("kept.append(count(x))", "store or log it"),
    ],
)
def test_a_number_is_followed_out_of_its_helper(run, use, advice):
    finding, *_ = run(
        f"kept = []\ndef count(x):\n    return (x > 0).sum().item()\ndef f(x):\n    return {use}\ncompile(f)(x)"
    ).findings
    assert finding.rule == "tensor-item" and advice in f"{finding.summary} {finding.fix}"


def test_a_loop_inside_a_compiled_model_needs_its_function_disabled_and_that_is_then_normal(run):
    program = """
        def cell(state):
            return (state * 0.9).sin().add(0.1)
        def scan(state):
            for _ in range(40):
                state = cell(state)
            return state
        compile(lambda x: scan(x + 1) * 2)(x)
    """
    assert "put @torch.compiler.disable on scan" in only(run(program)).fix
    followed = program.replace("def cell", "@compile\n        def cell").replace(
        "def scan", "@torch.compiler.disable\n        def scan"
    )
    assert [(each.rule, is_harmless(each)) for each in run(followed).findings] == [("disabled-function", True)]


def test_a_helper_that_keeps_books_is_one_finding_that_its_general_rule_ignores_too(run):
    program = """
        totals, counts = {}, []
        def note(name, value):
            totals[name] = value.item()
            counts.append(value.tolist())
        def f(x):
            note("sum", x.sum())
            return x * 2
        f = compile(f)
        for _ in range(3): f(x)
    """
    assert only(run(program)).rule == "bookkeeping-call"
    assert run(program.replace(".item()", ".item()  # torchglass: ignore[tensor-item]")).findings == []


def test_weights_that_miss_by_the_prefix_are_found_where_they_are_loaded(run):
    program = """
        net = compile(torch.nn.Linear(8, 2)); net(x)
        torch.nn.Linear(8, 2).load_state_dict(net.state_dict(), strict=False)
    """
    assert (only(run(program)).rule, run(program.replace("net.state", "net._orig_mod.state")).findings) == (
        "prefixed-names",
        [],
    )


def test_backward_can_be_traced_by_the_setting_that_the_advice_names(run):
    program = (
        "w = torch.ones(8, requires_grad=True)\nwith torch._dynamo.config.patch(trace_autograd_ops={}): "
        "compile(lambda: (w * x).sum().backward())()"
    )
    assert (
        "trace_autograd_ops = True" in only(run(program.format(False))).fix and not run(program.format(True)).findings
    )


def test_a_helper_on_one_line_is_followed_too(run):
    finding, *_ = run(
        "def mode(x): return x.item()\ndef f(x, m):\n    return x * 2 if mode(m) == 1 else x\ncompile(f)(x, "
        "torch.tensor(1))"
    ).findings
    assert "plain Python int" in finding.fix


def test_a_position_that_is_checked_and_is_a_size_is_not_to_be_made_a_tensor(run):
    finding = only(
        run("""
        cache = torch.nn.Module(); cache.at = 2
        @compile
        def f(x, cache):
            assert cache.at < 9
            return torch.arange(cache.at, cache.at + 2) + x[0, :2]
        for cache.at in (2, 3, 4): f(x, cache)
    """)
    )
    assert "allow_unspec_int_on_nn_module" in finding.fix and "tensor" not in finding.fix


def test_a_method_that_compiles_its_own_variable_is_told_to_compile_in_place(run):
    finding = only(
        run("""
        class Net(torch.nn.Module):
            def forward(self, x):
                return x + 1
            def prepare(self):
                self = torch.compile(self)
                self.eval()
        Net().prepare()
    """)
    )
    assert finding.rule == "result-dropped" and "with self.compile()" in finding.fix


def test_a_checkpoint_that_is_refused_for_the_prefix_is_explained(tmp_path):
    source = "import torch\nnet = torch.nn.Linear(1, 1)\nnet.load_state_dict(torch.compile(net).state_dict())"
    write(tmp_path / "p.py", source)
    assert record("p.py", cwd=tmp_path).returncode == 1
    assert (torchglass.load(tmp_path / "torchglass_dump").findings[0].rule) == "prefixed-names"


def test_a_backend_that_gives_up_does_not_move_a_break_to_the_end_of_the_graph(run):
    finding = only(
        run("""
        def f(a, b):
            out, mask = torch.zeros_like(a), a > b
            out[mask] = a[mask] - b[mask]
            return out + a
        f = torch.compile(f, backend="aot_eager")
        for n in (2, 3, 4): f(torch.arange(6.0, requires_grad=True) * 1, torch.full((6,), float(n)))
    """)
    )
    assert finding.code.startswith("out[mask]")


def test_a_length_that_depends_on_data_is_not_called_a_condition(run):
    finding = only(
        run("""
        @torch.compile(backend="eager", fullgraph=True)
        def f(picks):
            return sum(count for count in picks.bincount())
        try: f(torch.tensor([0, 1, 1]))
        except Exception: pass
    """)
    )
    assert "a plain Python integer" in finding.summary and "always true" not in finding.fix
