"""The views compare like with like, keep the reader's place, and find what they show."""

import re
import shutil
import time

import pytest
from playwright.sync_api import expect
from support import before_torch, python

from report.reports import TRACES, Contents, built, line_of, recorded
from torchglass import load
from torchglass.diagnosis.findings import edits_of
from torchglass.fixing.files import Files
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


def test_a_function_is_linked_only_where_the_report_has_its_text(tmp_path, visit):
    program = """
        import torch

        def double(x):
            return x * 2

        torch.compile(double, backend="eager")(torch.ones(2))
        weight = torch.nn.Parameter(torch.ones(2))
        weight.sum().backward()
        torch.compile(torch.optim.SGD([weight], lr=0.1).step, backend="eager")()
    """
    tab = visit(built(recorded(tmp_path, program), tmp_path / "report.html"))
    expect(tab.locator("span.place", has_text="sgd.py").first).to_be_visible()
    expect(tab.locator("a.place", has_text="sgd.py")).to_have_count(0)
    tab.locator("a.place", has_text="program.py:3").click()
    expect(tab.locator(".row.selected")).to_contain_text("def double(x):")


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


def test_a_link_to_what_the_report_lacks_shows_nothing_else_in_its_place(page, visit):
    for fragment in ("panes?variant=99", "graph?variant=99", "diff?from-variant=99", "timeline?only=99"):
        expect(visit(page, fragment).locator("main > .empty")).to_contain_text("has no variant 99")
    expect(visit(page, "guards?process=3").locator("main > .empty")).to_contain_text("has no process 3")
    expect(visit(page, "graph?variant=0&stage=joint").locator(".notice")).to_contain_text('no stage "joint"')
    expect(visit(page, "graph?variant=0&node=cosh").locator(".notice")).to_contain_text('no node "cosh"')


MIXED = """
import torch

attention = torch.nn.MultiheadAttention(4, 2)

@torch.compile(backend="aot_eager")
def attend(x):
    y, _ = attention(x, x, x)
    return y.relu()

@torch.compile(backend="eager")
def wave(x):
    return x.sin()

def layer(x):
    return x.tanh()

@torch.compile(backend="eager")
def stack(x):
    for _ in range(2):
        torch._dynamo.graph_break()
        x = layer(x)
    return x

@torch.compile(backend="eager")
def report(x):
    print("step")
    return x * 2

def refusing(graph, inputs):
    raise ValueError("<no> such kernel")

with torch.no_grad():
    attend(torch.ones(3, 4))
wave(torch.ones(4))
with torch.no_grad():
    wave(torch.ones(4))
wave(torch.ones(9))
stack(torch.ones(2))
report(torch.ones(2))
try:
    torch.compile(lambda x: x.cos(), backend=refusing)(torch.ones(2))
except Exception:
    pass
"""


@pytest.fixture(scope="module")
def mixed_dump(tmp_path_factory, limits_named):
    return recorded(tmp_path_factory.mktemp("mixed"), MIXED)


@pytest.fixture(scope="module")
def mixed(mixed_dump):
    return built(mixed_dump, mixed_dump.with_name("report.html"))


def test_a_recompile_is_explained_by_the_nearest_variants_guard(mixed, visit):
    tab = visit(mixed)
    row = tab.locator(".function", has_text="wave").locator(".variant").last
    expect(row.locator(".remark")).to_have_text("x.size(0) was 9 in this call, and not 4")
    row.click()
    tab.locator("nav").get_by_text("Guards").click()
    expect(tab.locator("aside .event").first).to_have_text(re.compile(r"A guard failed in 1/0.*size mismatch"))
    expect(tab.locator("aside")).to_contain_text("Compare with the guards of 1/0")


def test_a_call_of_compiled_code_from_an_eager_loop_is_striped_and_leads_there(mixed, visit):
    tab = visit(mixed, "source")
    (row := tab.locator(".row", has_text="x = layer(x)")).click()
    expect(row).to_have_class(re.compile("ran-both"))
    expect(tab.locator(".row", has_text=re.compile(r"^\d+ +return x$"))).to_have_class(re.compile("ran-eager"))
    tab.locator("aside .callee a").click()
    expect(tab.locator('[data-pane="captured"]')).to_contain_text("tanh()")


def test_a_failed_compile_shows_its_traceback(mixed, visit):
    card = visit(mixed).locator(".finding", has_text="failed to compile")
    card.get_by_text("Traceback", exact=True).click()
    expect(card.locator(".traceback")).to_be_visible()
    expect(card.locator(".traceback")).to_contain_text(re.compile(r"Traceback.*program\.py.*<no> such", re.DOTALL))


def test_absent_stages_have_the_names_that_the_panes_use(mixed, visit):
    absent = visit(mixed, "panes?variant=0").locator(".absent p")
    expect(absent).to_have_text(["Joint graph, Backward graph: No output of this graph needs a gradient."])


