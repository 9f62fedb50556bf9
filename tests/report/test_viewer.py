"""The graph viewer, and reports of logs and of hostile text, in a browser."""

import itertools
import shutil
import sys

import pytest
from playwright.sync_api import expect

from report.reports import TRACES, VIEWS, append, built, recorded, write_log
from torchglass import load
from torchglass.dump.events import Place
from torchglass.report.graphs import Graph, Node
from torchglass.report.viewer import viewer_page

HOSTILE = "</script><img src=x onerror=alert(1)><!--"


def chain(length, group_of=lambda number: ()):
    nodes = [Node("n0", "placeholder", "n0", (), "f32", "[4, s0]")]
    for number in range(1, length):
        inputs = {f"n{number - 1}", f"n{max(0, number - 1 - number % 6)}"}
        place = Place("/model.py", number)
        nodes.append(Node(f"n{number}", "call_function", "add", tuple(inputs), "f32", "[4]", group_of(number), place))
    return tuple(nodes)


def page_of(folder, *graphs):
    (folder / "viewer.html").write_text(viewer_page("title", graphs), encoding="utf-8")
    return folder / "viewer.html"


def boxes(page, selector):
    return page.locator(selector).evaluate_all("(all) => all.map((each) => each.getBoundingClientRect().toJSON())")


def test_groups_open_and_close_without_overlap_and_the_picture_pans_and_zooms(visit, tmp_path):
    nodes = chain(25, lambda number: (f"block {(number - 1) // 8}", f"half {(number - 1) // 4 % 2}"))
    page = visit(page_of(tmp_path, Graph("first", nodes[:2], "n1 = n0", "a note"), Graph("second", nodes)))
    page.get_by_role("button", name="Close all").click()
    expect(page.locator(".group .title")).to_have_text(["block 0", "block 1", "block 2"])
    page.locator('[data-group="block 1"]').click()
    page.locator('[data-group="half 0"]').click()
    expect(page.locator(".node.is-call")).to_have_count(4)
    expect(page.locator('[data-node="n9"]')).to_contain_text("addf32[4]model.py:9")
    page.get_by_role("button", name="Show all").click()
    for one, other in itertools.combinations(boxes(page, ".node > rect, .group > rect"), 2):
        assert min(one["right"], other["right"]) <= max(one["left"], other["left"]) or min(
            one["bottom"], other["bottom"]
        ) <= max(one["top"], other["top"])

    (before,) = boxes(page, '[data-node="n9"] > rect')
    page.mouse.move(40, 400)
    page.mouse.down()
    page.mouse.move(90, 430)
    page.mouse.up()
    (panned,) = boxes(page, '[data-node="n9"] > rect')
    assert (panned["x"] - before["x"], panned["y"] - before["y"]) == pytest.approx((50, 30), abs=0.1)
    page.keyboard.press("+")
    assert boxes(page, '[data-node="n9"] > rect')[0]["width"] == pytest.approx(before["width"] * 1.25, abs=1)

    page.locator('.header[data-group="block 1"]').click()
    expect(page.locator(".node.is-call")).to_have_count(0)
    page.get_by_role("link", name="first").click()
    expect(page.locator(".notice")).to_have_text("a note")
    page.locator(".row", has_text="n1 = n0").click()
    expect(page.locator(".node.selected")).to_have_attribute("data-node", "n1")


def test_of_five_thousand_nodes_only_those_in_view_are_in_the_document(visit, tmp_path):
    page = visit(page_of(tmp_path, Graph("large", chain(5000))))
    page.get_by_label("Find a node").fill("model.py:4321")
    expect(page.locator(".tally")).to_have_text("1 found")
    page.keyboard.press("Enter")
    expect(page.locator(".node.selected")).to_be_in_viewport()
    page.locator(".canvas").press("ArrowDown")
    expect(page.locator(".facts h2")).to_have_text("n4322")
    for button in ("Open all", "Show all"):
        page.get_by_role("button", name=button).click()
        assert 0 < page.locator(".canvas *").count() < 1000
    assert page.locator(".afar").first.get_attribute("d").count("M") == 5000


