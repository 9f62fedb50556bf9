"""Programs that look like a rule's case and are not, so that its usual advice would be useless or do harm."""

import pytest
from diagnosis.programs import only
from support import history_of, write

from torchglass.diagnosis.findings import is_harmless


@pytest.mark.parametrize(
    ("setting", "line", "is_fixed"),
    [
        (False, "x[mask] = token", False),
        (True, "x[mask] = token", True),
        (False, "x = torch.where(mask[:, None], token, x)", True),
    ],
)
def test_a_masked_write_that_only_the_backend_gives_up_on_is_found_at_its_line(run, setting, line, is_fixed):
    dump = run(f"""
        token = torch.ones(8, requires_grad=True)
        @torch.compile(backend="aot_eager")
        def f(x, mask):
            x = x * 2
            x[~mask] = 0
            {line}
            return x.sin()
        with torch._dynamo.config.patch(capture_dynamic_output_shape_ops={setting}):
            f(x, torch.arange(4) > 1)
    """)
    if is_fixed:
        assert not [each for each in dump.findings if not is_harmless(each)]
    else:
        finding = only(dump)
        assert (finding.rule, finding.line, finding.count) == ("data-dependent-shape", 7, 1)
        assert "The backend gave up on the graph, so the whole of f runs eagerly" in finding.summary
        assert "capture_dynamic_output_shape_ops" in finding.fix and "torch.where" in finding.fix


@pytest.mark.parametrize(
    ("line", "wrong"),
    [
        ("return first(each.sum() for each in x)", "random-generator"),
        ("return [x[n, : x[n].sum().long().item()] for n in range(len(x))]", "tensor-loop"),
    ],
)
def test_a_generator_or_a_range_beside_a_break_is_not_its_cause(run, line, wrong):
    dump = run(f"""
        import itertools
        def first(items):
            return next(itertools.filterfalse(lambda each: each != each, iter(items)))
        @compile
        def f(x):
            {line}
        f(x)
    """)
    assert dump.findings and wrong not in [each.rule for each in dump.findings]


def test_a_packed_sequence_is_explained_with_its_module(run):
    dump = run("compile(lambda x: torch.nn.utils.rnn.pack_padded_sequence(x + 1, [4] * 8))(x)")
    assert only(dump).rule == "rnn-module" and "packed sequence" in only(dump).fix


def test_a_context_manager_made_by_a_python_generator_is_no_random_generator(run):
    finding = only(
        run("""
        @compile
        def f(x):
            with torch.backends.cudnn.flags(enabled=False):
                return x + 1
        f(x)
        """)
    )
    assert finding.rule == "context-manager" and "torch.backends.cudnn.flags(enabled=False) cannot" in finding.summary


def test_a_function_is_not_said_to_run_eagerly_when_only_its_decorator_does(run):
    dump = run("""
        def tidy(function):
            @functools.wraps(function)
            def wrapper(*args):
                try:
                    return function(*args)
                finally:
                    tidy.calls = 1
            return wrapper
        @compile
        @tidy
        def f(x):
            x = x.sin()
            print("between")
            return x.cos()
        f(x)
    """)
    history = history_of(dump.path)
    assert [compile.made_code for compile in history.compiles.values()] == [False, True, True]
    assert only(dump).rule == "print-call" and "eagerly" not in only(dump).summary


@pytest.mark.parametrize(
    ("body", "advice"),
    [
        ("return x + n if n > 1 else x", "pass dynamic=True"),
        ("return sum(x for _ in range(n))", "the line that needs n as a constant is in blocks"),
    ],
)
def test_a_number_that_a_library_branches_on_gets_no_advice_to_edit_the_library(run, tmp_path, body, advice):
    library = write(tmp_path / "site-packages" / "blocks" / "ops.py", f"def f(x, n):\n    {body}\n")
    dump = run(f"""
        import runpy
        f = compile(runpy.run_path({str(library)!r})["f"])
        for n in (2, 3, 4): f(x, n)
    """)
    assert advice in only(dump).fix


def test_what_an_early_return_skips_is_the_other_side_of_its_branch(run):
    finding = only(
        run("""
        kept = []
        @compile
        def f(x):
            if not x.isfinite().all():
                return None
            kept.append(x * 2)
        f(x)
        """)
    )
    assert "take this decision outside" in finding.fix


LIBRARY = """
def block(x, bias):
    return x.sin() if bias is None else x + bias

def stack(x):
    for bias in (None, x):
        print("this leaves the loop to Python")
        x = block(x, bias)
    return x
"""


def test_what_a_library_passes_to_itself_is_not_the_users_to_change(run, tmp_path):
    library = write(tmp_path / "site-packages" / "blocks" / "ops.py", LIBRARY)
    dump = run(f"import runpy\ncompile(runpy.run_path({str(library)!r})['stack'])(x)")
    (finding,) = [each for each in dump.findings if each.kind == "recompile"]
    assert finding.fix.startswith("blocks makes these calls") and "ops.py:7 calls it" in finding.details[0]


