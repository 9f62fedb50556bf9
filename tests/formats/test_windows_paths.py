"""Paths from Windows, in a log or a dump that is read on any system."""

import pytest
from report.reports import write_log

import torchglass
from torchglass.formats.files import is_library
from torchglass.notebook import _words


@pytest.mark.parametrize(
    ("file", "expected"),
    [
        (r"C:\Users\a\miniconda3\envs\ml\Lib\contextlib.py", True),
        (r"C:\Users\a\AppData\Roaming\uv\python\cpython-3.12.8-windows-x86_64-none\Lib\logging\__init__.py", True),
        (r"C:\project\.venv\Lib\site-packages\transformers\trainer.py", True),
        (r"C:\project\Lib\model.py", False),
        ("/home/a/project/lib/random.py", False),
    ],
)
def test_pythons_own_modules_are_told_from_the_users(file, expected):
    assert is_library(file) == expected


@pytest.mark.filterwarnings("ignore:.*checksum")
def test_a_log_from_windows_names_the_users_file_with_forward_slashes(tmp_path):
    calls = [(r"D:\ml\train.py", 9), (r"C:\conda\Lib\contextlib.py", 81)]
    traceback = "".join(f'  File "{file}", line {line}, in f\n    print(x)\n' for file, line in calls)
    reason = (
        f"Graph break in user code at {calls[1][0]}:81\nReason: Unsupported: print\nUser code traceback:\n{traceback}"
    )
    log = write_log(
        tmp_path / "trace.log",
        ({"str": [calls[0][0], 0]},),
        ({"dynamo_start": {"stack": [{"filename": 0, "line": 8, "name": "f"}]}},),
        ({"artifact": {"name": "dynamo_graph_break_reason"}}, reason),
        ({"compilation_metrics": {}},),
    )
    assert [(each.file, each.line) for each in torchglass.load(log).findings] == [("D:/ml/train.py", 9)]


def test_the_cell_magic_keeps_backslashes():
    assert _words(r'-o C:\dumps\new "D:\my runs\a" two\ words') == ["-o", r"C:\dumps\new", r"D:\my runs\a", "two words"]
