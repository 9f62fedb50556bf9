"""Whatever happens to a recorded process, its output and exit status are its own, and the dump opens."""

import os
import signal

import pytest
from support import history_of, index_of, names, record, text_of, write

import torchglass

PACKAGE = os.path.dirname(torchglass.__file__)
ASCII = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
COMPILES_ONE = """
import os, signal, torch

def double(x):
    return x * 2

def halve(x):
    return x / 2

print(torch.compile(double, backend="eager")(torch.ones(1)), flush=True)
"""


# In an ASCII locale, PyTorch by itself fails on a script whose own path is not ASCII.
@pytest.mark.parametrize(
    ("locale", "script"),
    [(ASCII, "my models/size.py"), ({"LC_ALL": "C.UTF-8"}, "mes modèles/größe 模型.py")],
    ids=["C", "UTF-8"],
)
def test_odd_names_a_change_of_directory_and_an_exit(tmp_path, locale, script):
    write(
        tmp_path / script,
        """
        import os, sys, torch

        os.chdir("/")

        @torch.compile(backend="eager")
        def größe(maß, wort):
            maß = maß + len(wort)  # 长度
            return maß * 2 if maß.sum() > 0 else maß

        print(größe(torch.ones(1), "é"), größe(torch.ones(1), "模型"))
        sys.exit(3)
        """,
    )
    run = record("-o", "mon dépôt", script, cwd=tmp_path, **locale)
    assert (run.returncode, run.stdout) == (3, "tensor([4.]) tensor([6.])\n")
    assert "recorded 3 compiled frames of 1 function, all verified" in run.stderr and "could not" not in run.stderr
    dump = torchglass.load(tmp_path / "mon dépôt")
    assert "Missing" not in index_of(dump.path) and "had not ended" not in index_of(dump.path)
    assert "wort == '模型'" in text_of(dump.path, "full_code_*")
    assert "# 长度" in text_of(dump.path, "full_code_*")
    assert all((dump.path / frame.file).exists() for frame in history_of(dump.path).transformed)
    assert {finding.file for finding in dump.findings} == {str(tmp_path / script)}


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_signal_in_the_middle_of_a_compile(tmp_path, number):
    compiles = f"torch.compile(halve, backend=lambda *_: signal.raise_signal({number:d}))(torch.ones(1))"
    write(tmp_path / "job.py", COMPILES_ONE + compiles)
    run = record("job.py", cwd=tmp_path)
    assert (run.returncode, run.stdout) == (-number, "tensor([2.])\n")
    traceback = [line for line in run.stderr.splitlines() if not line.startswith("torchglass: ")]
    assert traceback[-1:] == ["KeyboardInterrupt"] * (number == signal.SIGINT)
    assert not [line for line in traceback if PACKAGE in line]
    assert "recorded 1 compiled frame of 2 functions" in run.stderr
    finished, unfinished = index_of(torchglass.load(tmp_path / "torchglass_dump").path).split("## `halve`")
    assert "full_code_for_double_0.py" in finished and "Captured_Graph" in unfinished


def test_a_disk_that_fills_up(tmp_path):
    fills = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))\n"
    compiles = "print(torch.compile(halve, backend='eager')(torch.ones(1)))\nraise SystemExit(5)"
    write(tmp_path / "job.py", COMPILES_ONE + fills + compiles)
    run = record("job.py", cwd=tmp_path)
    assert (run.returncode, run.stdout) == (5, "tensor([2.])\ntensor([0.5000])\n")
    assert run.stderr.count("could not record") == 1 and "Traceback" not in run.stderr
    assert names(torchglass.load(tmp_path / "torchglass_dump").path, "full_code*") == ["full_code_for_double_0.py"]
