"""The lines of a drawn graph join what the graph joins, and its marks are explained."""

import re

import pytest
from click.testing import CliRunner
from playwright.sync_api import expect
from support import write

from report.reports import Contents
from torchglass.cli import main
from torchglass.report.graphs import Graph, Node
from torchglass.report.viewer import viewer_page

PROGRAM = """
import torch

def attend(x):
    scores = (x @ x.T).softmax(-1)
    return torch.nn.functional.layer_norm(scores @ x, (4,))

def attention(x):
    return attend(attend(attend(attend(x)))).sum()

def gates(x, h):
    return (x @ x + h @ h).chunk(4, 1)

def update(c, i, f, g):
    return f.sigmoid() * c + i.sigmoid() * g.tanh()

def cell(x):
    i, f, g, o = gates(x, x.cos())
    return o.sigmoid() * update(x[:, :1], i, f, g).tanh()

def polynomial(x):
    y = x
    for coefficient in range(14):
        y = y * x + coefficient
    return y

def choose(x):
    return torch.cond(x.sum() > 0, lambda x: x.sin(), lambda x: x.cos(), (x,))

def twice(x):
    return x.sin() + x.sin()
"""
DRAWN = """() => {
    const sourcesAt = new Map();
    for (const path of document.querySelector(".canvas .edges").getAttribute("d").split("M").slice(1)) {
        if (path.includes("v")) continue;
        const whole = document.createElementNS("http://www.w3.org/2000/svg", "path");
        whole.setAttribute("d", `M${path}`);
        const [from, to] = [0, whole.getTotalLength()].map((length) => whole.getPointAtLength(length));
        sourcesAt.set(to, from);
    }
    const boxes = [...document.querySelectorAll(".canvas .node")].map((node) => {
        const {e: x, f: y} = node.transform.baseVal[0].matrix, {width, height} = node.querySelector("rect").getBBox();
        return {name: node.dataset.node, x, y, width, height};
    });
    const near = (a, b) => Math.abs(a - b) < 0.5;
    const isOn = (box, point, y) => near(point.y, y) && box.x <= point.x && point.x <= box.x + box.width;
    const ending = (test) => [...sourcesAt].filter(([to]) => test(to)).map(([, from]) => from);
    const origins = (from) => {
        const box = boxes.find((each) => isOn(each, from, each.y + each.height));
        const before = box ? [] : ending((to) => near(to.x, from.x) && near(to.y, from.y));
        return box ? [box.name] : before.length ? before.flatMap(origins) : ["a border"];
    };
    return Object.fromEntries(boxes.map((box) => [box.name, ending((to) => isOn(box, to, box.y)).flatMap(origins)]));
}"""
"""Follows the lines that end at each node back to where they begin, as a reader would."""


@pytest.fixture
def show(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "drawn.py", PROGRAM)

    def show(function, *options):
        arguments = ["show", "-f", f"drawn.py:{function}", "-t", "f32[4,4]", "-o", "graph.html", *options]
        result = CliRunner().invoke(main, arguments, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return tmp_path / "graph.html"

    return show


@pytest.fixture
def drawn_and_true(visit, tab):
    """Gives, for the last tab of a page, each node's inputs as they are drawn and as they are."""

    def drawn_and_true(page):
        contents = Contents(page)
        nodes = contents.json(contents.data["tabs"][-1]["drawing"])["nodes"]
        if (button := visit(page).get_by_role("button", name="Open all")).count():
            button.click()
        tab.get_by_role("button", name="Show all").click()
        expect(tab.locator(".canvas .node")).to_have_count(len(nodes))
        drawn = {name: sorted(inputs) for name, inputs in tab.evaluate(DRAWN).items()}
        return drawn, {node["name"]: sorted(nodes[at]["name"] for at in node["inputs"]) for node in nodes}

    tab.set_viewport_size({"width": 3000, "height": 2400})
    yield drawn_and_true
    tab.set_viewport_size({"width": 1280, "height": 800})


@pytest.mark.parametrize(
    ("function", "options", "least"),
    [("attention", ["-g"], 65), ("cell", ["-g", "--function-nodes"], 60), ("polynomial", ["--function-nodes"], 30)],
)
def test_each_node_has_a_line_from_each_input_and_no_other(show, drawn_and_true, function, options, least):
    drawn, true = drawn_and_true(show(function, *options))
    assert len(true) >= least and drawn == true


def test_where_too_many_values_cross_a_border_no_line_leads_to_the_wrong_node(tmp_path, drawn_and_true, tab):
    made = [Node(f"a{n}", "call_function", "sin", ("x",), group=("first",)) for n in range(44)]
    used = [Node(f"b{n}", "call_function", "cos", (f"a{n}",), group=("second",)) for n in range(44)]
    graph = Graph("wide", (Node("x", "placeholder", "x"), *made, *used))
    (page := tmp_path / "wide.html").write_text(viewer_page("wide", [graph]), encoding="utf-8")
    drawn, true = drawn_and_true(page)
    assert all(drawn[name] in (inputs, []) for name, inputs in true.items())
    assert sum(bool(drawn[node.name]) for node in used) == 40
    expect(tab.locator(".key")).to_contain_text(re.compile("more edges: select the node.*several values"))


def test_the_branches_of_a_cond_lead_to_it(show, drawn_and_true):
    drawn, true = drawn_and_true(show("choose"))
    assert drawn == true
    assert {"1.return", "2.return"} < {each for name in drawn["cond"] for each in drawn[name]}


def test_a_diff_marks_what_was_removed_and_changed_whatever_is_found(show, visit):
    tab = visit(show("twice", "--diff"))
    tab.locator("nav a", has_text="cse").click()
    for query in ("", "sin", "nothing"):
        tab.get_by_label("Find a node").fill(query)
        expect(tab.locator(".node.removed .title")).to_have_text(["aten.sin"])
        expect(tab.locator(".node.added .title")).to_have_text(["aten.add"])
    expect(tab.locator(".key span")).to_have_text(["input", "output", "added or changed", "removed", "returned"])
    tab.locator(".node.removed").click()
    expect(tab.locator(".row.removed.selected")).to_contain_text("sin_1")
