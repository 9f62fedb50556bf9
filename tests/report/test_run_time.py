"""What `profile` and `tune` measured: the first screen, the Run time view, and the heat in the source's margin."""

import json
import re
import shutil

import pytest
from playwright.sync_api import expect
from support import events_of
from tuning import programs

from report.reports import append, built, line_of, recorded
from torchglass.dump.events import Start
from torchglass.dump.journal import Journal
from torchglass.dump.measurements import Measured, Tuned

PROGRAM = """
import time, torch

@torch.library.custom_op("run_time_view::slow", mutates_args=())
def slow(x: torch.Tensor) -> torch.Tensor:
    time.sleep(0.01)
    return x.clone()

slow.register_fake(torch.empty_like)

@torch.compile(backend="eager")
def f(x):
    x = x + 1
    return slow(x)  # <b>

for _ in range(20):
    f(torch.ones(2))
"""


def test_the_costliest_line_comes_first_and_leads_to_its_heat(tmp_path, visit):
    tab = visit(built(recorded(tmp_path, PROGRAM, profile=True), tmp_path / "report.html"), "run-time")
    expect(tab.locator("nav [aria-current]")).to_have_text("Run time")
    expect(tab.locator("article")).to_contain_text("20 calls")
    first = tab.locator(".cost:not(.heads)").first
    expect(first.locator("code")).to_have_text("return slow(x)  # <b>")
    expect(first.locator("a")).to_have_text(f"program.py:{line_of(PROGRAM, 'return slow')}")
    first.locator("a").click()
    expect(tab.locator(".heat")).to_have_count(2)


BREAKS = """
import torch

@torch.compile(backend="eager")
def announce(x):
    y = x.sin().cos()
    print(end="")
    return y + 1

@torch.compile(backend="eager")
def clamped(x):
    if x.abs().max() > 1e4:
        x = x.clamp(-1e4, 1e4)
    return x.sum()

announce(torch.ones(4))
for _ in range(50):
    clamped(torch.ones(4))
"""
LIMIT = """
import torch

@torch.compile(backend="eager")
def tagged(x, tag):
    return x + len(tag)

with torch._dynamo.config.patch(recompile_limit=2):
    for step in range(40):
        tagged(torch.ones(2), f"step-{step}")
"""
PRODUCT = """
import torch

@torch.compile(backend="eager")
def block(x):
    a = x.relu()
    b = x @ x
    return a + b

for _ in range(50):
    block(torch.ones(2, 2))
"""
HOOK = """
import torch

net = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.Tanh())
fast, x = torch.compile(net, backend="eager"), torch.rand(3, 4)
fast(x)
net[0].register_forward_hook(lambda module, args, out: out * 0)
fast(x)
"""


@pytest.fixture(scope="module")
def product(tmp_path_factory, limits_named):
    return recorded(tmp_path_factory.mktemp("product"), PRODUCT, profile=True)


def with_times(dump, folder, name, seconds, eager, graphs=1.0, lines=(), eager_lines=()):
    """Make the report of a recording in which one function has the given times, which no busy machine can change.

    `graphs` is the share of a call in graphs, and `lines` are pairs of a line and its seconds in one call.
    """
    record = shutil.copytree(dump, folder / "timed") / "events.jsonl"
    events = list(map(json.loads, record.read_text().splitlines()))
    (own,) = (each for each in events if each["event"] == "Measured" and each["function"]["function"] == name)
    for each in (each for each in events if each["event"] == "Measured"):
        each["lines"] = []
    total = seconds * own["steady_calls"]
    own.update(sample=[seconds] * 9, seconds=total, guard_seconds=0, graph_seconds=graphs * total)
    own.update(eager_seconds=total if own["eager_calls"] else 0)
    record.write_text("".join(json.dumps(each) + "\n" for each in events))

    def timing(seconds, lines):
        times = [{"place": {"file": own["function"]["file"], "line": line}, "seconds": spent} for line, spent in lines]
        return {"sample": [seconds] * 9, "lines": times, "kernel_seconds": sum(spent for _, spent in lines)}

    sides = {"eager": timing(eager, eager_lines), "compiled": timing(seconds, lines)}
    append(record.parent, {"event": "Tried", "function": own["function"], "call": 9, "is_compared": True, **sides})
    return built(record.parent, folder / "report.html")


