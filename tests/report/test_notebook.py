"""The cell magic in a real Jupyter kernel, over several cells."""

import contextlib
import html
import re
import textwrap
from concurrent.futures import ThreadPoolExecutor

import pytest
from jupyter_client.manager import start_new_kernel
from playwright.sync_api import expect
from support import PATIENCE, wait_until

from report.reports import Contents


@contextlib.contextmanager
def kernel_in(folder):
    manager, client = start_new_kernel(cwd=folder, startup_timeout=PATIENCE)
    try:
        yield client
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


def run_in(kernel, cell):
    """Return the cell's number, what it printed, and the HTML that it showed."""
    messages = []
    reply = kernel.execute_interactive(cell, output_hook=messages.append, timeout=PATIENCE)["content"]
    contents = [each["content"] for each in messages]
    printed = "".join(each.get("text") or each.get("data", {}).get("text/plain", "") for each in contents)
    shown = "".join(each.get("data", {}).get("text/html", "") for each in contents)
    return reply["execution_count"], printed + reply.get("ename", ""), shown


START = "%load_ext torchglass\nimport torch, torchglass\ntorch.compiler.reset()"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("notebook")


@pytest.fixture(scope="module")
def kernel(folder):
    with kernel_in(folder) as client:
        yield client


@pytest.fixture
def run(kernel):
    run_in(kernel, START)
    return lambda cell: run_in(kernel, cell)


@pytest.fixture
def frame_of(visit, tmp_path):
    def frame_of(shown):
        (page := tmp_path / "notebook.html").write_text(f'<meta charset="utf-8">{shown}', encoding="utf-8")
        return visit(page).frame_locator("iframe")

    return frame_of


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
    assert not visit(page).locator("pre").is_visible() and visit(page).locator("pre").count() == 1


def test_a_recompile_in_a_later_cell_is_set_against_the_nearest_variant(run, frame_of):
    run(
        "f = torch.compile(lambda x: x.sin(), backend='eager')\nf(torch.ones(4))\nwith torch.no_grad(): "
        "f(torch.ones(4))"
    )
    text = as_text(shown := run("%%torchglass\nf(torch.ones(9))")[2])
    assert "changed from 4 to 9" in text and "grad mode" not in text
    frame = frame_of(shown)
    expect(frame.locator(".variant .remark")).to_have_text("x.size(0) was 9 in this call, and not 4")
    frame.get_by_role("link", name="Guards", exact=True).click()
    expect(frame.locator("aside .event").first).to_contain_text("failed in 0/0, which was compiled before recording")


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
    usage = run("%%torchglass --help")[1]
    assert "--numerics" in usage and re.findall(r"%+torchglass", usage) == ["%%torchglass"]
    _, printed, shown = run("%%torchglass\n1 / 0")
    assert "ZeroDivisionError" in printed and "ended with ZeroDivisionError" in as_text(shown)
    _, printed, shown = run("%%torchglass --stage nothing\nprint('ran')")
    assert "UsageError" in printed and "ran" not in printed.split() and not shown


def test_profile_gives_the_verdict_for_a_cell_which_itself_runs_once(run):
    run("net = torch.nn.BatchNorm1d(2)\nfast = torch.compile(net, backend='aot_eager')\nfast(torch.randn(4, 2))")
    _, printed, shown = run("%%torchglass --profile\nfor _ in range(9): fast(torch.randn(4, 2)).sum().backward()")
    assert "9 calls" in printed and "Results agree with eager in the 1 call compared" in printed and shown
    assert run("int(net.num_batches_tracked)")[1] == "10"


BREAKING = "@torch.compile(backend='eager')\ndef {}(x):\n    print(end='')\n    return x * 2\n{}(torch.ones(1))\n"


def breaking(name):
    return BREAKING.format(name, name)


