"""The option `stage`, and what each file says about whether it runs."""

import re

import pytest
import torch
from recording.programs import eager
from stepping.dumps import files_run, only, rows_of, said_to_run
from support import history_of, index_of, names, record, write
from torch._dynamo import output_graph

from torchglass import debug, prepare_debug

pytestmark = pytest.mark.filterwarnings("error:torchglass")


def refuses(graph, inputs):
    raise AssertionError("the program's backend was called")


def product(a, b):
    return a @ b


def train(compiled):
    a = torch.ones(2, 2, requires_grad=True)
    compiled(a, torch.ones(2, 2)).backward(torch.ones(2, 2))
    return a.grad.tolist()


def notice(file):
    return " ".join(re.findall(r"^# (.*)", "\n".join(file.read_text().splitlines()[:4]), re.MULTILINE))


@pytest.mark.parametrize(
    ("stage", "backend", "running"),
    [("captured", "eager", ["Captured_Graph"]), ("aot", "aot_eager", ["Backward_graph", "Forward_graph"])],
)
def test_a_stage_runs_in_place_of_the_programs_backend(dump, monkeypatch, stage, backend, running):
    monkeypatch.setenv("PYTHONBREAKPOINT", "0")
    compiled, unwrapped = torch.compile(product, backend=refuses), output_graph.OutputGraph.call_user_compiler
    with prepare_debug(dump, stage=stage):
        assert train(compiled) == train(product)
    assert output_graph.OutputGraph.call_user_compiler is unwrapped
    assert f"with the backend `{backend}`, which `stage` put in place of `refuses`" in index_of(dump)
    assert sorted(name.split(".")[1] for name in said_to_run(dump) if "compiled_fn" in name) == running
    with debug():
        assert files_run(lambda: train(compiled), dump) == (train(product), said_to_run(dump))
    with pytest.raises(torch._dynamo.exc.BackendCompilerFailed):
        compiled(torch.ones(3), torch.ones(3))


def test_a_stage_leaves_the_rest_of_the_programs_choices_alone(dump):
    def breaks(x):
        torch._dynamo.graph_break()

    with prepare_debug(dump, stage="aot"):
        with pytest.raises(torch._dynamo.exc.Unsupported):
            torch.compile(breaks, fullgraph=True)(torch.ones(1))
        torch.compile(product, dynamic=True)(torch.ones(3), torch.ones(3))
        torch.export.export(torch.nn.ReLU(), (torch.ones(1),), strict=True)
        assert torch.cond(torch.tensor(True), torch.exp, torch.sin, (torch.zeros(1),)) == 1
    assert "Sym(s" in only(dump, "*Forward*").read_text()
    replaced = [compile.started.replaced for compile in history_of(dump).compiles.values()]
    assert replaced == ["inductor", "inductor", None, None]


def test_an_unknown_stage_is_refused(dump):
    with pytest.raises(ValueError, match=r"stage must be 'captured' or 'aot'.* not 'joint'"):
        prepare_debug(dump, stage="joint")
    assert not dump.exists()


def test_the_flag_reaches_a_block_of_the_programs_own(tmp_path):
    program = "import torch, torchglass\nwith torchglass.prepare_debug('own'): torch.compile(torch.sin)(torch.ones(1))"
    run = record("--stage", "captured", write(tmp_path / "own.py", program), cwd=tmp_path)
    assert run.returncode == 0, run.stderr
    assert names(tmp_path / "own", "__compiled_fn*") == ["__compiled_fn_1.Captured_Graph.0.py"]


@pytest.mark.filterwarnings("ignore:dynamo_pgo force disabled")
def test_each_file_that_does_not_run_says_which_does_and_how_to_make_it_run(dump):
    compiled = torch.compile(product)
    with torch._inductor.config.patch(force_disable_caches=True), prepare_debug(dump):
        result = compiled(torch.ones(2, 2, requires_grad=True), torch.ones(2, 2))
        assert "which Inductor builds at the first backward()" in notice(only(dump, "*Backward*"))
        result.backward(torch.ones(2, 2))
    frame, forward, backward = (only(dump, pattern).name for pattern in ("__transformed*", "*kernel_0*", "*kernel_1*"))
    assert {name: runs for name, runs in rows_of(dump).items() if runs != "no"} == dict.fromkeys(
        (frame, forward, backward), "in debug()"
    )
    assert set(names(dump, "*.py")) == {*rows_of(dump), "full_code_for_product_0.py"}
    for name in rows_of(dump).keys() - said_to_run(dump):
        pattern = r'This file does not run: \S+kernel_\d.py .*record with stage="(\w+)" \(--stage \1\)'
        assert re.search(pattern, notice(dump / name)), name
    assert f'run: {forward} does. To make it run, record with stage="aot"' in notice(only(dump, "*Forward*"))
    assert f"run: {backward} does." in notice(only(dump, "*Backward*"))
    assert f"run: {backward} does. This stage cannot be made to run." in notice(only(dump, "*AFTER_POST_GRAD.1*"))
    assert f'{forward} and {backward} do. To make it run, record with stage="captured"' in notice(only(dump, "*Capt*"))
    assert f"does not run. {frame} does" in notice(only(dump, "full_code*"))
    assert "This file runs inside `with torchglass.debug():`" in notice(dump / backward)
    assert not [file for file in dump.glob("*.py") if re.search(r"graph id: \d", file.read_text())]


def test_a_graph_that_the_backend_does_not_keep_is_not_said_to_run(dump):
    with prepare_debug(dump):
        torch.compile(product, backend=lambda graph, inputs: lambda a, b: (a,))(torch.ones(1), torch.ones(1))
        with pytest.raises(torch._dynamo.exc.BackendCompilerFailed):
            torch.compile(lambda x: -x, backend=refuses)(torch.ones(1))
    assert said_to_run(dump) == {"__transformed_code_0_for_product.py"}
    assert sorted(notice(file).split(": ")[1].split(".")[0] for file in dump.glob("*Captured*")) == [
        "its compile left no code to call it",
        "what the backend made of it does, called from __transformed_code_0_for_product",
    ]


def test_the_story_shows_resume_functions_as_they_are_before_dynamo_compiles_them(dump):
    @torch.compiler.disable
    def outside(x):
        return x

    def interrupted(x, names):
        with torch.no_grad():
            size = len(names) + outside(1)
        for name in names:
            print(name, size)
        return x

    with prepare_debug(dump):
        eager(interrupted)(torch.ones(1), ["only"])
    story = only(dump, "full_code_for_interrupted_0.py").read_text()
    resumes = history_of(dump).functions[0].pieces
    assert not any(compile.transformed for key, compiles in resumes.items() if key is not None for compile in compiles)
    (name,) = re.findall(r"def (__resume_at_\w+_uncompiled)\(", story)
    body = story.partition(f"def {name}(")[2]
    assert f"return {name}(" in story and "UNVERIFIED" not in story
    assert re.search(r"with .*:\n(.*\n)* +size = ___stack\d \+ ___stack\d\n", body), "it resumes in mid-expression"
    assert "for name in names:\n" in body and "print(name, size)" in body
