"""`torchglass debug`, with pdb on a terminal and with gdb."""

import re
import shutil

import pytest
from stepping.dumps import edit, insert, line_with, only
from stepping.terminals import MODEL, Terminal, stop_in
from support import names, python, write

COMMAND = ("-m", "torchglass", "debug")


def debug(*arguments, commands=(), cwd, **variables):
    typed = [word for command in commands for word in ("-c", command)]
    return python(*COMMAND, *typed, *arguments, cwd=cwd, **variables)


def stops_in(output):
    """Each stop in generated code: the kind of file, the first word of the line, and the first note under it."""
    return re.findall(r"^> .*(?:\d\.|__)(\w+)[.\d]*\.py\(.*\n-> (\w+).*\n   (.*? of \S+:\d+)", output, re.MULTILINE)


@pytest.fixture
def model(tmp_path):
    return shutil.copy(MODEL, tmp_path / "model.py")


def test_a_breakpoint_on_the_users_line_stops_in_inductors_wrappers(tmp_path, model, kernel_cache):
    with Terminal(*COMMAND, model, cwd=tmp_path, TORCHINDUCTOR_CACHE_DIR=kernel_cache) as pdb:
        assert stop_in(pdb.opening) == "model.py"
        assert pdb.say("p 'torch' in __import__('sys').modules") == "False\n"
        pdb.say("break model.py:12")
        forward = pdb.say("continue")
        assert stops_in(forward) == [("kernel_0", "cpp_fused_mul_sum_0", "forward of model.py:12")]
        assert re.search(r"model.py:12: h = h \* h\n +model.py:13: return h.sum\(\)\n", forward), (
            "one kernel, two lines"
        )
        assert pdb.say("p primals_1.shape") == "torch.Size([4, 8])\n"
        assert "transformed code of model.py:11: if h.sum() > -100:" in pdb.say("where")
        assert stops_in(pdb.say("continue"))[0][::2] == ("kernel_1", "backward of model.py:12")
        assert pdb.say("p tangents_1") == "tensor(1.)\n"
        output, status = pdb.finish()
    result, finding, _, conclusion = output.splitlines()
    assert (result, status) == ("done 2.7747", 0)
    assert finding.startswith("torchglass: model.py:11  graph break")
    assert conclusion.startswith("torchglass: recorded 2 compiled frames")
    assert "Provenance" not in only(tmp_path / "torchglass_dump", "*_1.kernel_0.py").read_text(), "no line has moved"


def test_commands_step_through_a_stage_forward_and_backward(tmp_path, model):
    commands = ["tbreak 10", "break 11", "continue", "next", "p mm.shape", "continue", "clear 2"]
    commands += ["return", "step", "step", "step", "break model.py:10", "continue", "p tangents_1.shape", "continue"]
    run = debug("--stage", "aot", model, commands=commands, cwd=tmp_path)
    assert stops_in(run.stdout) == [
        ("Forward_graph", "mm", "forward of model.py:10"),
        ("Forward_graph", "tanh", "forward of model.py:10"),
        ("Forward_graph", "sum_1", "forward of model.py:11"),
        ("Backward_graph", "tanh_backward", "backward of model.py:10"),
    ]
    after_the_graph = re.findall(r"^> .*/(\S+)\(\d+\)", run.stdout.partition("--Return--")[2], re.MULTILINE)[1:4]
    assert after_the_graph == ["__transformed_code_0_for_model.py"] * 3, "PyTorch's wrappers are stepped over"
    assert run.stdout.count("\ntorch.Size([4, 8])\n") == 2
    assert run.stdout.endswith("done 2.7747\n") and run.returncode == 0


NET = """
    import sys, torch

    class Net(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(2, 2)

        def forward(self, x, mode):
            scale = len(mode)
            x = self.layer(x)
            if x.shape[0] > 4:
                x = x + 1
            return halve(x) * scale

    def halve(x):
        return x / 2

    net = torch.compile(Net(), backend="eager", dynamic=True)
    for rows, mode in [(3, "a"), (6, "a"), (6, "bb")]:
        net(torch.ones(rows, 2), mode)
    sys.exit(int(sys.argv[1]))
"""


