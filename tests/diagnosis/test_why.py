import json
import os
import shutil
import sys

import pexpect
import pytest
from diagnosis.programs import command
from support import PATIENCE, python, record, write

import torchglass
from torchglass.diagnosis.detectors.changes import failed_guard
from torchglass.diagnosis.timing import by_phase
from torchglass.dump import events
from torchglass.dump.discovery import processes_in
from torchglass.formats.guard_failures import parse_guard_failure

FIELDS = {"kind", "function", "file", "line", "summary", "fix", "count", "seconds", "ranks", "rule", "column"}


def test_the_json_has_the_fields_of_a_finding(troubled):
    printed = json.loads(command("why", "--json", troubled.path).stdout)
    assert printed["format"] == 1
    for entry, finding in zip(printed["findings"], torchglass.load(troubled.path).findings, strict=True):
        assert {name: entry[name] for name in FIELDS} == {name: getattr(finding, name) for name in FIELDS}
        assert os.path.isabs(entry["file"])
        assert entry["related"] == [{"file": at.file, "line": at.line, "note": at.note} for at in finding.related]


def test_a_finding_has_its_column_and_its_other_lines_as_data(troubled):
    found = {(each.rule, each.line): each for each in troubled.findings}
    recompile, cut = found["value-changes", 14], found["print-call", 3]
    assert recompile.column == "        return x.sin() * len(self.phase)".index("phase") + 1
    assert [(at.file, at.line, at.note) for at in recompile.related] == [(recompile.file, 26, "assigns self.phase")]
    assert [(at.line, at.note) for at in cut.related] == [(21, "leads to model"), (18, "leads to log_it")]
    assert {each.column for each in torchglass.load(troubled.path.parent / "trace.log").findings} == {None}


@pytest.mark.parametrize(
    ("line", "points_at"),
    [("é = 'é'; x = x / x.max().item()  # item", "item()"), ("x = x.max().item() * x.min().item()", "x = x.max")],
)
def test_a_column_counts_characters_and_is_not_guessed(run, line, points_at):
    findings = run(f"@compile\ndef f(x):\n\tx = x + 1\n\t{line}\n\treturn x\nf(x)").findings
    assert {each.column for each in findings} == {f"\t{line}".index(points_at) + 1}


def test_what_runs_eagerly_comes_first_and_says_so(troubled):
    first, second, last = troubled.findings
    limit, loop = sorted((first, second), key=lambda finding: finding.kind, reverse=True)
    assert limit.summary == (
        "Net.forward recompiled 3 times, hit the recompile limit and now runs eagerly: "
        "self.phase changed: 'train-0', 'train-1', 'train-2', 'train-3' (assigned at program.py:26)"
    )
    assert (limit.line, limit.count, limit.function) == (14, 3, "Net.forward")
    assert loop.summary.endswith("It is inside a loop, so the whole of looped runs eagerly")
    assert "eagerly" not in last.summary


def test_a_break_counts_once_for_each_way_to_it_however_many_frames_report_it(troubled):
    (history,) = (process.history() for process in processes_in(troubled.path))
    assert sum(cut.place.line == 3 for compile in history.all_compiles for cut in compile.breaks) == 3
    (finding,) = (finding for finding in troubled.findings if finding.line == 3)
    assert (finding.function, finding.count) == ("log_it", 2)
    assert finding.details == ["call path: program.py:21 > model:18 > log_it:3, and 1 other"]


def test_a_healthy_program_gets_one_line(healthy):
    result = command("why", healthy.path)
    assert (result.exit_code, result.output.count("\n")) == (0, 1)
    assert result.output.startswith("No problems found: 1 frame compiled in")


def test_one_change_that_recompiles_several_frames_is_one_finding(run):
    dump = run(
        """
        @compile
        def f(x):
            y = x.sin()
            torch._dynamo.graph_break()
            z = y.flatten()
            torch._dynamo.graph_break()
            return z + 1
        f(x); f(torch.ones(5, 8))
        """
    )
    (finding,) = (finding for finding in dump.findings if finding.kind == "recompile")
    assert (finding.line, finding.count) == (4, 3)
    assert "2 more recompiles" in finding.details[-1]


