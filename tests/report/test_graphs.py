"""Turning FX's text into nodes, drawing them, and writing them for Graphviz."""

import random
import sys
from xml.etree import ElementTree

import pytest
import torch
from formats import graphs
from formats.graphs import GRAPHS, captured

from torchglass.dump.events import Place
from torchglass.report.drawing import drawing
from torchglass.report.graphs import Graph, Node, to_dot, to_svg
from torchglass.report.nesting import WIDEST
from torchglass.report.nodes import nodes_in


def test_a_node_has_its_operator_type_and_line():
    nodes = nodes_in(GRAPHS["captured"]().print_readable(print_output=False))
    labels = " ".join(node.label for node in nodes if node.kind == "call")
    assert labels.startswith("linear neg mul add getitem ge iadd T getitem setitem max getitem einsum sum")
    assert {node.label for node in nodes if node.kind == "input"} >= {"linear.weight", "linear.bias", "offset"}
    mask = next(node for node in nodes if node.label == "ge")
    assert (mask.op, mask.dtype, mask.shape) == ("call_function", "b8", "[2, 1]")
    assert (mask.place.file, mask.place.code) == (graphs.__file__, "x += y[:, :1] >= 0")


def test_a_subgraph_is_a_group_that_feeds_its_user():
    graph = captured(lambda x: torch.cond(x.sum() > 0, lambda x: x.sin(), lambda x: x.cos(), (x,)), torch.ones(2))
    nodes = {node.name: node for node in nodes_in(graph.print_readable(print_output=False))}
    assert nodes["cond_true_0.sin"].group == ("cond_true_0",)
    assert nodes["cond_false_0"].inputs == ("cond_false_0.output",)


def test_damaged_text_is_read_and_drawn_as_far_as_it_goes():
    text, choose = GRAPHS["dynamic"]().print_readable(print_output=False), random.Random(0)
    for _ in range(150):
        pieces = list(text)
        for _ in range(choose.randint(1, 8)):
            at = choose.randrange(len(pieces))
            pieces[at : at + choose.choice([0, 1, 40])] = choose.choice(
                ["", "\n", '"', ";  ", " = ", "(", "\nclass a("]
            )
        nodes = nodes_in("".join(pieces))
        assert not nodes or len(drawing(nodes, with_text=False)["nodes"]) == len(nodes)


def test_no_group_is_too_wide_and_equal_layers_are_laid_out_alike():
    nodes = [Node(f"w{number}", "placeholder", "") for number in range(600)]
    for number in range(600):
        inputs = (f"w{number}", *[f"n{number - 1}"] * bool(number))
        nodes.append(Node(f"n{number}", "call_function", "mul", inputs, group=(f"layer{number // 200}",)))
    groups = drawing(nodes, with_text=False)["groups"]
    assert sorted(item for group in groups for item in group["items"] if item >= 0) == list(range(1200))
    assert max(len(group["items"]) for group in groups) <= WIDEST * 4 // 3
    assert [groups[~item]["label"] for item in groups[0]["items"]] == ["layer0", "layer1", "layer2"]


def test_a_closed_group_shows_the_type_that_it_hands_on():
    nodes = [
        Node("handed", "call_function", "mm", (), "f32", "[8, 4]", ("layer",)),
        Node("gradient", "call_function", "sum", ("handed",), "f32", "[4]", ("layer",)),
        Node("next", "call_function", "neg", ("handed",)),
        Node("output", "output", "output", ("next", "gradient")),
    ]
    assert drawing(nodes, with_text=False)["groups"][1]["about"] == "2 nodes → f32[8, 4]"


@pytest.mark.parametrize(
    "text", ['"]; evil [label="', "<b>&lt;</b>", "\\N\\", '\\", URL="x', "</svg><script>", "é\x00"]
)
def test_labels_stay_text_in_graphviz(text):
    nodes = (
        Node("x", "placeholder", "x"),
        Node(text, "call_method", text, ("x",), group=(text,), place=Place("a.py", 1)),
    )
    picture = ElementTree.fromstring(to_svg(Graph(text, nodes)))
    words = [element.text for element in picture.findall(".//{*}text")]
    shown = text.replace("\x00", "\\x00")
    assert sorted(words) == sorted([shown, shown, shown, "x", "a.py:1"])
    assert not picture.findall(".//{*}script")


def test_dot_needs_no_pygraphviz_and_svg_says_how_to_get_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    graph = Graph("", nodes_in("def forward(self, x):\n    y = x.sin()\n    return y"))
    assert to_dot(graph).count("->") == 2
    with pytest.raises(ModuleNotFoundError, match="pip install pygraphviz"):
        to_svg(graph)