def test_inlined_calls_conditions_guards_and_breakpoints_that_cannot_hit(tmp_path):
    write(tmp_path / "net.py", NET)
    commands = ["guards", "break 9", "break 10, l_x_.shape[0] == 3", "break halve", "ignore 3 2", "break 21"]
    commands += ["continue", "guards", "continue", "guards", "continue", "guards", "continue"]
    run = debug("-o", "my dump", "net.py", 7, commands=commands, cwd=tmp_path)
    assert "No compiled code has been seen to run yet." in run.stdout
    assert stops_in(run.stdout) == [
        ("Captured_Graph", "x", "captured graph of net.py:10"),
        ("Captured_Graph", "truediv", "captured graph of net.py:13"),
    ]
    assert re.search(r"net.py:13: return halve\(x\) \* scale\n +net.py:16: return x / 2\n", run.stdout)
    assert "ran: __transformed_code_0_for_forward.py\n  It is the only variant." in run.stdout
    verdict = (
        "Net.forward (net.py:8):\n"
        "  variant 2 (compile 0/2) ran: __transformed_code_2_for_forward.py\n"
        "  variant 0 (compile 0/0) did not: this guard failed: mode == 'a'\n"
        "      net.py:9: scale = len(mode)\n"
        "  variant 1 (compile 0/1) did not: this guard failed: mode == 'a'\n"
    )
    assert run.stdout.count(verdict) == 2, "inside the call, and after it"
    assert re.search(r"breakpoint 1 at net.py:9 was never hit: no generated code .* line 10\.\n", run.stderr)
    assert run.returncode == 7 and "my dump/index.md" in run.stderr


def test_guards_names_the_one_size_condition_that_failed(tmp_path):
    (tmp_path / "link").symlink_to(write(tmp_path / "real/net.py", NET).parent)
    run = debug("link/net.py", 7, commands=["break net.py:12", "continue", "guards", "restart", "quit"], cwd=tmp_path)
    assert re.search(r"variant 0 .* did not: this guard failed: .*x.size\(\)\[0\] <= 4\n", run.stdout)
    assert "cannot restart" in run.stdout
    assert run.returncode == 0 and "Traceback" not in run.stderr


@pytest.mark.slow
def test_edits_and_breakpoints_in_the_dump_hold_from_the_first_call(tmp_path, model):
    dump = tmp_path / "torchglass_dump"
    python("-m", "torchglass", "record", model, cwd=tmp_path, BACKEND="eager")
    frame, first, second = only(dump, "*_for_model.py"), *sorted(dump.glob("*Captured*"))
    insert(frame, "if ", "breakpoint()")
    breakpoints = [f"break {first.name}:{line_with(first, 'matmul:')}", f"break {dump.name}/{second.name}:2"]
    with Terminal(*COMMAND, model, cwd=tmp_path, BACKEND="eager") as pdb:
        assert not first.exists()
        assert all("Breakpoint" in pdb.say(command) for command in breakpoints)
        stop = pdb.say("continue")
        assert stop_in(stop) == first.name and f"{frame} runs with your edits" in stop
        assert "transformed code of model.py:11" in pdb.say("continue")
        assert "It is the only variant" in pdb.say("guards")
        edit(frame, r"breakpoint\(\)", "return x.sum() * 0 + 42")
        pdb.say("break model.py:20")
        pdb.say("continue")
        assert pdb.say("p model(torch.randn(4, 8), w)") == f"torchglass: {frame} runs with your edits.\ntensor(42.)\n"
        output, status = pdb.finish()
    assert "never hit: that line has no code" in output and status == 0