@pytest.mark.parametrize(("rate", "rules"), [("0.5", ["optimizer-setting"]), ("torch.tensor(0.5)", [])])
def test_the_rate_that_an_optimizer_passes_on_to_its_function_is_its_setting(run, rate, rules):
    dump = run(f"""
        weight = torch.ones(4, requires_grad=True)
        weight.grad = torch.ones(4)
        optimizer = torch.optim.Adafactor([weight], lr={rate})
        schedule = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.5)
        update = compile(lambda: optimizer.step())
        for _ in range(2):
            update()
            schedule.step()
    """)
    assert [each.rule for each in dump.findings if each.kind == "recompile" and "lr " in each.summary] == rules


@pytest.mark.slow
def test_the_cache_that_generate_fills_is_not_to_be_set_beforehand(run):
    dump = run("""
        from transformers import T5Config, T5ForConditionalGeneration
        config = T5Config(vocab_size=20, d_model=8, d_ff=8, d_kv=4, num_layers=1, num_heads=2, decoder_start_token_id=0)
        model = T5ForConditionalGeneration(config).eval()
        model.forward = compile(model.forward)
        model.generate(torch.tensor([[5, 6, 7]]), min_new_tokens=2, max_new_tokens=2)
    """)
    assert [each.rule for each in dump.findings if each.kind == "recompile"] == ["generation-prompt"]


@pytest.mark.parametrize(("start", "rules"), [("1e-4", ["value-changes"]), ("torch.tensor(1e-4)", [])])
def test_a_float_that_is_guarded_inside_a_sum_is_still_that_float(run, start, rules):
    dump = run(f"""
        class Running(torch.nn.Module):
            def forward(self, x):
                self.count += len(x)
                return x / self.count
        model = Running()
        model.count = {start}
        model.compile(backend="aot_eager")
        for _ in range(4): model(x)
    """)
    found = [each for each in dump.findings if not is_harmless(each)]
    assert [each.rule for each in found] == rules
    assert all(each.count == 3 and "self.count" in each.summary and "in a tensor" in each.fix for each in found)


def test_a_table_of_results_that_fills_on_demand_is_to_be_done_without(run):
    dump = run("""
        tables = {}
        @compile
        def f(x, key):
            if key not in tables:
                tables[key] = torch.arange(8)
            return x + tables[key]
        for key in "abba": f(x, key)
    """)
    assert "compute the item in every call, and do without tables" in [each.fix for each in dump.findings]


def test_a_test_for_none_is_no_branch_on_a_number(run):
    dump = run("""
        class Schedule:
            at = 1
        @compile
        def f(x, schedule):
            if schedule.at is None:
                return x
            return x[schedule.at]
        schedule = Schedule()
        for schedule.at in (1, 2, 3): f(x, schedule)
    """)
    assert "outcome" not in only(dump).fix


def test_the_input_of_a_later_layer_is_not_to_be_detached(run):
    dump = run("""
        weight = torch.ones(8, requires_grad=True)
        def layer(x):
            return x * weight
        @compile
        def f(x):
            for _ in range(2):
                x = layer(x)
                print("this leaves the loop to Python")
            return x
        f(x)
    """)
    (finding,) = [each for each in dump.findings if each.kind == "recompile"]
    assert finding.fix.startswith("leave x as it is, and remove the graph break")


def test_two_models_that_are_both_sequential_share_code_whatever_differs_first(run):
    dump = run("""
        from torch import nn
        generator, critic = nn.Sequential(nn.Linear(8, 6), nn.ReLU()), nn.Sequential(nn.Linear(6, 1), nn.Tanh())
        compile(critic)(compile(generator)(x).detach())
    """)
    assert only(dump).rule == "shared-module-code"


def test_evaluation_is_normal_however_many_frames_the_breaks_have_made(run):
    dump = run("""
        @compile
        def f(x):
            x = x + 1
            print("one")
            x = x + 2
            print("two")
            return x + 3
        f(x)
        with torch.no_grad(): f(x)
    """)
    assert [each.rule for each in dump.findings if each.kind == "recompile"] == ["train-and-eval"]


def test_a_single_token_is_not_simply_to_be_padded(run):
    finding = only(run("f = compile(lambda tokens: tokens + 1)\nf(x), f(torch.ones(4, 1))"))
    assert "Decoding one token at a time needs that variant" in finding.fix


def test_a_number_that_is_tested_and_computed_with_is_needed_for_both(run):
    dump = run("""
        @compile(dynamic=False)
        def f(x, rate):
            if rate > 0:
                return x * rate
            return x
        for rate in (1, 2, 3): f(x, rate)
    """)
    assert "the outcome of `rate > 0` as a bool, and rate as a tensor" in only(dump).fix
