"""Custom commands, configuration, and files and pictures."""

import importlib
import re
import shutil
import xml.etree.ElementTree as ET

import pytest
import torch
from support import write

from torchglass.pipeline import Options, steps


def test_a_command_reads_the_options(torchglass):
    assert torchglass("y:echo -a x:x1,y=[1] -gg --scalar").output == "[4] {'y': [1]} 2 True False\n"


def test_the_command_line_wins_over_a_commands_default(torchglass):
    assert "built-in function add" in torchglass("y:operators x:hibou -a 1,2").output
    assert torchglass("y.py:operators x:hibou -a 1,2 -p !resolve").output == "aten.add.Tensor\n"


def test_the_result(zoo):
    result = Options(fn=zoo.by_size, args=[zoo.matrix], types=["f32[2,n]"]).run([steps.parse, steps.infer])
    assert isinstance(result["graph"], torch.fx.GraphModule) and "error" not in result
    assert result["inference_results"]["reshape"] == (torch.float32, ("2*n",))
    torch.testing.assert_close(result["output"], zoo.by_size(zoo.matrix))


def test_a_specialized_function_is_right_for_another_size(zoo):
    function = Options(fn=zoo.by_size, args=[zoo.matrix], types=["f32[2,n]"]).run()["function"]
    torch.testing.assert_close(function(torch.ones(2, 5)), zoo.by_size(torch.ones(2, 5)))


def test_a_failure_is_returned(zoo):
    result = Options(fn=zoo.raises, args=[1]).run()
    assert list(result) == ["error"] and repr(result["error"]) == "ValueError('not today')"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_toml_file(torchglass, tmp_path, encoding):
    config = tmp_path / "run.toml"
    config.write_text('fn = "x:hibou"\nargs = ["x:x1", 7]\nopt = "y:subtract"\nno-beautify = true\n', encoding)
    assert torchglass(f"run -c {config}").output == "Result: -3\n"
    assert torchglass(f"run -c {config} -a 1,2 -O dce").output == "Result: 3\n"


@pytest.mark.parametrize(
    ("contents", "line", "result"),
    [
        ("types = 'f64,f64'", "-a 4,7", "11.0"),
        ("shapes = '4x6;4x6'", "-a 4,7", "11"),
        ("args = [4, 7]", "-t f32[1],f32[1]", "tensor([2.])"),
        ("opt = 'y:subtract'", "-a 4,7 -p parse", "11"),
        ("grad = '1'\nscalar = 'true'", "-a 4,7", "1.0"),
    ],
)
def test_a_configuration_gives_way_only_where_it_contradicts(torchglass, tmp_path, contents, line, result):
    config = write(tmp_path / "run.toml", contents)
    assert torchglass(f"run x:hibou -c {config} {line}").stdout == f"Result: {result}\n"


def test_a_dictionary_and_variables_for_any_value(torchglass, show):
    assert torchglass("run -c y:SETTINGS").output == "Result: 11\n"
    assert 'hibou(x: "f64[2, 5]", y: "i64[]")' in show("x:hibou -t y:TYPES --shapes 'y:SHAPE;()'")["parse"]


def test_two_files_of_one_name_stay_apart(torchglass, tmp_path):
    write(tmp_path / "x.py", "x1 = 100")
    assert torchglass(f"run x:hibou -a {tmp_path}/x.py:x1,./x.py:x1").output == "Result: 104\n"


def edges(dot):
    labels = dict(re.findall(r'(n\d+) \[label="([^"\\]+)', dot))
    return [(labels[start], labels[end]) for start, end in re.findall(r"(n\d+) -> (n\d+)", dot)]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("", [("x", "aten.add"), ("y", "aten.add"), ("aten.add", "output")]),
        ("--function-nodes", [("aten.add", "call"), ("x", "call"), ("y", "call"), ("call", "output")]),
        ("--no-beautify", [("x", "aten.add"), ("y", "aten.add"), ("aten.add", "tuple"), ("tuple", "output")]),
    ],
)
def test_dot(torchglass, tmp_path, options, expected):
    assert torchglass(f"show x:hibou -o {tmp_path}/graph.dot {options}").stdout == ""
    assert edges((tmp_path / "graph.dot").read_text()) == expected


def test_svg_of_each_change_side_by_side(torchglass, tmp_path):
    pytest.importorskip("pygraphviz")
    torchglass(f"show zoo:wasteful -t f32[3] -p parse,infer,opt -O inline,cse --diff -o {tmp_path}/graph.SVG")
    words = [each.text for each in ET.parse(tmp_path / "graph.SVG").iterfind(".//{*}text")]
    assert [words.count(word) for word in ("parse", "infer", "opt", "helper", "x", "sin")] == [1, 0, 1, 1, 2, 3]


def test_with_a_display_it_opens_a_tab_for_each_step(torchglass, tmp_path, monkeypatch):
    pytest.importorskip("pygraphviz")
    playwright = pytest.importorskip("playwright.sync_api")
    if (chromium := shutil.which("chromium")) is None:
        pytest.skip("needs chromium")
    browser = write(tmp_path / "browser", f'#!/bin/sh\nprintf %s "$1" > {tmp_path}/opened\n')
    browser.chmod(0o700)
    monkeypatch.setenv("BROWSER", str(browser))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setattr(importlib.import_module("webbrowser"), "_tryorder", None)  # It reads BROWSER only once.
    assert "def hibou" in torchglass("show x:hibou --text").stdout and not (tmp_path / "opened").exists()
    assert torchglass("show zoo:breaks -t f32[3]").stdout == ""
    with playwright.sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=chromium).new_page()
        page.goto((tmp_path / "opened").read_text())
        playwright.expect(page.locator("nav a")).to_have_text(["parse", "resolve", "infer", "specialize", "opt"])
        playwright.expect(page.locator("main")).to_contain_text("Graph break at zoo.py:37: Data-dependent branching")
        page.locator("svg").get_by_text("aten.sin").click()
        playwright.expect(page.locator(".row.selected")).to_contain_text("aten.sin.default(y)")
