"""The views compare like with like, keep the reader's place, and find what they show."""

import pytest
from playwright.sync_api import expect

from report.reports import TRACES, Contents, built, line_of, recorded
from torchglass.report.drawing import drawing
from torchglass.report.nodes import Node

MODEL = """
import torch

class Attention(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.self = torch.nn.Sequential(*(torch.nn.Linear(2, 2) for _ in range(5)))

    def forward(self, x, name):
        y = self.self(x)
        return y.tanh() * len(name)

model = torch.compile(Attention(), backend="eager")
with torch._dynamo.config.patch(recompile_limit=2):
    for name in ("a", "bb", "ccc"):
        model(torch.ones(2), name)
"""


@pytest.fixture(scope="module")
def page(tmp_path_factory, limits_named):
    folder = tmp_path_factory.mktemp("views")
    return built(recorded(folder, MODEL), folder / "report.html")


def test_a_submodule_named_self_keeps_its_name(page):
    assert Contents(page).modules("captured", "linear")[:2] == ["self.0", "self.1"]


def test_refused_frames_are_counted_apart_and_have_no_guards_to_compare(page, visit):
    expect(visit(page).locator(".verdict")).to_contain_text("1 frame refused at the recompile limit")
    shown = visit(page, "diff?variant=2&stage=guards").locator(".empty")
    expect(shown).to_contain_text("0/2 was never compiled")
    expect(shown).to_contain_text("name")


def test_the_first_diff_is_of_two_variants_and_its_link_keeps_the_line(page, visit):
    tab = visit(page, "diff")
    assert [each.input_value() for each in tab.get_by_label("Variant").all()] == ["0", "1"]
    tab.locator(".row.added").first.click()
    tab.reload()
    expect(tab.locator(".row.added.selected")).to_be_visible()


def test_the_selected_line_goes_along_to_the_panes_and_the_graph(page, visit):
    tab, line = visit(page, "source"), line_of(MODEL, "y.tanh()")
    tab.locator(f'.row[data-line="{line}"]').click()
    tab.locator("nav").get_by_text("Panes").click()
    expect(tab.locator('[data-pane="source"] .row.selected')).to_contain_text("y.tanh()")
    tab.locator("nav").get_by_text("Graph").click()
    expect(tab.locator("aside h2")).to_have_text("tanh")


def test_the_plumbing_is_folded_unless_raw(page, visit):
    expect(visit(page, "panes?variant=0&panes=transformed").locator(".row.remark")).to_contain_text(
        ["look up the inputs"]
    )
    expect(visit(page, "panes?variant=0&panes=transformed&raw=").locator(".rows")).to_contain_text("_self_0_weight")


@pytest.mark.parametrize(
    ("query", "title"), [("tanh: f32[2] = ", "Captured graph"), ("self.3.bias", "Modules"), ("TENSOR_MATCH", "Guards")]
)
def test_search_finds_what_the_views_show(page, visit, query, title):
    tab = visit(page, "search")
    tab.get_by_label("Search").fill(query)
    expect(tab.locator("section.card h3", has_text=title).first).to_be_visible()


def test_every_tab_can_be_reached_in_a_narrow_window(page, visit):
    tab = visit(page)
    tab.set_viewport_size({"width": 800, "height": 600})
    try:
        for link in tab.locator("nav a").all():
            expect(link).to_be_in_viewport(ratio=1)
    finally:
        tab.set_viewport_size({"width": 1280, "height": 800})


def test_a_function_that_one_rank_lacks_is_not_compared_with_another(tmp_path, visit):
    for rank, name in enumerate(("one", "other")):
        program = (
            f"import torch\ndef {name}(x):\n    return x + 1\ntorch.compile({name}, backend='eager')(torch.ones(1))"
        )
        (tmp_path / "dump").mkdir(exist_ok=True)
        recorded(tmp_path / name, program).rename(tmp_path / f"dump/rank_{rank}")
    page = built(tmp_path / "dump", tmp_path / "report.html")
    tab = visit(page, "ranks")
    tab.get_by_text("Compare").first.click()
    expect(tab.locator(".empty")).to_contain_text("never compiled")
    visit(page, "panes?process=0").get_by_label("Process").select_option("1")
    expect(tab.locator(".notice")).to_contain_text("rank 1 never compiled one")


@pytest.mark.skipif(not TRACES.exists(), reason="needs the shared logs")
def test_ranks_that_differ_in_their_collectives_compare_those(tmp_path, visit):
    tab = visit(built(TRACES / "three_ranks", tmp_path / "report.html"), "ranks")
    tab.get_by_text("Compare").first.click()
    expect(tab.get_by_label("Stage").last).to_have_value("collectives")
    expect(tab.locator(".row.added, .row.removed").first).to_contain_text("c10d")


def test_a_small_graph_has_every_edge_from_node_to_node():
    inner = [Node(name, "call_function", name, (source,), group=("helper",)) for name, source in ("ax", "by")]
    nodes = [
        Node("x", "placeholder", "x"),
        Node("y", "placeholder", "y"),
        *inner,
        Node("out", "output", "output", ("a", "b")),
    ]
    drawn = drawing(nodes, with_text=False)
    root, helper = drawn["groups"]
    assert [len(set(side)) for side in helper["ports"]] == [2, 2]
    assert sorted(edge[:2] for edge in helper["edges"]) == [[-3, 1], [-1, 0], [0, -2], [1, -4]]
    assert list(zip((edge[:2] for edge in root["edges"]), root["joins"], strict=True)) == [
        ([0, 2], (0, 0)),
        ([1, 2], (0, 1)),
        ([2, 3], (0, 0)),
        ([2, 3], (1, 0)),
    ]
