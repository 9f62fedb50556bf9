"""The report of one Inductor run, used in a browser."""

import json
import re

import pytest
from playwright.sync_api import expect
from support import events_of

from report.reports import VIEWS, built, line_of, recorded
from torchglass.dump import events

PROGRAM = """
import torch


class Layer(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(4, 4, bias=False)

    def forward(self, x):
        return self.linear(x).sin()


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = torch.nn.ModuleList([Layer(), Layer()])
        self.mode = "train"

    def forward(self, x):
        for layer in self.layers:
            x = layer(x)
        return x @ x if self.mode == "train" else x


net = Net()
compiled = torch.compile(net)
compiled(torch.ones(4, 4)).backward(torch.ones(4, 4))
net.mode = "test"
compiled(torch.ones(4, 4))
"""
SINE, CALL, BRANCH = (line_of(PROGRAM, text) for text in (".sin()", "x = layer(x)", "x @ x"))


@pytest.fixture(scope="module")
def record(tmp_path_factory, kernel_cache, limits_named):
    def record(program, **options):
        folder = tmp_path_factory.mktemp("run")
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("TORCHINDUCTOR_CACHE_DIR", str(kernel_cache))
            dump = recorded(folder, program, **options)
        return built(dump, folder / "report.html")

    return record


@pytest.fixture(scope="module")
def exact(record):
    return record(PROGRAM, provenance=True)


def pane(page, key):
    return page.locator(f'[data-pane="{key}"]')


def names(*patterns):
    return [re.compile(pattern) for pattern in patterns]


def test_from_a_finding_to_its_line_to_its_node_to_its_kernel(visit, exact):
    page = visit(exact)
    page.locator(".finding", has_text="self.mode").get_by_role("link", name=f"program.py:{BRANCH}", exact=True).click()
    expect(page.locator(".row.selected")).to_contain_text("x @ x if self.mode")
    expect(page.locator(".row.selected .dot.violet")).to_be_visible()

    page.locator("aside").get_by_role("link", name="matmul").click()
    expect(page.locator(".node.selected")).to_contain_text(f"matmulf32[4, 4]program.py:{BRANCH}")

    page.locator("aside .kernel.lit").first.click()
    expect(pane(page, "kernels").locator(".row.selected")).to_contain_text("extern_kernels.mm(")
    expect(pane(page, "captured").locator(".row.lit")).to_have_text(names("matmul: f32"))
    expect(pane(page, "source").locator(".row.lit")).to_contain_text("x @ x")


def test_a_line_of_source_lights_every_stage(visit, exact):
    page = visit(exact, "panes?variant=0")
    pane(page, "source").locator(f'[data-line="{SINE}"]').click()
    expect(pane(page, "transformed").locator(".row.lit")).to_have_text(names(r"__compiled_fn_\d+\("))
    expect(pane(page, "captured").locator(".row.lit")).to_have_text(names("linear", "sin", "linear", "sin"))
    for key in ("forward", "post-grad"):
        expect(pane(page, key).locator(".tally")).to_have_text("6 nodes")
    expect(pane(page, "kernels").locator(".tally")).to_have_text("4 calls")
    expect(page.locator(".row.near")).to_have_count(0)
    assert f"at=source:{SINE}" in page.url


def test_a_line_that_only_calls_a_module_lights_that_modules_nodes(visit, exact):
    page = visit(exact, f"panes?variant=0&at=source:{CALL}")
    expect(pane(page, "captured").locator(".tally")).to_have_text("4 nodes")


def test_a_node_of_the_second_layer_lights_only_its_own_counterparts(visit, exact):
    page = visit(exact, "panes?variant=0&panes=captured,forward,kernels,backward,kernels-backward,source")
    pane(page, "captured").locator(".row", has_text="= linear_1.sin()").click()
    expect(pane(page, "forward").locator(".row.lit")).to_have_text(names("sin_1: "))
    expect(pane(page, "kernels").locator(".tally")).to_have_text("1 call")
    expect(pane(page, "kernels").locator(".row.lit").first).to_contain_text("cpp_fused_sin")
    expect(pane(page, "backward").locator(".row.lit", has_text=".cos(")).to_have_text(names(r"cos\(mm_1\)"))
    expect(pane(page, "kernels-backward").locator(".row.lit").first).to_contain_text("cpp_fused_")
    expect(pane(page, "source").locator(".row.lit")).to_contain_text(".sin()")
    expect(pane(page, "source").locator(".row.near")).to_contain_text("x = layer(x)")