@pytest.mark.slow
def test_two_kernels_that_record_in_one_folder_each_show_their_own_run(run, folder):
    waiting = "import os, time\nopen('began', 'w').close()\nwhile not os.path.exists('go'): time.sleep(0.05)\n"
    with kernel_in(folder) as other, ThreadPoolExecutor() as pool:
        run_in(other, START)
        theirs = pool.submit(run_in, other, f"%%torchglass\n{breaking('theirs')}{waiting}")
        try:
            wait_until((folder / "began").exists)
            _, printed, shown = run(f"%%torchglass --profile\n{breaking('ours')}for _ in range(9): ours(torch.ones(1))")
            run(f"with torchglass.prepare_debug('torchglass_dump') as kept:\n{textwrap.indent(breaking('ours'), ' ')}")
        finally:
            (folder / "go").touch()
        outputs = {"theirs": theirs.result()[2], "ours": shown}
        run_in(other, f"%%torchglass\n{breaking('theirs')}")
    assert "ours: " in printed and "Results agree" in printed and "theirs" not in printed
    for name, output in [*outputs.items(), ("ours", run("kept")[2])]:
        contents = Contents(html.unescape(output))
        assert {each["function"] for each in contents.data["findings"]} == {name}
        assert re.findall(r"def (ours|theirs)\(", "".join(contents.texts)) == [name]
        assert [each["name"] for each in contents.data["processes"]] == ["main"]


def test_a_dump_from_prepare_debug_keeps_its_own_report_and_findings(run):
    run(f"with torchglass.prepare_debug('torchglass_dump') as kept:\n{textwrap.indent(breaking('first'), ' ')}")
    run(f"%%torchglass\n{breaking('second')}")
    text = as_text(run("kept")[2])
    assert "graph break in first" in text and "graph break in second" not in text
    assert run("[each.function for each in kept.findings]")[1] == "['first']"


def test_a_cell_that_begins_with_a_reset_starts_afresh_each_time(run):
    cell = (
        "%%torchglass\n{}def f(x):\n    return x + 1\nkept.append(f)\ntorch.compile(f, backend='eager')(torch.ones(1))"
    )
    run("kept = []")
    for _ in range(2):
        assert as_text(run(cell.format("torch.compiler.reset()\n"))[2]).startswith("No problems found")
    run(cell.format(""))
    assert "was not looked at: f. Dynamo reuses it" in as_text(run(cell.format("pass\n"))[2])


@pytest.mark.parametrize("head", ["\n\n%%torchglass\n", "%%time\n%%torchglass\n", "%%torchglass\n%%time\n\n"])
def test_the_report_has_the_cell_as_it_was_typed_with_its_own_line_numbers(run, frame_of, head):
    cell = f"{head}%pwd\n{breaking('f')}"
    number, printed, shown = run(cell)
    lines = cell.rstrip().split("\n")
    line = lines.index("    print(end='')") + 1
    assert as_text(shown).startswith(f"Cell [{number}], line {line}  graph break in f")
    assert ("Wall time" in printed) == ("%%time" in head)
    frame = frame_of(shown)
    frame.get_by_role("link", name="Source").click()
    expect(frame.get_by_label("File").locator("option")).to_have_text([f"Cell [{number}]"])
    expect(frame.locator(".code .row")).to_contain_text([each.strip() for each in lines])
    expect(frame.locator("body")).not_to_contain_text(re.compile(r"get_ipython|ipykernel"), use_inner_text=True)
    frame.get_by_role("link", name="Panes").click()
    expect(frame.locator('[data-pane="captured"]')).to_contain_text(f"# Cell [{number}], line {line + 1}  return x * 2")


def test_a_function_in_another_cell_that_begins_with_a_blank_line_has_that_cells_line(run):
    number = run("\ndef f(x):\n    print(end='')\n    return x * 2")[0]
    shown = run("%%torchglass\ntorch.compile(f, backend='eager')(torch.ones(1))")[2]
    assert as_text(shown).startswith(f"Cell [{number}], line 3  graph break")


def test_an_untrusted_output_shows_its_findings_beside_a_trusted_one(run, visit, tmp_path):
    trusted = run(f"%%torchglass\n{breaking('f')}")[2]
    untrusted = re.sub(r"(?s)<iframe.*</iframe>|<style>.*?</style>", "", trusted)
    (page := tmp_path / "lab.html").write_text(f"<div>{trusted}</div><div>{untrusted}</div>", encoding="utf-8")
    texts = visit(page).locator("pre")
    expect(texts.first).to_be_hidden()
    expect(texts.last).to_be_visible()
    expect(texts.last).to_contain_text("graph break in f")