@pytest.fixture(scope="module")
def breaks(tmp_path_factory, limits_named):
    """A call of 80 us, in which tracing has made the lines seem to take far longer than the graphs do."""
    folder, (branch, total) = tmp_path_factory.mktemp("breaks"), (line_of(BREAKS, each) for each in ("abs", "sum"))
    lines, eager_lines = [(branch, 20e-6), (total, 46e-6)], [(branch, 8e-6), (total, 2e-6)]
    return with_times(recorded(folder, BREAKS, profile=True), folder, "clamped", 80e-6, 12e-6, 0.25, lines, eager_lines)


def test_the_lines_take_no_more_than_the_graphs_and_each_share_is_printed_once(breaks, visit):
    tab = visit(breaks, "run-time")
    expect(tab.locator(".cost.heads")).to_have_text("LineCodeShareIn the run")
    times = tab.locator(".cost:not(.heads) .figure:last-child").all_inner_texts()
    assert sum(float(each.removesuffix(" ms")) for each in times) == pytest.approx(50 * 0.080 * 0.25)
    card = tab.locator(".measured", has_text="clamped").first
    assert card.inner_text().count("25%") == 1 and "kernels take 100% of the time in graphs" in card.inner_text()


def test_the_hot_break_leads_with_its_cost_and_no_line_is_blamed_for_microseconds(breaks, visit):
    tab = visit(breaks)
    expect(tab.locator(".verdict dl")).to_contain_text("remove its 1 graph break")
    expect(tab.locator("main")).not_to_contain_text("torch.compiler.disable")
    hot, cold = tab.locator(".finding", has=tab.locator(".badge", has_text="Graph break")).all()
    expect(hot.locator(".figures")).to_have_text("50 calls · 3.0 ms at run time")
    expect(cold.locator(".figures")).to_have_text(re.compile(r"^1 call · [^·]* of compiling$"))
    headings = ["Findings, by their cost at run time", "Findings, by their compile time"]
    expect(tab.locator(".columns > div").first.locator("h2")).to_have_text(headings)
    cause = visit(breaks, "run-time").locator(".cause", has_text="graph break in clamped")
    expect(cause).to_contain_text("3.0 ms at run time")
    cause.locator("a").click()
    expect(tab.locator(".row.selected")).to_contain_text("x.abs().max()")


@pytest.mark.parametrize(
    ("eager", "verdict", "tone", "step"),
    [(0.02, "2.00 times faster", "green", "compile with the default"), (0.005, "2.00 times slower", "orange", "fuses")],
)
def test_the_first_screen_has_the_verdict_the_costliest_line_and_the_next_step(
    product, tmp_path, visit, eager, verdict, tone, step
):
    lines = [(line_of(PRODUCT, "relu"), 0.001), (line_of(PRODUCT, "x @ x"), 0.009)]
    tab = visit(report := with_times(product, tmp_path, "block", 0.01, eager, lines=lines))
    expect(tab.locator(f".verdict.{tone} h1")).to_contain_text(f"block: {verdict} than eager")
    for text in ("b = x @ x", "90% of the time in kernels", step, "Results agree with eager in the 1 call"):
        expect(tab.locator(".verdict dd", has_text=text)).to_be_in_viewport(ratio=1)
    expect(visit(report, "run-time").locator(f".measured.{tone} h3")).to_contain_text(verdict)


def test_source_opens_on_the_costliest_line_and_keys_and_search_reach_run_time(product, tmp_path, visit):
    lines = [(line_of(PRODUCT, "relu"), 0.001), (line_of(PRODUCT, "x @ x"), 0.009)]
    with_times(product, tmp_path, "block", 0.01, 0.02, lines=lines)
    for rank in (0, 1):
        shutil.copytree(tmp_path / "timed", tmp_path / f"job/rank_{rank}")
    tab = visit(built(tmp_path / "job", tmp_path / "ranks.html"), "source")
    expect(tab.locator(".row.selected .heat")).to_have_text("90%")
    expect(tab.locator("aside")).to_contain_text("It takes 90% of the time in kernels, or 450 ms in the whole run.")
    expect(tab.locator(".legend")).to_contain_text("share of the time in kernels")
    tab.locator(".row", has_text="relu").click()
    expect(tab.locator("aside")).to_contain_text("It takes 10% of the time in kernels, or 50 ms")
    for key, name in (("2", "Run time"), ("9", "Ranks"), ("0", "Config")):
        tab.keyboard.press(key)
        expect(tab.locator("nav [aria-current]")).to_have_text(name)
    for query, title in (("times faster", "Run time"), ("90% of the time", "Costliest lines")):
        tab.get_by_label("Search").fill(query)
        expect(tab.locator("section.card h3").first).to_have_text(title)