def test_a_wrapped_statement_is_one_node_in_the_panes_and_one_line_in_a_diff(mixed, visit):
    pane = (tab := visit(mixed, "panes?variant=0&panes=source,captured")).locator('[data-pane="captured"]')
    pane.locator(".row", has_text="need_weights").click()
    expect(pane.locator(".row.lit").first).to_contain_text("multi_head_attention_forward(")
    expect(pane.locator(".tally")).to_have_text("1 node")
    expect(tab.locator('[data-pane="source"] .row.lit')).to_contain_text("attention(x, x, x)")
    expect(pane).not_to_contain_text("out_proj_bias = None")
    removed = visit(mixed, "diff?variant=0").locator(".row.removed", has_text="need_weights")
    expect(removed).to_contain_text("multi_head_attention_forward(")


def test_a_finding_shows_its_edit_as_a_diff_without_torch_and_libcst(mixed_dump, tmp_path, visit):
    script = "import sys; sys.modules.update(torch=None, libcst=None); from torchglass.cli import main; main()"
    done = python("-c", script, "report", mixed_dump, "-o", "report.html", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    card = visit(tmp_path / "report.html").locator(".finding", has_text="print() cannot be traced")
    expect(card.locator(".edit .row.added").last).to_be_visible()
    (finding,) = (each for each in load(mixed_dump).findings if each.rule == "print-call")
    edit = edits_of(finding).found[0]
    patched = Files(time.time()).edited([edit])[edit.file].decode().split("\n")
    added = [line.strip() for line in patched if line.strip() and line not in MIXED.split("\n")]
    assert added
    expect(card.locator(".edit .row.added")).to_contain_text(added)


def test_equal_ranks_keep_their_identity_and_diff_stays_with_the_function(mixed_dump, tmp_path, visit):
    for rank in (0, 2):
        shutil.copytree(mixed_dump, tmp_path / f"job/rank_{rank}")
    program = "import torch\n\ndef wave(x):\n    return x.sin()\n\ntorch.compile(wave, backend='eager')(torch.ones(4))"
    recorded(tmp_path, program).rename(tmp_path / "job/rank_1")
    tab = visit(report := built(tmp_path / "job", tmp_path / "report.html"), "panes?process=0")
    for rank in "2020":
        tab.get_by_label("Process").select_option(rank)
        expect(tab.locator("nav a").first).to_have_attribute("href", f"#overview?process={rank}")
        tab.get_by_label("Variant").select_option("1" if rank == "2" else "2")
        expect(tab).to_have_url(re.compile(f"process={rank}&variant={'1' if rank == '2' else '2'}"))

    for side in (0, 1):
        picker = visit(report, "diff?process=0&variant=2&from-process=0&from-variant=1").locator(".side").nth(side)
        picker.get_by_label("Process").select_option("1")
        expect(picker.get_by_label("Variant").locator("option")).to_have_text(["0/0  wave, entry"])
        expect(tab.locator(".side").nth(1 - side).get_by_label("Variant")).to_have_value("2" if side == 0 else "1")
    picker = visit(report, "diff?process=1&variant=0&from-process=1").locator(".side").last
    picker.get_by_label("Process").select_option("0")
    expect(picker.get_by_label("Variant").locator("option:checked")).to_contain_text("wave")
    visit(report, "diff?process=0&variant=0").locator(".side").last.get_by_label("Process").select_option("1")
    expect(tab.locator(".empty")).to_have_text("rank 1 never compiled attend.")

    frames = visit(report, "ranks").locator("a.rank .figure").first.inner_text()
    expect(visit(report, "overview?process=0").locator(".verdict h1")).to_contain_text(f": {frames} frames compiled")


@pytest.mark.skipif(not TRACES.exists(), reason="needs the shared logs")
def test_a_real_draft_exports_log_is_shown_as_an_export(tmp_path, visit):
    is_shown_as_an_export(visit, built(TRACES / "export.log", tmp_path / "report.html"), "to be False")


@pytest.mark.skipif(before_torch("2.8"), reason="needs draft_export")
def test_a_recorded_draft_export_is_shown_as_an_export(tmp_path, visit, limits_named):
    program = """
        import torch

        class Net(torch.nn.Module):
            def forward(self, x):
                y = x.sin()
                return y + 1 if x.sum().item() > 0 else y

        torch.export.draft_export(Net(), (torch.ones(2, dtype=torch.int64),))
    """
    is_shown_as_an_export(visit, built(recorded(tmp_path, program), tmp_path / "report.html"), "to be True")


def is_shown_as_an_export(visit, report, assumption):
    tab = visit(report)
    expect(tab.locator(".verdict h1")).to_contain_text("torch.export traced 1 graph")
    expect(tab.locator(".finding", has_text=assumption).locator(".badge")).to_have_text("Export assumption")
    expect(visit(report, "guards").locator(".finding")).to_contain_text(assumption)
    visit(report, "source").locator(".row.ran-exported").first.click()
    expect(tab.locator("aside")).to_contain_text("Was traced by torch.export.")
    untrue = re.compile("Ran compiled|Compile error|frames? compiled|Dynamo captured|no guards|Captured graph|FAILURES")
    for view in ("overview", "source", "panes", "graph", "guards"):
        assert not untrue.search(visit(report, view).locator("main").inner_text())
