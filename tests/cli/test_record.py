import contextlib
import json
import os
import signal
import subprocess
import sys

import pexpect
import pytest
from support import PATIENCE, history_of, index_of, names, python, record, wait_until, write

import torchglass

COMPILES = """
import torch

@torch.compile(backend="eager")
def double(x):
    return x * 2
"""
SELF_PORTRAIT = """
import os, sys
print(__name__, sys.argv, sys.path, sys.flags, "torch" in sys.modules, "torchglass" in sys.modules, sorted(globals()))
print(input(), file=sys.stderr) if sys.stdin.isatty() else None
"""


@pytest.mark.parametrize("program", [["tools/me.py"], ["-m", "tools.me"], ["-mtools.me"]])
def test_the_program_sees_what_python_would_show_it(tmp_path, program):
    write(tmp_path / "tools/me.py", SELF_PORTRAIT)
    arguments = [*program, "-o", "x", "--help", "--", "-m", "two words"]
    alone, watched = python(*arguments, cwd=tmp_path), record(*arguments, cwd=tmp_path)
    assert (watched.returncode, watched.stdout) == (0, alone.stdout)
    assert watched.stderr == "torchglass: nothing was compiled. torchglass_dump/index.md lists the likely reasons.\n"
    assert "when it is first called" in index_of(tmp_path / "torchglass_dump")


def test_a_script_that_raises_keeps_its_traceback_and_its_dump(tmp_path):
    write(tmp_path / "fails.py", COMPILES + "import os; os.chdir('/')\nprint(double(torch.ones(1)))\n{}['key']")
    alone, watched = python("fails.py", cwd=tmp_path), record("-o", "my dump", "fails.py", cwd=tmp_path)
    ours = "torchglass: recorded 1 compiled frame of 1 function, all verified. Start at my dump/index.md\n"
    assert (watched.returncode, watched.stdout, watched.stderr) == (1, alone.stdout, alone.stderr + ours)
    assert all(map(json.loads, (tmp_path / "my dump/events.jsonl").read_text().splitlines()))
    assert "ended with `KeyError`" in index_of(tmp_path / "my dump")
    assert [frame.runs for frame in history_of(tmp_path / "my dump").transformed] == [False]


def test_a_command_with_several_processes_and_a_sitecustomize_of_its_own(tmp_path):
    write(tmp_path / "site/sitecustomize.py", "GREETING = 'hello'")
    write(tmp_path / "job.py", COMPILES + "import sitecustomize\nprint(sitecustomize.GREETING, double(torch.ones(1)))")
    shell = '"$0" job.py; "$0" -c pass; "$0" job.py; exit 7'
    run = record("--run-source", "--", "sh", "-c", shell, sys.executable, cwd=tmp_path, PYTHONPATH=tmp_path / "site")
    assert (run.returncode, run.stdout) == (7, "hello tensor([2.])\n" * 2)
    assert "2 compiled frames of 2 functions, all verified, in 2 processes" in run.stderr
    dump = tmp_path / "torchglass_dump"
    assert names(dump, "process_*") == ["process_1"]
    assert [frame.runs for frame in history_of(dump / "process_1").transformed] == [True]
    assert "[process_1](process_1/index.md)" in index_of(dump)

    assert record("--", "true", cwd=tmp_path).returncode == 0
    assert names(dump) == ["events.jsonl", "index.md"]


@pytest.mark.parametrize("first", ["torch._inductor.compile_fx", "functorch.compile"])
def test_recording_waits_for_the_part_of_pytorch_that_imports_dynamo(tmp_path, first):
    write(tmp_path / "job.py", f"import {first}" + COMPILES + "double(torch.ones(1) / 0)")
    run = record("--provenance", "--numerics", "nan", "job.py", cwd=tmp_path)
    assert run.returncode == 0 and "not record" not in run.stderr
    assert [finding.kind for finding in torchglass.load(tmp_path / "torchglass_dump").findings] == ["nonfinite"]


def test_torchrun_gives_each_rank_a_folder(tmp_path):
    write(tmp_path / "train.py", COMPILES + "double(torch.ones(1))")
    launcher = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d", "--local-addr=127.0.0.1"]
    run = record("--", sys.executable, *launcher, "--rdzv-endpoint=127.0.0.1:0", "train.py", cwd=tmp_path)
    assert run.returncode == 0, run.stderr
    dump = torchglass.load(tmp_path / "torchglass_dump").path
    assert names(dump) == ["events.jsonl", "index.md", "rank_0", "rank_1"]
    assert "[rank_0](rank_0/index.md), [rank_1](rank_1/index.md)" in index_of(dump)
    assert [len(history_of(dump / f"rank_{rank}").transformed) for rank in (0, 1)] == [1, 1]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_reaches_the_program_and_ends_both_alike(tmp_path, number):
    write(tmp_path / "waits.py", "import time\nprint('ready', flush=True)\ntime.sleep(600)")
    command = [sys.executable, "-m", "torchglass", "record", "waits.py"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, start_new_session=True) as process:
        try:
            assert process.stdout.readline() == b"ready\n"
            process.send_signal(number)
            process.communicate(timeout=60)  # Returns only once the program, too, has let go of the pipe.
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
    assert process.returncode == -number