def test_past_the_limit_the_limit_is_the_cause_and_the_value_that_hit_it_is_shown(tmp_path, visit, limits_named):
    tab = visit(report := with_times(recorded(tmp_path, LIMIT, profile=True), tmp_path, "tagged", 30e-6, 5e-6, 0))
    expect(tab.locator(".verdict dd").last).to_contain_text("hit the recompile limit")
    expect(tab.locator("main")).not_to_contain_text("goes to guards, wrappers and Python")
    expect(tab.locator(".variant", has_text="hit the limit")).to_contain_text("tag was 'step-2' in this call")
    expect(visit(report, "guards?variant=2").locator("aside .change")).to_contain_text("tag was 'step-2'")


def test_results_that_differ_are_the_verdict_and_lead_to_the_users_line(tmp_path, visit, limits_named):
    dump = recorded(tmp_path, HOOK, profile=True)
    (measured,) = events_of(dump, Measured)
    append(dump, {"event": "ResultsDiffer", "function": vars(measured.function), "call": 2, "how": "it has 1, not 0"})
    tab = visit(report := built(dump, tmp_path / "report.html"))
    expect(tab.locator(".verdict.red h1")).to_contain_text("in call 2, a result differs from eager")
    card = visit(report, "run-time").locator(".measured.red")
    expect(card.locator("header .badge")).to_have_text("Results differ")
    card.locator("header a").click()
    expect(tab.locator(".row.selected")).to_contain_text("fast(x)")


@pytest.mark.slow
def test_after_tune_the_first_screen_has_its_verdict_the_costliest_part_and_the_patch(tmp_path, visit):
    programs.place(tmp_path, programs.LAYER)
    done, found = programs.tune(tmp_path)
    assert "torchglass report --open" in done.stderr
    tab = visit(built(tmp_path / "torchglass_dump", tmp_path / "report.html"))
    expect(tab.locator(".verdict h1")).to_contain_text(f"The best is {programs.winner(found)['name']}: ")
    for text in ("of an eager step", "torchglass tune --apply"):
        expect(tab.locator(".verdict dd", has_text=text)).to_be_in_viewport(ratio=1)
    expect(tab.locator(".patch .row.added").first).to_be_in_viewport()
    added = [line[1:] for line in found["patch"].splitlines()[2:] if line.startswith("+")]
    expect(tab.locator(".patch .row.added")).to_contain_text(added)
    expect(tab.locator(".trials tr:not(.heads)")).to_have_count(len(found["candidates"]))
    tab.locator(".verdict a.place").click()
    expect(tab.locator(".row.selected")).to_contain_text("def _costly(")


@pytest.mark.parametrize(
    ("result", "tone", "step"),
    [
        ({"has_winner": True}, "green", "Leave the program as it is"),
        ({"has_winner": True, "patch": "@@ -1 +1 @@\n-f()\n+g()\n", "is_applied": True}, "green", "has been written"),
        ({}, "amber", "why each row was ruled out"),
    ],
)
def test_the_next_step_after_tune_follows_its_result(tmp_path, visit, result, tone, step):
    journal = Journal.begin(tmp_path / "dump", Start("run", 1, 0), print, afresh=True)
    journal.add(Tuned("it is over.", table=(("Compiled", "Step", "Range"), ("f()", "it crashed")), **result))
    journal.close()
    tab = visit(built(tmp_path / "dump", tmp_path / "report.html"))
    expect(tab.locator(f".verdict.{tone} h1")).to_have_text("It is over.")
    expect(tab.locator(".verdict dd")).to_have_text([re.compile(step)])
    expect(tab.locator(".trials td")).to_have_text(["f()", "it crashed"])
    expect(tab.locator(".patch .row.added")).to_have_count(1 if "patch" in result else 0)