def test_hostile_text_stays_text(visit, tmp_path, limits_named):
    program = f"""
        import torch

        net = torch.nn.ModuleDict({{{HOSTILE!r}: torch.nn.Linear(2, 2)}})

        @torch.compile(backend="eager")
        def f(x, mode):
            x = net[{HOSTILE!r}](x)
            torch._dynamo.graph_break({HOSTILE!r})
            return x + len(mode)

        f(torch.ones(2), {HOSTILE!r})
        f(torch.ones(2), "")
        """
    name = "<img src=x onerror=alert(1)>.py"
    report = built(recorded(tmp_path, program, name), tmp_path / "report.html")
    assert "<img" not in report.read_text()
    for view in (*VIEWS, "search?q=<img"):
        page = visit(report, f"{view}?variant=0" if view in VIEWS else view)
        assert page.evaluate("document.images.length") == 0
        if view not in ("diff", "timeline", "config"):
            expect(page.locator("main")).to_contain_text("<img src=x")

    node = Node(HOSTILE, "call_function", HOSTILE, (), HOSTILE, None, (HOSTILE,), Place(HOSTILE, 1), HOSTILE)
    page = visit(page_of(tmp_path, Graph(HOSTILE, (node,), HOSTILE, HOSTILE)))
    page.locator(".node").click()
    expect(page.locator(".facts h2")).to_have_text(HOSTILE)
    assert page.locator("img").count() == 0


@pytest.fixture(scope="module")
def plain_dump(tmp_path_factory, limits_named):
    program = """
        import torch

        @torch.compile(backend="eager")
        def f(x):
            x = x.sin()
            print(end="")
            return x.cos()

        f(torch.ones(2))
        """
    return recorded(tmp_path_factory.mktemp("plain"), program)


def test_source_is_shaded_and_marked(visit, plain_dump, tmp_path):
    page = visit(built(plain_dump, tmp_path / "report.html"), "source")
    expect(page.locator(".row.ran-compiled")).to_contain_text(["x.sin()", "x.cos()"])
    expect(page.locator(".row.ran-eager")).to_contain_text("print(")
    expect(page.locator(".row.ran-eager .dot.amber")).to_be_visible()


def test_a_findings_sentences_have_code_and_links_and_another_ranks_finding_leads_there(visit, plain_dump, tmp_path):
    for rank in (0, 1):
        record = shutil.copytree(plain_dump, tmp_path / "job" / f"rank_{rank}") / "events.jsonl"
        lines = record.read_text().replace('"rank": null', f'"rank": {rank}').splitlines(True)
        record.write_text("".join(line for line in lines if rank or '"event": "GraphBreak"' not in line))
    append(record.parent, {"event": "Missing", "compile": 0, "what": "`x`", "reason": "see program.py:7 or no.py:1"})
    page = visit(built(tmp_path / "job", tmp_path / "report.html"))
    expect(page.locator(".notes code")).to_have_text(["x"])
    expect(page.locator(".notes a")).to_have_text(["program.py:7"])
    page.locator(".finding", has=page.locator(".badge", has_text="Graph break")).locator(".chip").click()
    expect(page.get_by_label("Process")).to_have_value("1")
    expect(page.locator('[data-pane="captured"]')).to_contain_text("sin()")


@pytest.mark.filterwarnings("ignore:torchglass. nothing was compiled")
def test_only_a_whole_run_that_compiled_something_gets_a_green_verdict(visit, tmp_path, limits_named):
    empty = built(recorded(tmp_path, "pass"), tmp_path / "empty.html")
    for view in (*VIEWS[1:], "overview"):
        page = visit(empty, view)
    expect(page.locator(".verdict.grey")).to_contain_text("at the first call")

    dump = recorded(tmp_path, "import torch\ntorch.compile(lambda x: x + 1, backend='eager')(torch.ones(2))")
    expect(visit(built(dump, tmp_path / "whole.html")).locator(".verdict.green")).to_contain_text("No problems")
    append(dump, {"event": "End", "time": 0, "error": "signal 9"})
    expect(visit(built(dump, tmp_path / "killed.html")).locator(".verdict.amber")).to_contain_text("with signal 9")
    page = visit(tmp_path / "killed.html", "config?filter=dynamo.suppress_errors")
    expect(page.locator(".setting")).to_have_text("suppress_errorsFalse")


def test_graphs_that_differ_only_in_strides_are_not_called_the_same(visit, tmp_path):
    graph = 'def forward(self, x):\n    y: "f32[2, 2][{}]cpu" = x.sin()\n    return y'
    log = write_log(
        tmp_path / "trace.log",
        ({"dynamo_start": {"stack": []}},),
        ({"dynamo_output_graph": {}}, graph.format("2, 1")),
        ({"aot_forward_graph": {}}, graph.format("1, 2")),
    )
    page = visit(built(log, tmp_path / "report.html"), "diff?variant=0")
    expect(page.locator(".row.added")).to_contain_text("[1, 2]cpu")