def test_a_link_that_rests_on_a_shared_line_is_marked_as_a_guess(visit, exact):
    page = visit(exact, "panes?variant=0&panes=forward,backward")
    pane(page, "backward").locator(".row", has_text="cos(mm_1)").click()
    expect(pane(page, "forward").locator(".row.near")).to_have_text(names("sin_1: "))
    expect(pane(page, "forward").locator(".row.lit")).to_have_count(0)
    expect(page.locator(".hint")).to_have_text("Dotted links are guesses.")


def test_without_provenance_links_to_kernels_are_marked_as_guesses_and_survive_a_stale_cache(visit, record):
    first_call = PROGRAM.partition(".backward(")[0]
    cold = record(first_call)
    assert not events_of(cold.parent / "dump", events.Provenance)
    page = visit(cold, "graph?variant=0&node=x_1")
    expect(page.locator("aside .kernel.near").first).to_contain_text("cpp_fused_sin")
    expect(page.locator("aside .kernel.lit")).to_have_count(0)
    expect(page.locator("aside")).to_contain_text("--provenance")

    # The replayed graphs name the first run's file, and lines that have moved.
    warm = record("# moved\n# down" + first_call)
    assert "hit" in {lookup.state for lookup in events_of(warm.parent / "dump", events.CacheLookup)}
    page = visit(warm, f"panes?variant=0&at=source:{SINE + 2}")
    expect(pane(page, "post-grad").locator(".tally")).to_have_text("6 nodes")
    page = visit(warm, "graph?variant=0&stage=post-grad&node=sin_1")
    expect(page.locator(".node.selected")).to_contain_text(f"program.py:{SINE + 2}")
    expect(page.locator("aside dl")).to_contain_text("layers.1")


def test_bytecode_stands_beside_its_source(visit, exact):
    page = visit(exact, "panes?variant=0")
    page.get_by_role("button", name="Bytecode").click()
    pane(page, "bytecode").wait_for()
    pane(page, "transformed").locator(".row", has_text="= __compiled_fn_").click()
    expect(pane(page, "bytecode").locator(".row.lit").first).to_contain_text("__compiled_fn_")
    pane(page, "bytecode").locator(".row", has_text="_modules").first.click()
    expect(pane(page, "transformed").locator(".row.lit")).to_contain_text("self._modules['layers']")
    pane(page, "original-bytecode").locator(".row", has_text="layers").click()
    expect(pane(page, "source").locator(".row.lit")).to_contain_text("for layer in self.layers")


def test_every_stage_is_drawn_and_nested_by_module(visit, exact):
    page = visit(exact, "graph?variant=0")
    stages = page.get_by_label("Stage").locator("option").evaluate_all("(all) => all.map((each) => each.value)")
    assert {"captured", "joint", "forward", "backward", "post-grad", "post-grad-backward"} <= set(stages)
    for stage in stages:
        visit(exact, f"graph?variant=0&stage={stage}")
        expect(page.locator('[data-group^="layers."]').first).to_be_attached()


def test_an_operator_in_the_census_finds_its_nodes(visit, exact):
    page = visit(exact, "graph?variant=0&stage=forward")
    page.locator(".operator", has_text="aten.sin").click()
    page.keyboard.press("Enter")
    expect(page.locator(".finder .tally")).to_have_text("1 of 2")
    expect(page.locator(".node.selected")).to_have_attribute("data-node", "sin")


def test_the_guard_that_failed_is_marked(visit, exact):
    page = visit(exact, "guards?variant=1")
    expect(page.locator(".row.failed")).to_have_count(0)
    page.locator("aside").get_by_role("link", name="0/0", exact=True).click()
    expect(page.locator(".row.failed.selected")).to_contain_text("self.mode == 'train'")
    page.get_by_label("Filter").fill("tensor_like(x")
    expect(page.locator("[data-line]")).to_have_text(
        names(r'tensor_like\(x, Tensor, torch.float32, "cpu", size=\[4, 4\], stride')
    )


