import importlib.util
import py_compile
import sys
from pathlib import Path

import pexpect
import pytest
from support import PATIENCE, python, write

MODULE = 'print("imported")\n\nclass Net:\n\n    def forward(self, x):\n        return x * 2\n'
FORWARD = "def forward(self, x):\n    return x * 2\n"


@pytest.fixture
def pyc(tmp_path):
    source = write(tmp_path / "model.py", MODULE)
    return Path(py_compile.compile(str(source), str(tmp_path / "compiled.pyc")))


def decompile(target, folder, **variables):
    return python("-m", "torchglass", "decompile", target, cwd=folder, **variables)


def refusal(target, folder):
    result = decompile(target, folder)
    assert (result.returncode, result.stdout) == (2, "")
    assert "Traceback" not in result.stderr
    return result.stderr


def test_piped_output_is_only_the_source(pyc):
    result = decompile("model:Net.forward", pyc.parent)
    assert (result.returncode, result.stdout, result.stderr) == (0, FORWARD, "imported\n")


def test_pyc_is_read_and_not_run(pyc):
    (pyc.parent / "model.py").unlink()
    result = decompile(pyc.name, pyc.parent)
    assert (result.stdout, result.stderr) == (MODULE.replace('"', "'"), "")


def test_highlights_on_a_terminal(pyc, monkeypatch):
    monkeypatch.delenv("NO_COLOR", raising=False)
    output = pexpect.run(f"{sys.executable} -m torchglass decompile {pyc.name}", cwd=pyc.parent, timeout=PATIENCE)
    assert b"\x1b[34mreturn" in output


def test_prints_any_text_in_an_ascii_locale(tmp_path):
    write(tmp_path / "greeting.py", "def greet():\n    return 'héllo'\n")
    result = decompile("greeting:greet", tmp_path, LC_ALL="C", PYTHONIOENCODING="ascii")
    assert result.stdout == "def greet():\n    return 'héllo'\n"


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ("builtins:len", "'len' has no Python bytecode"),
        ("model:Net.froward", "no 'froward' in 'Net'. Did you mean 'forward'?"),
        ("modle:Net", "no module 'modle'"),
        ("model", "not of the form MODULE:NAME"),
        ("model.py", "is source already"),
        ("absent.pyc", "cannot read absent.pyc"),
    ],
)
def test_bad_target(pyc, target, message):
    assert message in refusal(target, pyc.parent)


def test_module_that_fails_to_import(tmp_path):
    write(tmp_path / "broken.py", "import absent_dependency\n")
    assert "importing 'broken' raised ModuleNotFoundError" in refusal("broken:f", tmp_path)


@pytest.mark.parametrize(("magic", "version"), [(3425, "3.9"), (3413, "3.8"), (62211, "2.7"), (3950, "3.21")])
def test_pyc_of_another_python(pyc, magic, version):
    pyc.write_bytes(magic.to_bytes(2, "little") + pyc.read_bytes()[2:])
    ours = "{}.{}".format(*sys.version_info)
    assert f"compiled by Python {version}, and this is Python {ours}" in refusal(pyc.name, pyc.parent)


@pytest.mark.parametrize("size", [0, 3, 16, 60])
def test_truncated_pyc(pyc, size):
    pyc.write_bytes(pyc.read_bytes()[:size])
    assert f"truncated: it ends after {size} bytes" in refusal(pyc.name, pyc.parent)


@pytest.mark.parametrize(
    ("contents", "message"),
    [(b"plain text", "is not a .pyc file"), (importlib.util.MAGIC_NUMBER + bytes(12) + b"N", "holds no code object")],
)
def test_file_that_holds_no_code(pyc, contents, message):
    pyc.write_bytes(contents)
    assert message in refusal(pyc.name, pyc.parent)