def test_the_cause_is_taken_from_the_variant_that_came_closest(run):
    dump = run(
        """
        f = compile(lambda x: x + 1)
        f(x)
        with torch.no_grad(): f(x.double())
        f(x[None])
        """
    )
    assert sorted(finding.summary.partition(": ")[2] for finding in dump.findings) == [
        "grad mode changed from on to off",
        "x.dim() changed from 2 to 3",
    ]
    also = "also differs: x.dtype from float32 to float64. That alone can cause a recompile"
    assert [also] in [finding.details for finding in dump.findings]


def test_a_reset_is_no_recompile(run):
    dump = run("f = compile(lambda x: x + 1)\nf(x); torch.compiler.reset(); f(x[0])")
    assert dump.findings == torchglass.load(dump.path.parent / "trace.log").findings == []
    assert "2 frames" in command("why", dump.path.parent / "trace.log").output


def test_without_reasons_the_guards_give_the_cause(run, tmp_path):
    dump = run("def f(x, k):\n    return x * len(k)\nf = compile(f); f(x, 'a'); f(x, 'b')")
    lines = (dump.path / "events.jsonl").read_text().splitlines(keepends=True)
    (tmp_path / "events.jsonl").write_text("".join(line for line in lines if '"Recompiled"' not in line))
    assert [finding.summary for finding in torchglass.load(tmp_path).findings] == [
        "f recompiled once: k changed from 'a' to 'b'"
    ]


def test_the_guard_that_failed_is_found_among_a_variants_guards(troubled):
    (history,) = (process.history() for process in processes_in(troubled.path))
    first, second, *_ = (c for c in history.compiles.values() if c.started.function == len(history.functions) - 1)
    (failure,) = map(parse_guard_failure, second.reasons)
    assert first.of(events.Guards)[0].guards[failed_guard(failure, first)].text == "L['self'].phase == 'train-0'"


def test_phases_add_up_to_the_compile_time(run):
    dump = run("torch.compile(lambda x: x.sin(), backend='aot_eager')(x.requires_grad_()).sum().backward()")
    (compile,) = processes_in(dump.path)[0].history().compiles.values()
    phases = by_phase([compile])
    assert list(phases) == ["Dynamo", "guards", "backend", "AOTAutograd"]
    assert sum(phases.values()) == pytest.approx(compile.finished.seconds + compile.backward_finished.seconds)


def test_generation_is_explained_in_its_own_terms(run):
    pytest.importorskip("transformers")
    program = """
        from transformers import LlamaConfig, LlamaForCausalLM
        config = LlamaConfig(vocab_size=16, hidden_size=8, intermediate_size=8, num_hidden_layers=2,
                             num_attention_heads=1, eos_token_id=None, pad_token_id=0)
        model = LlamaForCausalLM(config).eval()
        plain, compiled = model.forward, compile(model.forward)
        model.forward = compiled
        model.generate(torch.tensor([[5, 6, 7]]), max_new_tokens=4)
    """
    findings = run(program).findings
    assert {(finding.function, finding.line) for finding in findings} == {("LlamaForCausalLM.forward", 8)}
    cache, prompt = sorted(findings, key=lambda finding: finding.summary)
    assert "cache is growing" in cache.summary and 'cache_implementation="static"' in cache.fix
    assert "from 3 to 1 (the first call has the whole prompt" in prompt.summary
    assert "assigned" not in prompt.summary + cache.summary

    choosing = "functools.wraps(plain)(lambda **kw: (plain if kw['input_ids'].shape[1] > 1 else compiled)(**kw))"
    fixed = program.replace("= compiled\n", f"= {choosing}\n").replace("=4)", "=4, cache_implementation='static')")
    assert run(fixed).findings == []