def test_ctrl_c_at_a_terminal_arrives_once(tmp_path):
    write(
        tmp_path / "counts.py",
        """
        import signal, time
        presses = []
        signal.signal(signal.SIGINT, lambda *_: presses.append(1))
        print(input("name? ").upper())
        while not presses:
            time.sleep(0.01)
        time.sleep(0.5)
        print("presses:", len(presses))
        """,
    )
    arguments = ["-m", "torchglass", "record", "counts.py"]
    with contextlib.closing(pexpect.spawn(sys.executable, arguments, cwd=tmp_path, timeout=PATIENCE)) as terminal:
        terminal.expect_exact("name? ")
        terminal.sendline("ada")
        terminal.expect_exact("ADA")
        terminal.sendintr()
        terminal.expect_exact("presses: 1")
        terminal.expect(pexpect.EOF)
    assert terminal.exitstatus == 0


def test_a_second_job_leaves_a_running_ones_files_alone(tmp_path):
    write(tmp_path / "job.py", COMPILES + "double(torch.ones(1))\nimport sys; sys.stdin.read()")
    dump = tmp_path / "torchglass_dump"
    with subprocess.Popen([sys.executable, "-m", "torchglass", "record", "job.py"], cwd=tmp_path, stdin=-1) as first:
        wait_until(lambda: names(dump, "full_code*"))
        second = record("job.py", cwd=tmp_path)
        first.communicate(timeout=PATIENCE)
    assert "Start at torchglass_dump/process_1/index.md" in second.stderr
    assert len(history_of(dump).transformed) == len(history_of(dump / "process_1").transformed) == 1


def test_ranks_that_another_machine_finished_meanwhile_are_kept(tmp_path):
    write(tmp_path / "job.py", COMPILES + "double(torch.ones(1))")
    elsewhere = 'env -u TORCHGLASS_RUN RANK=1 "$0" -m torchglass record job.py'
    assert record("--", "sh", "-c", f'{elsewhere}; RANK=0 "$0" job.py', sys.executable, cwd=tmp_path).returncode == 0
    dump = tmp_path / "torchglass_dump"
    assert [len(history_of(dump / f"rank_{rank}").transformed) for rank in (0, 1)] == [1, 1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "name a script, a module after -m, or a command after --"),
        (["--"], "name a script"),
        (["-o"], "requires an argument"),
        (["--run-sauce", "ran.py"], "--run-source"),
        (["absent.py"], "no script 'absent.py'"),
        (["sh"], "put `--` first"),
        (["-m", "absent.module"], "no module 'absent.module'"),
        (["--", "ran.py"], "leave out the `--`"),
        (["-o", "ran.py", "ran.py"], "it is a file, not a folder"),
        (["-o", "", "ran.py"], "the path of the dump is empty"),
    ],
)
def test_bad_usage_gets_one_message_before_anything_runs(tmp_path, arguments, message):
    write(tmp_path / "ran.py", "print('ran')")
    run = record(*arguments, cwd=tmp_path)
    assert (run.returncode, run.stdout) == (2, "")
    assert message in run.stderr and "Traceback" not in run.stderr
    assert names(tmp_path) == ["ran.py"]


def test_as_depyf_reaches_every_process_and_leaves_a_block_its_own_folder(tmp_path):
    write(tmp_path / "depyf.py", "raise ImportError('the real one')")
    write(
        tmp_path / "serve.py",
        """
        import multiprocessing, sys
        import depyf

        def work():
            import torch
            with depyf.prepare_debug("theirs"):
                torch.compile(lambda x: x + 1, backend="eager")(torch.ones(1))

        if __name__ == "__main__":
            print(depyf.__name__, "torch" in sys.modules)
            worker = multiprocessing.get_context("spawn").Process(target=work)
            worker.start()
            worker.join()
        """,
    )
    run = record("--as-depyf", "serve.py", cwd=tmp_path)
    assert (run.returncode, run.stdout) == (0, "torchglass False\n"), run.stderr
    assert len(history_of(tmp_path / "theirs").transformed) == 1
    assert "the program's own prepare_debug wrote to theirs." in run.stderr
    assert "the real one" in record("serve.py", cwd=tmp_path).stderr


def test_the_flags_for_depyfs_options(tmp_path):
    write(tmp_path / "add.py", "import torch; torch.compile(lambda x: x + 1, backend='eager')(torch.ones(1))")
    run = record("--log-bytecode", "--no-clean-wild-fx-code", "add.py", cwd=tmp_path)
    assert run.returncode == 0, run.stderr
    dump = tmp_path / "torchglass_dump"
    assert len(names(dump, "*_bytecode")) == 3 * len(history_of(dump).transformed) > 0
    assert names(dump, "fx_graph_code_*.py")
