"""Causes that need more than a rule's example: one finding for a cause, the user's terms, and what is normal."""

import re
from pathlib import Path

import pytest
import torch
from diagnosis.programs import command, only
from support import before_torch, record, run_script, write

import torchglass
from torchglass.diagnosis.findings import is_harmless, is_normal
from torchglass.dump import events
from torchglass.dump.codec import encode
from torchglass.dump.reader import Record

TRACES = Path(__file__).parents[3] / "shared" / "traces"


def test_the_recompiles_that_follow_from_a_break_are_a_part_of_it_and_still_count(run):
    dump = run("""
        history = []
        @compile
        def f(x):
            history.append(x.sum().item())
            return x * 2
        for n in range(4): f(x * n)
    """)
    finding = only(dump)
    assert (finding.rule, finding.line) == ("tensor-item", 5)
    assert re.search(r"which caused \d+ recompiles", finding.details[-1])
    assert command("check", dump.path, "--max-recompiles", "1").exit_code == 1


def test_a_number_that_decides_a_branch_is_not_to_be_captured(run):
    finding = only(
        run("""
        @compile
        def f(x):
            n = x.sum().item()
            y = x + 1
            if n > 0:
                y = y * 2
            return y
        f(x)
    """)
    )
    assert "capture_scalar_outputs" not in finding.fix and "at line 6" in finding.fix
    assert 6 in [at.line for at in finding.related]


def test_a_counter_that_is_tested_is_not_to_be_made_a_tensor(run):
    finding = only(
        run("""
        class Net(torch.nn.Module):
            def forward(self, x):
                return x * 2 if self.step % 2 == 0 else x + 1
        net = Net(); f = compile(net)
        for net.step in range(3): f(x)
    """)
    )
    assert "`self.step % 2 == 0`, as a bool" in finding.fix


def test_a_setting_that_is_in_force_is_not_advised(run):
    finding = only(
        run("""
        @compile(dynamic=True)
        def f(x):
            return x + 1
        for n in (3, 1): f(torch.ones(n))
    """)
    )
    assert "dynamic=True" not in finding.fix


def test_equal_sizes_in_the_first_call_are_warned_of_with_dynamic(run):
    program = "f = compile(lambda x: x + 1)\nfor size in ((4, 4), (6, 4)): f(torch.ones(size))"
    assert "use_duck_shape = False" in only(run(program)).fix


def test_a_size_that_a_parameter_fixes_names_the_setting_for_parameters(run):
    finding = only(
        run("""
        f = compile(lambda u, p: u * p)
        for n in (2, 3, 4): f(torch.ones(n), torch.nn.Parameter(torch.ones(n)))
    """)
    )
    assert "force_parameter_static_shapes" in finding.fix


def test_a_table_that_grows_is_to_be_built_for_the_largest_input(run):
    findings = run("""
        class Rope(torch.nn.Module):
            def forward(self, x):
                if len(x) > self.longest:
                    self.longest = len(x)
                return x * self.longest
        rope = Rope(); rope.longest = 0; f = compile(rope, dynamic=True)
        for n in (3, 3, 5): f(torch.ones(n))
    """).findings
    assert any("largest input" in finding.fix for finding in findings)


def test_what_is_normal_is_listed_last_and_fails_no_check(run):
    dump = run("""
        net = torch.nn.Dropout(); f = compile(lambda x: net(x) + 1)
        f(x); net.eval()
        with torch.no_grad(): f(x)
    """)
    assert is_normal(only(dump)) and only(dump).rule == "train-and-eval"
    assert "normal: " in command("why", dump.path).output and "No problems found" in command("why", dump.path).output
    assert command("check", dump.path).exit_code == 0


def test_a_variant_from_before_the_recording_can_be_the_nearest(dump):
    f = torch.compile(lambda x, name: x * len(name), backend="eager", dynamic=False)
    f(torch.ones(2), "a")
    with torchglass.prepare_debug(dump) as recorded:
        f(torch.ones(3, dtype=torch.float64), "bb")
        f(torch.ones(2), "ccc")
    assert any("name changed from 'a' to 'ccc'" in finding.summary for finding in recorded.findings)


def test_an_empty_reason_is_no_guess(run, tmp_path):
    recorded = run("f = compile(lambda x: x + 1)\nf(x); f(x.double())")
    header = (recorded.path / "events.jsonl").read_bytes().splitlines(keepends=True)
    lines = [
        encode(events.Recompiled(event.compile, ("0/0: ",))) if isinstance(event, events.Recompiled) else line
        for line, event in zip(header, Record(recorded.path), strict=True)
    ]
    (tmp_path / "events.jsonl").write_bytes(
        b"".join(line if isinstance(line, bytes) else line.encode() for line in lines)
    )
    finding = only(torchglass.load(tmp_path))
    assert finding.summary.endswith("PyTorch gave no reason")
    assert finding.details == ["also differs: x.dtype from float32 to float64. That alone can cause a recompile"]