def test_a_module_that_raises_gets_a_post_mortem_and_keeps_its_status(tmp_path):
    write(tmp_path / "job/__init__.py", "")
    write(tmp_path / "job/fails.py", "import sys\nprint(sys.argv[1:])\nsecret = 5\n{}['key']")
    run = debug("-m", "job.fails", "-c", "own", commands=["continue", "p secret", "continue"], cwd=tmp_path)
    assert stop_in(run.stdout) == "fails.py"
    assert "['-c', 'own']\n" in run.stdout and run.stdout.endswith("\n5\n")
    assert "KeyError: 'key'\ntorchglass: the program raised" in run.stderr and run.returncode == 1


def test_a_step_enters_compiled_code_and_a_post_mortem_begins_at_the_operation_that_failed(tmp_path):
    program = """
        import torch
        pick, x, i = torch.compile(lambda x, i: x[i], backend="aot_eager"), torch.ones(3), torch.tensor([7])
        pick(x, i)
    """
    run = debug(write(tmp_path / "pick.py", program), commands=["until 3", "step", "c", "p arg1_1"], cwd=tmp_path)
    assert stop_in(run.stdout.partition("--Call--")[2]).startswith("__transformed"), "a step passes over the compiler"
    assert stops_in(run.stdout)[-1] == ("Forward_graph", "index", "forward of pick.py:2")
    assert "\ntensor([7])\n" in run.stdout and run.returncode == 1


def test_stepping_off_the_end_ends_the_program_and_children_are_not_debugged(tmp_path):
    script = write(tmp_path / "parent.py", "import os, sys\nos.system(sys.executable + ' -c \"print(1 + 1)\"')")
    run = debug(script, commands=["next", "next", "step"], cwd=tmp_path)
    assert set(re.findall(r"^> (.*)\(\d+\)", run.stdout, re.MULTILINE)) == {str(script)}
    assert "2" in run.stdout.split() and "(Pdb)" not in run.stdout and run.returncode == 0


needs_gdb = pytest.mark.skipif(not shutil.which("gdb"), reason="gdb is not on PATH")


@needs_gdb
@pytest.mark.slow
def test_gdb_stops_in_a_kernel_with_its_source_and_its_values(tmp_path, model, kernel_cache):
    commands = ["print in_out_ptr0[0]", "delete", "continue"]
    run = debug("--gdb", model, commands=commands, cwd=tmp_path, TORCHINDUCTOR_CACHE_DIR=kernel_cache)
    assert re.search(r"Breakpoint 1(\.1)?, kernel \(in_out_ptr0=0x", run.stdout)
    assert re.search(r'^\d+\textern "C" +void +kernel\(float\* in_out_ptr0', run.stdout, re.MULTILINE)
    assert "$1 = 1.2155" in run.stdout, "the first element of x @ w"
    assert "done 2.7747" in run.stdout and run.returncode == 0


@needs_gdb
def test_gdb_exits_as_the_program_did_and_says_when_there_was_no_kernel(tmp_path):
    run = debug(
        "--gdb", write(tmp_path / "two words.py", "import sys; sys.exit(len(sys.argv[1]))"), "a $b", cwd=tmp_path
    )
    assert run.returncode == 4
    assert "no CPU kernel" in run.stdout + run.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "name a script, or a module after -m"),
        (["absent.py"], "no script 'absent.py'"),
        (["--", "sh"], "Only a Python script or module"),
        (["--stage", "joint", "ran.py"], "'captured', 'aot'"),
        (["--gdb", "--stage", "aot", "ran.py"], "Leave out one of the two"),
        (["--gdb", "ran.py"], "--gdb needs gdb"),
    ],
)
def test_bad_usage_gets_one_message_before_anything_runs(tmp_path, arguments, message):
    write(tmp_path / "ran.py", "print('ran')")
    run = debug(*arguments, cwd=tmp_path, **({"PATH": tmp_path} if "needs gdb" in message else {}))
    assert (run.returncode, run.stdout) == (2, "")
    assert message in run.stderr and "Traceback" not in run.stderr
    assert names(tmp_path) == ["ran.py"]
