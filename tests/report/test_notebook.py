"""The cell magic in a real Jupyter kernel, over several cells."""

import html
import re

import pytest
from jupyter_client.manager import start_new_kernel
from support import PATIENCE


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    manager, client = start_new_kernel(cwd=tmp_path_factory.mktemp("notebook"), startup_timeout=PATIENCE)
    yield client
    client.stop_channels()
    manager.shutdown_kernel(now=True)


@pytest.fixture
def run(kernel):
    def run(cell):
        """Return the cell's number, what it printed, and the HTML that it showed."""
        messages = []
        reply = kernel.execute_interactive(cell, output_hook=messages.append, timeout=PATIENCE)["content"]
        contents = [each["content"] for each in messages]
        printed = "".join(each.get("text") or each.get("data", {}).get("text/plain", "") for each in contents)
        shown = "".join(each.get("data", {}).get("text/html", "") for each in contents)
        return reply["execution_count"], printed + reply.get("ename", ""), shown

    run("%load_ext torchglass\nimport torch, torchglass\ntorch.compiler.reset()")
    return run


def as_text(shown):
    """Return what is left in a notebook that is not trusted."""
    return html.unescape(re.sub(r"(?s)<iframe.*</iframe>|<style>.*?</style>|</?pre[^>]*>", "", shown))


def test_a_finding_names_the_cell_and_its_line(run, visit, tmp_path):
    cell = (
        "%%torchglass\n\n@torch.compile(backend='eager')\ndef f(x):\n    print(x + 1)\n    return x * "
        "2\nf(torch.ones(1))"
    )
    number, printed, shown = run(cell)
    assert as_text(shown).startswith(f"Cell [{number}], line 5  graph break in f") and "tensor([2.])" in printed
    (page := tmp_path / "notebook.html").write_text(f'<body data-jp-theme-light="false">{shown}</body>')
    frame = visit(page).frame_locator("iframe")
    frame.get_by_role("link", name="Source").click()
    assert frame.get_by_label("File").locator("option").all_inner_texts() == [f"Cell [{number}]"]
    assert frame.locator("html").get_attribute("data-theme") == "dark"
    assert not visit(page).locator("pre.torchglass-text").is_visible()


def test_a_recompile_in_a_later_cell_is_set_against_the_nearest_variant(run):
    run(
        "f = torch.compile(lambda x: x.sin(), backend='eager')\nf(torch.ones(4))\nwith torch.no_grad(): "
        "f(torch.ones(4))"
    )
    text = as_text(run("%%torchglass\nf(torch.ones(9))")[2])
    assert "changed from 4 to 9" in text and "grad mode" not in text


def test_a_cell_that_is_run_again_says_how_to_start_afresh(run):
    run("def g(x):\n    return x.cos()")
    cell = "%%torchglass\nh = torch.compile(g, backend='eager'{})\nh(torch.ones(4)), h(torch.ones(9))"
    assert "recompiled once" in as_text(run(cell.format(""))[2])
    for again in ("", ", dynamic=True"):
        text = as_text(run(cell.format(again))[2])
        assert "torch.compiler.reset()" in text and "No problems found" not in text and "compile once" not in text


def test_a_loaded_dump_keeps_its_own_report(run):
    run("%%torchglass\ntorch.compile(lambda x: print(x + 1) or x * 2, backend='eager')(torch.ones(1))")
    run("first = torchglass.load('torchglass_dump')")
    run("%%torchglass\ntorch.compile(lambda x: x - 1, backend='eager')(torch.ones(1))")
    assert "graph break" in as_text(run("first")[2])


def test_await_help_errors_and_a_short_report(run):
    _, printed, shown = run("%%torchglass\nimport asyncio\nawait asyncio.sleep(0, 'woke')")
    assert "woke" in printed and int(re.search(r"height:(\d+)px", shown)[1]) < 400
    assert "--numerics" in run("%%torchglass --help")[1]
    _, printed, shown = run("%%torchglass\n1 / 0")
    assert "ZeroDivisionError" in printed and "ended with ZeroDivisionError" in as_text(shown)
    _, printed, shown = run("%%torchglass --stage nothing\nprint('ran')")
    assert "UsageError" in printed and "ran" not in printed.split() and not shown


def test_profile_gives_the_verdict_for_a_cell_which_itself_runs_once(run):
    run("net = torch.nn.BatchNorm1d(2)\nfast = torch.compile(net, backend='aot_eager')\nfast(torch.randn(4, 2))")
    _, printed, shown = run("%%torchglass --profile\nfor _ in range(9): fast(torch.randn(4, 2)).sum().backward()")
    assert "9 calls" in printed and "Results agree with eager in the 1 call compared" in printed and shown
    assert run("int(net.num_batches_tracked)")[1] == "10"