def test_record_why_and_the_index_agree(troubled):
    frames = re.search(r"(\d+) frames compiled", command("why", troubled.path).output)[1]
    index = (troubled.path / "index.md").read_text()
    assert f"{frames} compiled frames" in index
    assert index.split("\n\n")[1].startswith("3 findings") and "[value-changes]" in index.split("\n\n")[2]


@pytest.mark.parametrize(
    ("program", "rules"),
    [
        ("g = compile(lambda x: x.sin())\ncompile(lambda x: g(x) + 1)(x)", []),
        ("import copy\nnet = compile(torch.nn.Tanh()); net(x); copy.deepcopy(net)", []),
        ("torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,))", []),
        ("net = compile(torch.nn.Tanh())\nnet.eval()", ["never-called"]),
        ("def f(x): return x + 1\ng = torch.compile(f)\nf(x)", ["result-dropped"]),
        ("f = compile(torch.sin)\nwith torch.compiler.set_stance('force_eager'): f(x); f(x)\nf(x)", ["eager-stance"]),
    ],
)
def test_only_what_was_never_used_is_not_compiled(run, program, rules):
    findings = [finding for finding in run(program).findings if finding.kind == "not_compiled"]
    assert [finding.rule for finding in findings] == rules
    assert all(finding.count == 2 for finding in findings if finding.rule == "eager-stance")


def test_a_wrapper_is_as_it_was_after_its_first_call(dump):
    with torchglass.prepare_debug(dump):
        called, uncalled = (torch.compile(torch.nn.Tanh(), backend="eager") for _ in range(2))
        called(torch.ones(2))
        hooks = list(called.dynamo_ctx.enter_exit_hooks)
    plain = torch.compile(torch.nn.Tanh(), backend="eager").dynamo_ctx.enter_exit_hooks
    assert len(hooks) == len(uncalled.dynamo_ctx.enter_exit_hooks) == len(plain)


def test_an_exception_of_the_programs_own_is_no_compile_error(tmp_path):
    write(
        tmp_path / "p.py",
        "import torch\nf = torch.compile(lambda x, i: x[i] + 1, backend='eager')\nf(torch.ones(2), torch.tensor([5]))",
    )
    assert record("p.py", cwd=tmp_path).returncode == 1
    assert torchglass.load(tmp_path / "torchglass_dump").findings == []


def test_an_error_that_the_program_catches_has_the_users_deepest_line(run):
    finding = only(
        run("""
        layer = torch.nn.Linear(3, 2)
        def inner(x):
            return layer(x)
        try: compile(lambda x: inner(x + 1))(x)
        except Exception: pass
    """)
    )
    assert (finding.rule, finding.line) == ("invalid-operation", 4)


@pytest.mark.skipif(not TRACES.exists(), reason="tlparse's sample logs are not here")
def test_a_draft_export_names_what_it_assumed():
    (finding,) = torchglass.load(TRACES / "export.log").findings
    assert (finding.rule, finding.line, finding.related[0].line) == ("data-dependent-condition", 279, 269)


def test_a_skip_of_cuda_graphs_has_its_reason_and_line(run):
    if before_torch("2.13"):
        pytest.skip("the reason is not in the metrics")
    finding = only(run("def f(x):\n    return x @ x.T\ntorch.compile(f, backend='cudagraphs')(x)"))
    assert (finding.kind, finding.line) == ("cudagraph_skip", 3) and "cpu device" in finding.summary


def test_dtensor_placements_and_the_hooks_of_fsdp(tmp_path):
    script = write(
        tmp_path / "p.py",
        """
        import torch, torchglass
        from torch.distributed.fsdp import fully_shard
        from torch.distributed.tensor import DTensor, Replicate, Shard, init_device_mesh
        from torch.testing._internal.distributed.fake_pg import FakeStore
        torch.distributed.init_process_group("fake", rank=0, world_size=2, store=FakeStore())
        mesh = init_device_mesh("cpu", (2,))
        with torchglass.prepare_debug("dump"):
            f = torch.compile(lambda t: t * 2, backend="eager")
            f(DTensor.from_local(torch.ones(4, 4), mesh, [Replicate()]))
            f(DTensor.from_local(torch.ones(2, 4), mesh, [Shard(0)]))
            net = fully_shard(torch.nn.Sequential(torch.nn.Linear(8, 8)), mesh=mesh)
            torch.compile(net, backend="eager")(torch.ones(8))
    """,
    )
    assert run_script(script, cwd=tmp_path).returncode == 0
    findings = torchglass.load(tmp_path / "dump").findings
    assert [(finding.rule, is_normal(finding)) for finding in findings] == [
        ("dtensor-placements", False),
        ("fsdp-hooks", True),
    ]


