"""The report's size and speed, for a training step of a 12-layer GPT-2 and for a 70 MB log.

    python benchmarks/report.py [FOLDER]

FOLDER keeps the recording, which takes minutes, for the next time. It needs transformers, tlparse and chromium.
"""

import shutil
import statistics
import sys
import tempfile
from pathlib import Path

from common import logs
from common.figures import Figures
from playwright.sync_api import sync_playwright

from torchglass.dump.events import Place
from torchglass.report.graphs import Graph, Node
from torchglass.report.viewer import viewer_page

TRAINING_STEP = """
import torch, transformers
config = transformers.GPT2Config(n_layer=12, n_embd=64, n_head=4, vocab_size=512, bos_token_id=0, eos_token_id=0)
tokens = torch.randint(0, 512, (2, 32))
torch.compile(transformers.GPT2LMHeadModel(config))(tokens, labels=tokens).loss.backward()
"""
LAPTOP = {"width": 1280, "height": 800}
RUNS = 5
UNTIL_DRAWN = """(selector) => new Promise(function look(done) {
    requestAnimationFrame(() => document.querySelector(selector) ? done(performance.now()) : look(done));
})"""
SLOWEST_ACTION = """async () => {
    const [canvas, buttons] = [document.querySelector(".canvas"), [...document.querySelectorAll("button")]];
    const press = (label) => () => buttons.find((button) => label.test(button.outerHTML)).click();
    const wheel = (ctrlKey) => () => canvas.dispatchEvent(new WheelEvent("wheel", { deltaY: 300, ctrlKey }));
    let slowest = 0;
    for (const act of [press(/Open all/), ...Array(20).fill(wheel(false)), ...Array(12).fill(wheel(true)),
                       press(/Show all/), press(/Close all/)]) {
        const start = performance.now();
        act();
        await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
        slowest = Math.max(slowest, performance.now() - start);
    }
    return slowest;
}"""


def large_graph(path):
    nodes = [Node("n0", "placeholder", "n0")]
    for number in range(1, 5000):
        inputs = tuple({f"n{number - 1}", f"n{max(0, number - 1 - number % 7)}"})
        nodes.append(Node(f"n{number}", "call_function", "add", inputs, "f32", "[4]", (), Place("model.py", number)))
    path.write_text(viewer_page("large", [Graph("large", tuple(nodes))]), encoding="utf-8")
    return path


def seconds_until(browser, url, drawn):
    """In a new tab, so that nothing is cached."""
    with browser.new_page(viewport=LAPTOP) as page:
        page.goto(url, wait_until="commit")
        return page.evaluate(UNTIL_DRAWN, drawn) / 1000


def slowest_action(browser, url):
    with browser.new_page(viewport=LAPTOP) as page:
        page.goto(url)
        page.wait_for_selector(".group")
        return page.evaluate(SLOWEST_ACTION) / 1000


def in_browser(figures, folder):
    def show(what, measure, *arguments):
        runs = [measure(browser, *arguments) for _ in range(RUNS)]
        figures.show(what, statistics.median(runs), f"at worst {max(runs):.2f}", margin=0.2)

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for view, drawn in (("overview", ".variant"), ("panes", ".row"), ("graph?stage=joint", ".group")):
            show(f"Seconds to open it at `{view}`", seconds_until, f"{(folder / 'step.html').as_uri()}#{view}", drawn)
        show(
            "Seconds for the slowest open, pan or zoom among 5,000 nodes",
            slowest_action,
            large_graph(folder / "large.html").as_uri(),
        )


def on_long_logs(figures, folder, log):
    def report(log):
        return logs.torchglass("report", log, "-o", folder / "log.html")

    long = logs.lengthened(log, folder / "long.log", 70e6)
    what = "`report` on a log of 70 MB, over tlparse"
    figures.against(what, report(long).seconds, logs.tlparse(long).seconds, "s")
    small, large = report(log), report(logs.lengthened(log, long, 9.5 * log.stat().st_size))
    figures.against("Ten times the log, time", large.seconds, small.seconds, "s")
    figures.against("Ten times the log, memory", large.megabytes, small.megabytes, "MB")


def main():
    figures = Figures(__file__)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(sys.argv[1] if sys.argv[1:] else scratch).resolve()
        folder.mkdir(exist_ok=True)
        dump, log = logs.recorded(folder, TRAINING_STEP)
        seconds, _ = logs.torchglass("report", dump, "-o", folder / "step.html")
        size = (folder / "step.html").stat().st_size / 1e6
        figures.show("MB for the report of GPT-2", size, f"made in {seconds:.1f} s")
        in_browser(figures, folder)
        on_long_logs(figures, folder, log)
    return figures.status


if __name__ == "__main__":
    sys.exit(main())
