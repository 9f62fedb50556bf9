"""Edits to a dump's files take effect inside `debug()`, and nowhere else."""

import os
import sys

import pytest
import torch
from stepping.dumps import edit, files_run, insert, line_with, only, said_to_run
from support import index_of, names, python, write
from torch._dynamo.utils import counters

from torchglass import debug, prepare_debug

TRANSFORMED, GRAPH = "__transformed_code_0_for_triple.py", "*Captured*.py"


def triple(x):
    return x * 3


def call():
    return torch.compile(triple, backend="eager")(torch.ones(1)).item()


@pytest.fixture
def recorded(dump):
    with prepare_debug(dump):
        assert call() == 3
    return dump


def add_ten(file):
    edit(file, r"return graph_out_0\[0\]", r"\g<0> + 10")


def test_edits_at_the_pause_and_between_calls(recorded, monkeypatch, capsys):
    frame, graph = recorded / TRANSFORMED, only(recorded, GRAPH)
    generated = frame.read_text()
    monkeypatch.setattr(sys, "breakpointhook", lambda: add_ten(frame))
    with debug():
        assert call() == 13
        for factor in (4, 5):  # Neither the size changes nor, in so short a time, the date.
            edit(graph, r"l_x_ \* \d", f"l_x_ * {factor}")
            assert call() == 10 + factor
        frame.write_text(generated)
        assert call() == 5
    assert call() == 3
    assert [line for line in capsys.readouterr().err.splitlines() if " runs " in line] == [
        f"torchglass: {frame} runs with your edits.",
        *[f"torchglass: {graph} runs with your edits."] * 2,
        f"torchglass: {frame} runs as it was generated.",
    ]


@pytest.mark.parametrize("pattern", [TRANSFORMED, GRAPH])
def test_an_added_breakpoint_stops_there_and_an_added_helper_is_not_compiled(recorded, monkeypatch, pattern):
    file, stops = only(recorded, pattern), []
    insert(file, "return", "breakpoint(); seen.append(describe(torch.ones(2)))")
    helpers = "import sys\nseen = sys.modules['builtins'].__dict__['_seen']\ndef describe(t): return (t * 2).tolist()\n"
    file.write_text(file.read_text() + helpers)
    monkeypatch.setattr("builtins._seen", seen := [], raising=False)
    monkeypatch.setattr(sys, "breakpointhook", lambda: stops.append((f := sys._getframe(1), f.f_lineno)))
    before, frames = set(globals()), counters["frames"]["ok"]
    with debug():
        call()
    frame, number = stops[1]
    assert (frame.f_code.co_filename, number) == (str(file), line_with(file, r"breakpoint\(\)"))
    assert seen == [[2, 2]]
    assert (set(globals()), counters["frames"]["ok"]) == (before, frames)


def test_a_backward_edited_after_its_forward_ran(dump):
    compiled, x = torch.compile(triple, backend="aot_eager"), torch.ones(1, requires_grad=True)
    with prepare_debug(dump):
        compiled(x).backward()
    with debug():
        result = compiled(x)
        edit(only(dump, "*Backward*"), "tangents_1, 3", "tangents_1, 7")
        assert torch.autograd.grad(result, x)[0] == 7
    assert torch.autograd.grad(compiled(x), x)[0] == 3


@pytest.mark.parametrize(
    ("pattern", "old", "new", "message"),
    [
        (TRANSFORMED, "return", "return )", "SyntaxError at {file}:{line}: unmatched ')'"),
        (GRAPH, "return", " return", "IndentationError at {file}:{line}: unexpected indent"),
        (GRAPH, "return", "break;", "SyntaxError at {file}:{line}: 'break' outside loop"),
        (GRAPH, "return", "\0", "null bytes"),
        (TRANSFORMED, r"triple\(x\)", "triple(x, y)", "must take the arguments ('x',)"),
        (GRAPH, "l_x_:", "other:", "it must keep its forward, with the same parameters"),
        (TRANSFORMED, r"\Z", "1 / 0", "loading it raised ZeroDivisionError"),
        (TRANSFORMED, r"\Z", "call = None", "it defines call, and the program has a global of that name"),
    ],
)
def test_a_faulty_edit_is_named_and_the_original_runs_until_it_is_mended(recorded, capsys, pattern, old, new, message):
    file = only(recorded, pattern)
    generated, line = file.read_text(), line_with(file, "^ +return")
    edit(file, rf"(?<!: ){old}", new)  # Not in a comment that quotes the program.
    with debug():
        for _ in range(2):
            assert files_run(call, recorded) == (3, said_to_run(recorded) - {file.name})
        file.write_text(generated)
        assert files_run(call, recorded) == (3, said_to_run(recorded))
    (said,) = (line for line in capsys.readouterr().err.splitlines() if "takes no breakpoints" in line)
    assert said.startswith(f"torchglass: {file} ") and said.endswith("The original code runs in its place.")
    assert message.format(file=file, line=line) in said