@pytest.mark.slow
def test_diff_names_the_part_of_the_cache_key_that_changed_and_why_the_blocks_to_compile(tmp_path):
    write(
        tmp_path / "p.py",
        """
        import sys, torch
        net = torch.nn.Sequential(*(torch.nn.Linear(4, 4) for _ in range(6)))
        with torch.no_grad():
            torch.compile(net, options={"size_asserts": sys.argv[1] == "a"})(torch.ones(4, 4))
    """,
    )
    for name in "ab":
        assert (
            record("-o", name, "p.py", name, cwd=tmp_path, TORCHINDUCTOR_CACHE_DIR=tmp_path / "cache").returncode == 0
        )
    assert "inductor_config[size_asserts] was True in A and False in B" in " ".join(
        command("diff", tmp_path / "a", tmp_path / "b").output.split()
    )
    assert "6 equal blocks of self" in command("why", tmp_path / "a").output


FINE_TUNE = """
    import torch
    from transformers import BertConfig, BertForSequenceClassification, Trainer, TrainingArguments
    config = BertConfig(vocab_size=50, hidden_size=16, num_hidden_layers=1, num_attention_heads=2, intermediate_size=24)
    model = BertForSequenceClassification(config)
    rows = [{"input_ids": torch.arange(3, 8 + n % 11), "labels": n % 2} for n in range(22)]
    def collate(rows):
        ids = torch.nn.utils.rnn.pad_sequence([row["input_ids"] for row in rows], batch_first=True)
        labels = torch.tensor([row["labels"] for row in rows])
        return {"input_ids": ids, "attention_mask": (ids > 0).long(), "labels": labels}
    options = dict(per_device_train_batch_size=4, num_train_epochs=1, eval_strategy="epoch", report_to=[])
    arguments = TrainingArguments("out", torch_compile=True, torch_compile_backend="eager", use_cpu=True, **options)
    Trainer(model, arguments, train_dataset=rows, eval_dataset=rows[:10], data_collator=collate).train()
"""


@pytest.mark.slow
def test_a_fine_tune_under_trainer_is_advised_in_its_terms_until_nothing_recompiles(tmp_path):
    pytest.importorskip("accelerate")

    def advice(program, **variables):
        write(tmp_path / "train.py", program)
        assert record("train.py", cwd=tmp_path, **variables).returncode == 0
        return " ".join(finding.fix for finding in torchglass.load(tmp_path / "torchglass_dump").findings)

    assert "ACCELERATE_DYNAMO_USE_DYNAMIC=true" in advice(FINE_TUNE)
    dynamic = {"ACCELERATE_DYNAMO_USE_DYNAMIC": "true"}
    assert "config.problem_type to 'single_label_classification'" in advice(FINE_TUNE, **dynamic)
    typed = FINE_TUNE.replace(
        "    rows =", "    model.config.problem_type = 'single_label_classification'\n    rows =", 1
    )
    assert advice(typed, **dynamic) == ""


def test_the_loop_of_pytorchs_own_optimizer_is_not_blamed_on_the_user(dump):
    weights = [torch.ones(1, requires_grad=True) for _ in range(40)]
    sum(weights).backward()
    with torchglass.prepare_debug(dump) as recorded:
        torch.compile(torch.optim.Adagrad(weights).step, backend="eager")()
    assert "large_graph" not in [each.kind for each in recorded.findings]


DECORATED = """
import functools
def passes_on(function):
    @functools.wraps(function)
    def wrapper(*args):
        return function(*args) + 1
    return wrapper
def first(x): return x.sin()
def second(x): return x.cos()
def third(x): return x.tan()
steps = [compile(passes_on(each)) for each in (first, second, third)]
"""


@pytest.mark.parametrize(("limit", "is_normal"), [(2, False), (3, True)])
def test_functions_under_one_decorator_are_a_problem_only_at_the_limit(run, limit, is_normal):
    with torch._dynamo.config.patch(recompile_limit=limit):
        (finding,) = run(DECORATED + "for step in steps: step(x)").findings
    assert (finding.rule, finding.count) == (
        "shared-wrapper",
        2,
    ) and "recompiled it for second, third" in finding.summary
    assert ("hit the recompile limit at third" not in finding.summary) == is_harmless(finding) == is_normal


def test_a_decorated_function_is_compared_with_its_own_variants(run):
    findings = run(DECORATED + "steps[0](x); steps[1](x.double()); steps[0](x.double())").findings
    (own,) = (each for each in findings if each.rule != "shared-wrapper")
    assert own.summary.startswith("first recompiled once") and "float32 to float64" in own.summary