def test_variants_and_stages_can_be_compared(visit, exact):
    page = visit(exact, "diff?variant=1")
    expect(page.locator(".row.removed", has_text="matmul:")).to_have_count(1)
    expect(page.locator(".row.added", has_text="matmul")).to_have_count(0)
    page = visit(exact, "diff?variant=1&stage=guards")
    expect(page.locator(".row.added", has_text="self.mode").locator("mark")).to_have_text("test")
    page = visit(exact, "diff?variant=0&from-stage=captured&stage=forward&whole=1")
    expect(page.locator(".row.added", has_text="aten.sin")).to_have_count(2)
    page.get_by_label("Stage").last.select_option("captured")
    expect(page.locator(".changes")).to_have_text("\N{MINUS SIGN}0 +0")


def test_the_timeline_zooms_and_is_exported_for_perfetto(visit, exact):
    page = visit(exact, "timeline")
    span = page.locator('.span[title^="backend_compile"]').first
    ticks = [float(text.split()[0]) for text in page.locator(".tick").all_text_contents()]
    assert ticks[0] == 0 and f"{ticks[1]:.2e}"[:4] in ("1.00", "2.00", "5.00")
    span.click()
    expect(span).to_have_attribute("style", re.compile("left:0%;width:100%"))
    with page.expect_download() as download:
        page.get_by_role("button", name="Export for Perfetto").click()
    exported = json.loads(download.value.path().read_text())["traceEvents"]
    phases = [phase for phase in events_of(exact.parent / "dump", events.Phase) if phase.seconds]
    spans = [event for event in exported if event["ph"] == "X"]
    assert sorted((span["name"], span["dur"]) for span in spans) == sorted(
        (phase.name, round(phase.seconds * 1e6)) for phase in phases
    )
    assert all({"ts", "pid", "tid"} <= span.keys() for span in spans)


def test_search_reaches_everything_and_the_keyboard_is_enough(visit, exact):
    page = visit(exact, "overview")
    for query, title in [
        ("self.mode", "Findings"),
        ("ModuleList", "program.py"),
        ("extern_kernels.mm(", "Kernels"),
        ("check_tensor", "Guards"),
        ("recompile_limit", "Configuration"),
        ("bytecode_tracing", "Timeline"),
        (".".join(["aten", "cos"]), "Backward graph"),  # The record has this file too.
    ]:
        page.get_by_label("Search").fill(query)
        card = page.locator(".card", has=page.get_by_role("heading", name=title, exact=True)).first
        expect(card.locator("mark").first).to_have_text(query)
    page.keyboard.press("Enter")
    page.keyboard.press("Enter")
    selected = pane(page, "joint").locator(".row.selected")
    expect(selected).to_contain_text("cos(")
    page.keyboard.press("j")
    expect(selected).to_contain_text("aten.mul")
    page.keyboard.press("]")
    expect(page.get_by_label("Variant")).to_have_value("1")
    page.keyboard.press("5")
    expect(page.locator("nav [aria-current]")).to_have_text("Guards")
    expect(page.get_by_label("Variant")).to_have_value("1")
    page.go_back()
    expect(page.locator("nav [aria-current]")).to_have_text("Panes")


def test_a_link_restores_the_view(visit, exact):
    page = visit(exact, "graph?variant=0&stage=forward")
    page.locator('[data-node="sin"]').click()
    expect(page).to_have_url(re.compile("node=sin$"))
    page.reload()
    expect(page.locator(".node.selected")).to_have_attribute("data-node", "sin")


def test_themes_follow_the_system_and_then_the_reader(visit, exact):
    page = visit(exact, "overview")
    light, dark = "rgb(246, 247, 249)", "rgb(14, 17, 23)"
    expect(page.locator("body")).to_have_css("background-color", light)
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", dark)
    page.keyboard.press("t")
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", light)


def test_every_view_fits_a_laptop_and_bears_a_garbled_link(visit, exact):
    garbled = "process=9&variant=x&stage=constructor&node=__proto__&at=kernels:1e9&panes=,x&line=-1&from-process=x"
    for fragment in (*VIEWS, *(f"{view}?{garbled}" for view in (*VIEWS, "search", "toString"))):
        page = visit(exact, fragment)
        sizes = page.locator("html, nav, .toolbar, .page").evaluate_all(
            "(all) => all.map((each) => [each.scrollWidth, each.clientWidth])"
        )
        assert all(needed <= given for needed, given in sizes), fragment