def test_without_pygraphviz_the_rest_works_and_the_page_says_how_to_get_it(visit, plain_dump, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    report = built(plain_dump, tmp_path / "report.html")
    page = visit(report, "graph?variant=0")
    expect(page.locator("main")).to_contain_text("pip install pygraphviz")
    page.get_by_role("link", name="Show as text").click()
    page.locator('[data-pane="captured"] .row', has_text="l_x_.sin()").click()
    expect(page.locator('[data-pane="source"] .row.lit')).to_contain_text("x = x.sin()")
    page = visit(page_of(tmp_path, Graph("step", chain(2), "n1 = n0")))
    expect(page.locator("main")).to_contain_text("pip install pygraphviz1n1 = n0")


def test_unverified_code_is_marked_wherever_it_shows(visit, tmp_path, monkeypatch, limits_named):
    monkeypatch.setattr("torchglass.decompiler.pipeline.difference", lambda *arguments: "the proof failed")
    with pytest.warns(RuntimeWarning, match="UNVERIFIED"):
        dump = recorded(tmp_path, "import torch\ntorch.compile(lambda x: x + 1, backend='eager')(torch.ones(2))")
    report = built(dump, tmp_path / "report.html")
    expect(visit(report).locator(".variant .badge")).to_have_text("UNVERIFIED")
    for fragment in ("panes", "diff?stage=transformed"):
        expect(visit(report, fragment).locator(".alarm")).to_contain_text("UNVERIFIED: the proof failed")


def test_in_a_notebook_the_report_works_inside_its_frame(visit, plain_dump, tmp_path):
    (tmp_path / "notebook.html").write_text(load(plain_dump)._repr_html_(), encoding="utf-8")
    frame = visit(tmp_path / "notebook.html").frame_locator("iframe")
    frame.locator(".finding a.place").click()
    frame.locator(".row", has_text="x.cos()").click()
    frame.locator("aside").get_by_role("link", name="cos").click()
    expect(frame.locator(".node.selected")).to_have_attribute("data-node", "cos")


needs_traces = pytest.mark.skipif(not TRACES.is_dir(), reason="needs the sample logs")


@needs_traces
@pytest.mark.parametrize("log", [*sorted(TRACES.glob("*.log")), TRACES / "three_ranks"], ids=lambda log: log.name)
def test_every_view_of_every_sample_log(visit, log, tmp_path):
    report = built(log, tmp_path / "report.html")
    expect(visit(report).locator(".variant.stop").first).to_be_visible()
    for view in VIEWS[1:]:
        assert visit(report, view).evaluate("document.querySelector('nav [aria-current]').text") == view.title()


@needs_traces
def test_a_logs_own_provenance_links_its_triton_kernels(visit, tmp_path):
    page = visit(built(TRACES / "cuda_provenance.log", tmp_path / "report.html"), "graph?node=x_2")
    page.locator("aside .kernel.lit").click()
    expect(page.locator(".row.selected")).to_contain_text("triton_poi_fused_addmm_relu_sigmoid_0.run(")
    expect(page.locator('[data-pane="source"] .row.lit')).to_contain_text(["self.fc1(x)", "relu(x)", "sigmoid(x)"])


@needs_traces
def test_the_ranks_that_diverge_are_listed_and_can_be_compared(visit, tmp_path):
    page = visit(built(TRACES / "three_ranks", tmp_path / "report.html"), "ranks")
    expect(page.locator("td .badge")).to_have_text(["ranks 0, 2", "rank 1"])
    page.get_by_role("link", name="Compare").click()
    expect(page.locator(".side").get_by_label("Process").last).to_have_value("1")
    expect(page.locator(".changes")).to_be_visible()


def test_a_line_that_is_not_understood_is_shown_and_named(visit, tmp_path):
    graph = "def forward(self, x):\n    y = x.sin()\n    with something_new():\n    return y"
    log = write_log(tmp_path / "trace.log", ({"dynamo_start": {"stack": []}},), ({"dynamo_output_graph": {}}, graph))
    page = visit(built(log, tmp_path / "report.html"), "panes?panes=captured")
    expect(page.locator(".row", has_text="with something_new")).to_be_visible()
    expect(page.locator(".pane .notice")).to_contain_text("did not understand 1 line here, starting with line 3")
