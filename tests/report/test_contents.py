"""What goes into a report, and the command and the magic that make one."""

import json
import secrets
import shutil
import sys

import pytest
import torch
from IPython.core.error import UsageError
from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output
from report.reports import Contents, built, line_of, recorded, run, write_log
from support import events_of, write

from torchglass.cli import report as command
from torchglass.dump import events
from torchglass.recording.bytecode import disassembled
from torchglass.report import gallery

LAYERS = """
import torch


class Block(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.inner = torch.nn.Linear(2, 2)

    def forward(self, x):
        y = self.inner(x)
        return x + y.tanh()


net = torch.nn.ModuleList([Block(), Block()])
torch.compile(lambda x: net[1](net[0](x)).sum(), backend="aot_eager")(torch.ones(2, 2)).backward()
"""


@pytest.fixture(scope="module")
def layers(tmp_path_factory, limits_named):
    return recorded(tmp_path_factory.mktemp("layers"), LAYERS)


@pytest.fixture
def copy(layers, tmp_path):
    return shutil.copytree(layers, tmp_path / "torchglass_dump")


def test_modules_are_recorded_for_each_stage(layers, tmp_path):
    contents = Contents(built(layers, tmp_path / "report.html"))
    assert contents.modules("captured", "tanh") == ["net.0", "net.1"]
    assert contents.modules("forward", "aten.addmm") == ["net.0.inner", "net.1.inner"]
    assert contents.modules("backward", "aten.tanh_backward") == ["net.1", "net.0"]
    assert contents.modules("captured", "sum") == [None]
    assert not contents.listing("forward")["guessed"]


def test_where_modules_were_not_recorded_they_are_inferred_and_said_to_be(copy, tmp_path):
    record = copy / "events.jsonl"
    record.write_text("".join(line for line in record.read_text().splitlines(True) if '"Origins"' not in line))
    contents = Contents(built(copy, tmp_path / "report.html"))
    assert contents.modules("captured", "tanh") == contents.modules("forward", "aten.tanh") == ["0", "1"]
    assert contents.modules("forward", "aten.addmm") == ["0.inner", "1.inner"]
    assert contents.listing("forward")["guessed"]


def test_shading_tells_compiled_from_eager_and_from_never_reached(tmp_path, limits_named):
    program = """
import torch


@torch.compile(backend="eager")
def branches(x, flag):
    size = 2
    if flag:
        x = x.exp()
    print(
        end="",
    )
    return x.new_ones(size)


@torch.compile(backend="eager")
def loops(x):
    for _ in range(2):
        print(flush=True)
        x = x.cos()
    return x - 1


branches(torch.ones(2), False)
loops(torch.ones(2))
"""
    (file,) = Contents(built(recorded(tmp_path, program), tmp_path / "report.html")).model()["files"][:1]
    expected = {
        "size = 2": "compiled",
        "if flag": "compiled",
        "x.exp()": None,
        'end="",': "eager",
        "new_ones": "compiled",
        "x.cos()": "eager",
        "x - 1": "eager",
        "loops(torch": None,
    }
    assert {text: file["shades"].get(str(line_of(program, text))) for text in expected} == expected


def test_ranks_share_their_texts_and_drawings(layers, tmp_path):
    for rank in range(8):
        record = shutil.copytree(layers, tmp_path / "job" / f"rank_{rank}") / "events.jsonl"
        record.write_text(record.read_text().replace('"rank": null', f'"rank": {rank}'))
    one, many = (Contents(built(dump, tmp_path / "report.html")) for dump in (layers, tmp_path / "job"))
    assert len(many.data["processes"]) == 8
    assert many.texts == one.texts


def test_beyond_the_budget_captured_graphs_come_first_and_the_rest_are_named(layers, tmp_path, monkeypatch):
    monkeypatch.setattr(gallery, "BUDGET", 1)
    output = tmp_path / "report.html"
    assert "3 graphs shown as text only" in run(layers, "-o", output).output
    assert "drawing" in Contents(output).listing("captured")
    assert "drawing" not in Contents(output).listing("joint")
    assert "drawing" in Contents(built(layers, output, "--all-graphs")).listing("joint")


def test_a_file_that_was_edited_or_lost_is_said_to_be(copy, tmp_path):
    (forward,), (backward,) = copy.glob("*.Forward_graph.*"), copy.glob("*.Backward_graph.*")
    forward.write_text(forward.read_text().replace("tanh", "relu"))
    backward.unlink()
    contents = Contents(built(copy, tmp_path / "report.html"))
    assert "edited" in contents.listing("forward")["warning"]
    assert "no longer in the dump" in contents.listing("backward")["warning"]
    assert contents.listing("captured")["warning"] is None


def test_a_setting_that_json_cannot_hold(copy, tmp_path):
    with (copy / "events.jsonl").open("a") as record:
        record.write('{"event": "Configured", "compile": 0, "component": "x", "settings": {"limit": Infinity}}\n')
    contents = Contents(built(copy, tmp_path / "report.html"))
    assert contents.json(contents.model()["configuration"])[-1]["settings"] == {"limit": "Infinity"}


def log_that_names(path, folder, line=1, code="y = x.sin()"):
    graph = f"def forward(self, x):\n    # File: {path}:{line} in f, code: {code}\n    y = x.sin()\n    return y"
    start = {"dynamo_start": {"stack": [{"line": 1, "name": "f", "filename": 0}]}}
    return write_log(folder / "trace.log", ({"str": [str(path), 0]},), (start,), ({"dynamo_output_graph": {}}, graph))


