"""Reading FX's text, and writing it for Graphviz."""

import random
import sys
from xml.etree import ElementTree

import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx

from torchglass.dump.events import Place
from torchglass.report.drawing import drawing
from torchglass.report.graphs import Graph, Node, parse_graph, to_dot, to_svg
from torchglass.report.nesting import WIDEST


class Everything(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(3, 3)
        self.register_buffer("offset", torch.ones(3))

    def forward(self, x, y):
        x = -self.linear(x) * -2 + self.offset
        x += y[:, :1] >= 0
        x[0] = y.T[:, 0]
        largest, _ = torch.max(x, dim=1)
        return torch.einsum("x,xy->y", largest, y).sum(), x.size(0)


def captured(function, *arguments, **options):
    graphs = []
    torch.compiler.reset()
    torch.compile(function, backend=lambda graph, inputs: graphs.append(graph) or graph, **options)(*arguments)
    return graphs[0]


ARGUMENTS = torch.ones(2, 3), torch.ones(2, 3)
GRAPHS = {
    "captured": lambda: captured(Everything(), *ARGUMENTS),
    "dynamic": lambda: captured(Everything(), *ARGUMENTS, dynamic=True),
    "aten": lambda: make_fx(Everything())(*ARGUMENTS),
    "modules": lambda: torch.fx.symbolic_trace(torch.nn.Sequential(torch.nn.ReLU()).requires_grad_(False)),
    "containers": lambda: make_fx(lambda pair: {"sum": pair[0] + pair[1]})(ARGUMENTS),
}


@pytest.mark.parametrize("kind", GRAPHS)
def test_the_text_gives_the_nodes_and_edges_of_the_live_graph(kind):
    graph = GRAPHS[kind]()
    live = {node.name: {each.name for each in node.all_input_nodes} for node in graph.graph.nodes}
    for text in (graph.code, graph.print_readable(print_output=False, include_stride=True, include_device=True)):
        assert {node.name: set(node.inputs) for node in parse_graph(text).nodes} == live


def test_a_node_has_its_operator_type_and_line():
    nodes = parse_graph(GRAPHS["captured"]().print_readable(print_output=False)).nodes
    labels = " ".join(node.label for node in nodes if node.kind == "call")
    assert labels.startswith("linear neg mul add getitem ge iadd T getitem setitem max getitem einsum sum")
    assert {node.label for node in nodes if node.kind == "input"} >= {"linear.weight", "linear.bias", "offset"}
    mask = next(node for node in nodes if node.label == "ge")
    assert (mask.op, mask.dtype, mask.shape) == ("call_function", "b8", "[2, 1]")
    assert (mask.place.file, mask.place.code) == (__file__, "x += y[:, :1] >= 0")


def test_a_subgraph_is_a_group_that_feeds_its_user():
    graph = captured(lambda x: torch.cond(x.sum() > 0, lambda x: x.sin(), lambda x: x.cos(), (x,)), torch.ones(2))
    nodes = {node.name: node for node in parse_graph(graph.print_readable(print_output=False)).nodes}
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
        nodes = parse_graph("".join(pieces)).nodes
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
    graph = parse_graph("def forward(self, x):\n    y = x.sin()\n    return y")
    assert to_dot(graph).count("->") == 2
    with pytest.raises(ModuleNotFoundError, match=r"torchglass\[report\]"):
        to_svg(graph)