def test_caches_are_explained_and_the_advice_makes_them_hit(run, kernel_cache, monkeypatch):
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(kernel_cache))
    program = """
        from torch._inductor.custom_graph_pass import CustomGraphPass
        class Named(CustomGraphPass):
            def __call__(self, graph): pass
            def uuid(self): return "for the test of why"
        with torch._inductor.config.patch(post_grad_custom_post_pass=PASS):
            torch.compile(lambda x: x @ x.T)(x)
    """
    (bypass,) = run(program.replace("PASS", "lambda graph: None")).findings
    assert (bypass.kind, bypass.line) == ("cache_miss", 7)
    assert "bypassed" in bypass.summary and "custom pass" in bypass.summary and "uuid()" in bypass.fix

    cold = run(program.replace("PASS", "Named()"))
    (miss,) = cold.findings
    assert "missed Inductor's graph cache" in miss.summary and "TORCHINDUCTOR_CACHE_DIR" in miss.fix
    assert command("why", cold.path).output.count("\n") == 1
    warm = run(program.replace("PASS", "Named()"))
    assert warm.findings == []
    assert command("check", cold.path).exit_code == command("diff", cold.path, warm.path).exit_code == 0


def test_the_quoted_line_is_the_one_that_ran(run):
    dump = run("f = compile(lambda x: x + 1)\nf(x); f(x[0])")
    before = command("why", dump.path).output
    (dump.path.parent / "program.py").write_text("something = 'else'\n" * 5)
    assert command("why", dump.path).output == before
    (dump.path.parent / "program.py").unlink()
    assert command("why", dump.path).output == before


def test_a_programs_text_cannot_steer_the_terminal(run):
    dump = run(
        "f = compile(lambda x, k: x * len(k))  # [bold red]\x1b[2J[/]\nf(x, '[/bad]'); f(x, '\\x1b]0;title\\x07')",
        name="[link=a]\x1b[31m.py",
    )
    arguments = ["-m", "torchglass", "why", str(dump.path)]
    shown = pexpect.run(" ".join([sys.executable, *arguments]), timeout=PATIENCE, env={"TERM": "xterm"}).decode()
    assert "\x1b[1;36m" in shown
    for text in (shown, command("why", dump.path).output):
        assert "[/bad]" in text and "[bold red]" in text and "[link=a]" in text
        assert not any(code in text for code in ("\x1b[2J", "\x1b]", "\x07", "\x1b[31m"))


def test_many_findings_fit_a_screen_unless_all_are_asked_for(run):
    dump = run("@compile\ndef f(x):\n" + "    x = x + 1; print()\n" * 10 + "f(x)")
    assert command("why", dump.path).output.count("fix:") == 8
    assert "--all shows 2 more" in command("why", dump.path).output
    assert command("why", "--all", dump.path).output.count("fix:") == 10


def test_reading_needs_no_torch(troubled, tmp_path):
    write(tmp_path / "torch.py", "raise ImportError('there is no torch here')")
    shutil.copytree(troubled.path, tmp_path / "torchglass_dump")
    log = troubled.path.parent / "trace.log"
    for arguments, status in [(["why"], 0), (["why", log], 0), (["check"], 1), (["diff", log, log], 0)]:
        result = python("-m", "torchglass", *arguments, cwd=tmp_path)
        assert (result.returncode, result.stderr) == (status, "")


def test_record_ends_with_a_summary(tmp_path):
    program = "import torch\nf = torch.compile(lambda x: x + 1, backend='eager')\nf(torch.ones(2)); f(torch.ones(2, 2))"
    result = record("-o", "my dump", write(tmp_path / "job.py", program), cwd=tmp_path)
    assert "torchglass: job.py:2  <lambda> recompiled once: x.dim() changed from 1 to 2" in result.stderr
    assert "torchglass why 'my dump'" in result.stderr
    assert result.stdout == ""
