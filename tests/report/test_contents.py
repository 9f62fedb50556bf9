"""What goes into a report, and the command and the magic that make one."""

import secrets
import shutil
import sys

import pytest
import torch
from IPython.core.error import UsageError
from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output
from support import events_of, write

from report.reports import Contents, append, built, line_of, recorded, run, write_log
from torchglass import load
from torchglass.cli import report as command
from torchglass.dump import events
from torchglass.recording.bytecode import disassembled
from torchglass.report import drawing_budget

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


def test_only_a_compile_that_succeeded_is_shaded_as_compiled(tmp_path, limits_named):
    program = """
import contextlib
import torch


@torch.compile(backend=lambda graph, inputs: 1 / 0)
def refused(x):
    return x.sin()


@torch.compile(backend="eager", fullgraph=True)
def whole(x):
    print(x.cos())


@torch.compile(backend="eager")
def limited(x, name):
    if name:
        return x.exp()


for function in (refused, whole):
    with contextlib.suppress(Exception):
        function(torch.ones(2))
with torch._dynamo.config.patch(cache_size_limit=1):
    limited(torch.ones(2), "one")
    limited(torch.ones(2), "two")
"""
    model = Contents(built(recorded(tmp_path, program), tmp_path / "report.html")).model()
    expected = {"x.sin()": "failed", "x.cos()": "failed", "if name": "both", "x.exp()": "both"}
    assert {text: model["files"][0]["shades"][str(line_of(program, text))] for text in expected} == expected
    assert [variant["state"] for variant in model["variants"]] == ["failed", "failed", "compiled", "limit"]


def test_the_graph_of_an_unfinished_compile_did_not_run_and_labels_that_repeat_are_told_apart(tmp_path):
    log = log_that_names("/model.py", tmp_path)
    log.write_text(log.read_text() * 2)
    model = Contents(built(log, tmp_path / "report.html")).model()
    assert [(each["label"], each["state"]) for each in model["variants"]] == [
        ("0/0", "unfinished"),
        ("0/0#2", "unfinished"),
    ]
    assert (model["files"][0]["shades"], list(model["files"][0]["variants"])) == ({}, ["1"])


def test_spans_that_overlap_without_nesting_get_threads_of_their_own(copy, tmp_path):
    spans = [
        (0, "wait", 1, 8),
        (None, "build", 2, 4),
        (None, "build", 3, 2),
        (0, "load", 4, 3),
        (None, "build", 5.5, 2),
    ]
    fields = ("compile", "name", "time", "seconds")
    append(copy, *({"event": "Phase", **dict(zip(fields, span, strict=True))} for span in spans))
    contents = Contents(built(copy, tmp_path / "report.html"))
    placed = [(span["tid"], span["depth"]) for span in contents.json(contents.model()["timeline"])]
    assert placed[:5] == [(0, 0), (1, 0), (2, 0), (0, 1), (2, 0)]
    assert {thread for thread, _ in placed[5:]} == {0}


def test_ranks_share_their_texts_and_drawings(layers, tmp_path):
    for rank in range(8):
        record = shutil.copytree(layers, tmp_path / "job" / f"rank_{rank}") / "events.jsonl"
        record.write_text(record.read_text().replace('"rank": null', f'"rank": {rank}'))
    one, many = (Contents(built(dump, tmp_path / "report.html")) for dump in (layers, tmp_path / "job"))
    assert len(many.data["processes"]) == 8
    assert many.texts == one.texts


def test_beyond_the_budget_captured_graphs_come_first_and_the_rest_are_named(layers, tmp_path, monkeypatch):
    monkeypatch.setattr(drawing_budget, "BUDGET", 1)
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
    append(copy, {"event": "Configured", "compile": 0, "component": "x", "settings": {"limit": float("inf")}})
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
    event = {"event": "Artifact", "compile": 0, "graph": "g", "stage": "kernel", "header_lines": 0}
    append(copy, *({**event, "file": file} for file in (str(secret), "../secret.py", "link.py")))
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
        (["-o", "torchglass_dump/events.jsonl"], "is not a report, so it is not replaced"),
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


def test_the_cell_magic_checks_numerics(shell):
    cell = "import torch\ntorch.compile(lambda x: x.log(), backend='eager')(-torch.ones(1))"
    with capture_output() as shown:
        shell.run_cell_magic("torchglass", "--numerics nan", cell)
    assert "1 finding" in shown.outputs[0].data["text/html"]
    assert [finding.kind for finding in load("torchglass_dump").findings] == ["nonfinite"]


def test_a_cell_that_raises_still_shows_its_report_and_bad_options_are_refused(shell):
    with capture_output() as shown, pytest.raises(ZeroDivisionError):
        shell.run_cell_magic("torchglass", "", "1 / 0")
    assert shown.outputs[0].data["text/html"].startswith("<iframe")
    for line in ("--stage nothing", "--numerics nothing", "-o 'open", "-o ''", "-o /dev/null"):
        with pytest.raises(UsageError):
            shell.run_cell_magic("torchglass", line, "ran = True")
    assert "ran" not in shell.user_ns