def link_to_a_copy(file):
    file.symlink_to(file.rename(file.with_name("mine.txt")))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda file: file.chmod(0o664), "others may write to it"),
        (lambda file: file.chmod(0o646), "others may write to it"),
        (lambda file: file.parent.chmod(0o777), "others may write to its folder"),
        (lambda file: os.chown(file, 65534, -1), "it belongs to user 65534"),
        (lambda file: os.chown(file.parent, 65534, -1), "its folder belongs to user 65534"),
        (link_to_a_copy, "it is a link"),
        (lambda file: file.unlink(), "it cannot be read"),
    ],
)
def test_an_edit_that_another_user_could_have_made_does_not_run(recorded, capsys, spoil, message):
    add_ten(recorded / TRANSFORMED)
    try:
        spoil(recorded / TRANSFORMED)
    except PermissionError:
        pytest.skip("only root can give a file away")
    with debug():
        assert call() == 3
    assert message in capsys.readouterr().err


def test_a_generous_umask_does_not_keep_edits_from_running(dump):
    before = os.umask(0o002)
    try:
        with prepare_debug(dump):
            call()
    finally:
        os.umask(before)
    add_ten(dump / TRANSFORMED)
    with debug():
        assert call() == 13


def test_what_a_later_recording_wrote_under_the_same_name_is_not_taken_for_an_edit(recorded, capsys):
    def quadruple(x):
        return x * 4

    quadruple.__code__ = quadruple.__code__.replace(co_name="triple")
    with prepare_debug(recorded):
        torch.compile(quadruple, backend="eager")(torch.ones(1))
    for _ in range(2):
        with debug():
            assert call() == 3
        assert "a later recording replaced it" in capsys.readouterr().err
        add_ten(recorded / TRANSFORMED)


def test_an_edit_runs_in_front_of_source_that_was_installed(dump):
    with prepare_debug(dump, run_source=True):
        call()
    add_ten(dump / TRANSFORMED)
    with debug():
        assert call() == 13
    assert call() == 3


def test_an_edit_to_a_file_that_does_not_run_is_pointed_out(dump, capsys):
    with prepare_debug(dump, stage="aot"):
        call()
    with debug():
        insert(only(dump, GRAPH), "return", "breakpoint()")
    assert f"{only(dump, GRAPH)} has your edits. It does not run. Its first lines" in capsys.readouterr().err


@pytest.mark.slow
def test_edits_last_from_run_to_run_until_the_generated_text_changes(tmp_path):
    script = write(
        tmp_path / "script.py",
        """
        import os, torch, torchglass

        factor = int(os.environ["FACTOR"])
        scale = torch.compile(lambda x: x * factor, backend="eager")
        with torchglass.prepare_debug("dump", run_source=True):
            print(scale(torch.ones(1)).item())
        with torchglass.debug():
            print(scale(torch.ones(1)).item())
        """,
    )
    dump = tmp_path / "dump"
    assert python(script, cwd=tmp_path, FACTOR=2).stdout == "2.0\n2.0\n"
    frame, graph = only(dump, "__transformed*"), only(dump, GRAPH)
    generated = frame.read_text()
    add_ten(frame)
    insert(graph, "return", "print('graph')")
    edits = frame.read_text(), graph.read_text()

    same = python(script, cwd=tmp_path, FACTOR=2)
    assert same.stdout == "2.0\ngraph\n12.0\n"
    assert all(f"{file} runs with your edits" in same.stderr for file in (frame, graph))
    assert only(dump, "__transformed*.orig").read_text() == generated
    assert f"take effect wherever the file runs in `debug()`:\n\n- [`{graph.name}`]" in index_of(dump)

    changed = python(script, cwd=tmp_path, FACTOR=5)
    assert changed.stdout == "5.0\n15.0\n", "only the graph has the factor in it"
    successor = only(dump, "*Captured*.new.py")
    assert f"{graph} has your edits. The generated text has changed since you edited it" in changed.stderr
    assert successor.name in said_to_run(dump) and "* 5" in successor.read_text()
    assert (frame.read_text(), graph.read_text()) == edits
    assert names(dump, "*.orig") == [f"{frame.name}.orig"]


def test_edits_to_a_wrapper_and_to_its_kernel(dump, capfd):
    compiled = torch.compile(triple)
    with prepare_debug(dump):
        assert compiled(torch.ones(1)) == 3
    file = only(dump, "*kernel_0.py")
    with debug():
        insert(file, r"return \(buf0", "print('wrapper', buf0.item())")
        assert compiled(torch.ones(1)) == 3
        edit(file, r"\(3\.0\)", "(8.0)")
        assert compiled(torch.ones(1)) == 8
        edit(file, r"\(8\.0\)", "(8.0")
        assert compiled(torch.ones(1)) == 3
    assert compiled(torch.ones(1)) == 3
    out, err = capfd.readouterr()
    assert out == "wrapper 3.0\nwrapper 8.0\n"
    assert "loading it raised CppCompileError" in err and "expected" in err