def test_no_file_that_a_log_or_a_dump_names_is_read(copy, tmp_path):
    password = secrets.token_hex()
    secret = write(tmp_path / "secret.py", f"y = x.sin()\npassword = '{password}'\n")
    contents = Contents(built(log_that_names(secret, tmp_path), tmp_path / "report.html"))
    assert contents.model()["files"][0]["quotes"] == {"1": "y = x.sin()"}
    assert password not in contents.everything

    (copy / "link.py").symlink_to(secret)
    with (copy / "events.jsonl").open("a") as record:
        for file in (str(secret), "../secret.py", "link.py"):
            event = {"event": "Artifact", "compile": 0, "graph": "g", "stage": "kernel", "header_lines": 0}
            record.write(json.dumps({**event, "file": file}) + "\n")
    assert password not in Contents(built(copy, tmp_path / "report.html")).everything


@pytest.mark.parametrize(
    ("named", "line", "included"),
    [
        ("/elsewhere/pkg/model.py", 1, True),
        ("C:\\work\\pkg\\model.py", 1, True),
        ("/elsewhere/pkg/model.py", 2, False),
        ("/elsewhere/pkg/notes.txt", 1, False),
        ("/elsewhere/../outside.py", 1, False),
        ("/elsewhere/link.py", 1, False),
        ("{tmp}/outside.py", 1, False),
    ],
)
def test_source_is_taken_only_from_the_given_folder_and_only_where_it_agrees(named, line, included, tmp_path):
    for name in ("project/pkg/model.py", "project/pkg/notes.txt", "outside.py"):
        write(tmp_path / name, "y = x.sin()\nthe_rest = 1\n")
    (tmp_path / "project/link.py").symlink_to(tmp_path / "outside.py")
    log = log_that_names(named.format(tmp=tmp_path), tmp_path, line)
    report = built(log, tmp_path / "report.html", "--source", tmp_path / "project")
    assert ("the_rest" in Contents(report).everything) == included


def test_the_defaults_opening_and_progress(copy, monkeypatch):
    opened = []
    monkeypatch.chdir(copy.parent)
    monkeypatch.setattr("webbrowser.open", lambda url: opened.append(url) or True)
    monkeypatch.setattr(command, "_QUIET_SECONDS", 0)
    result = run("--open")
    assert opened == [(copy.parent / "torchglass_report.html").as_uri()]
    assert "% Drawing the graphs" in result.output
    assert result.output.endswith("Wrote torchglass_report.html\n")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nowhere"], "does not exist"),
        (["-o", "no/such/report.html"], "there is no folder no/such"),
        (["-o", "torchglass_dump"], "is a directory"),
        (["-o", "torchglass_dump/events.jsonl"], "is no report, so it stays"),
        (["-o", "x" * 300], "cannot write"),
        (["--source", "nowhere"], "does not exist"),
    ],
)
def test_bad_input(arguments, message, copy, monkeypatch):
    monkeypatch.chdir(copy.parent)
    result = run(*arguments)
    assert (result.exit_code, message in result.output) == (2, True), result.output
    assert [path.name for path in copy.parent.iterdir()] == ["torchglass_dump"]


def test_listing_bytecode_calls_none_of_the_programs_code(layers):
    class Touchy:
        def __repr__(self):
            raise AssertionError

    code = (lambda: print("text", 0.5)).__code__
    constants = tuple((Touchy(), 10**5000) if value == 0.5 else value for value in code.co_consts)
    listing = disassembled(code.replace(co_consts=constants), {"print": "alias"})
    assert "\t(<Touchy>, <int>)\n" in listing and "\t'text'\n" in listing and "alias" in listing
    (event,) = events_of(layers, events.Bytecode)
    assert "__compiled_fn_" in event.transformed and "__compiled_fn_" not in event.original


@pytest.fixture
def shell(tmp_path, monkeypatch, limits_named):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])  # IPython replaces it.
    shell = InteractiveShell.instance()
    shell.display_formatter.active_types = shell.display_formatter.format_types
    shell.run_line_magic("load_ext", "torchglass")
    yield shell
    torch.compiler.reset()
    InteractiveShell.clear_instance()


def test_the_cell_magic_runs_the_cell_and_shows_its_report(shell, tmp_path):
    cell = "import torch\nf = torch.compile(lambda x: x + 41, backend='eager')\nf(torch.ones(1)).item()"
    with capture_output() as shown:
        assert shell.run_cell_magic("torchglass", "-o 'my dump'", cell) == 42
    assert "f" in shell.user_ns
    assert "1 frame compiled" in shown.outputs[0].data["text/html"]
    assert any("x + 41" in source.text for source in events_of(tmp_path / "my dump", events.SourceText))


def test_a_cell_that_raises_still_shows_its_report_and_bad_options_are_refused(shell):
    with capture_output() as shown, pytest.raises(ZeroDivisionError):
        shell.run_cell_magic("torchglass", "", "1 / 0")
    assert shown.outputs[0].data["text/html"].startswith("<iframe")
    for line in ("--stage nothing", "-o 'open", "-o ''", "-o /dev/null"):
        with pytest.raises(UsageError):
            shell.run_cell_magic("torchglass", line, "ran = True")
    assert "ran" not in shell.user_ns
