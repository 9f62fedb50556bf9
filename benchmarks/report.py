"""The report's size and speed, for a training step of a 12-layer GPT-2 and for a 70 MB log.

    python benchmarks/report.py [FOLDER]

FOLDER keeps the recording, which takes minutes, for the next time. It needs transformers, tlparse and chromium.
The exit status is 1 if a figure misses its limit.
"""

import hashlib
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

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
REPORT = [sys.executable, "-m", "torchglass", "report"]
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


def usage(*command):
    """CPU seconds, and the peak of memory."""
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, used = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: {command}")
    return used.ru_utime + used.ru_stime, used.ru_maxrss


def record(folder):
    if not (folder / "dump").exists():
        (folder / "step.py").write_text(TRAINING_STEP)
        settings = {"TORCH_TRACE": str(folder / "trace"), "TORCHINDUCTOR_CACHE_DIR": str(folder / "cache")}
        command = [sys.executable, "-m", "torchglass", "record", "-o", "dump", "step.py"]
        subprocess.run(command, cwd=folder, env={**os.environ, **settings}, check=True, timeout=3600)
    return max((folder / "trace").iterdir(), key=lambda log: log.stat().st_size)


def lengthened(log, path, size):
    """Copies of the log, each with its own frames and batch size, so that no graph or kernel repeats."""
    records = [record.partition(b"\n") for record in re.split(rb"\n(?=V\d{4} )", log.read_bytes().rstrip(b"\n"))]
    with path.open("wb") as stream:
        copy = 0
        while stream.tell() < size:
            for header, _, payload in records:
                payload = re.sub(rb"(?<=[\[(])2, ", b"%d, " % (copy + 2), payload)
                checksum = hashlib.md5(payload[1:].replace(b"\n\t", b"\n")).hexdigest().encode()
                header = re.sub(rb'(?<="has_payload": ")\w+', checksum, header)
                header = re.sub(rb'(?<="frame_id": )(?=\d)', b"%d00" % copy if copy else b"", header)
                stream.write(b"\n".join(filter(None, [header, payload])) + b"\n")
            copy += 1
    return path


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
    def show(what, at_most, measure, *arguments):
        runs = [measure(browser, *arguments) for _ in range(RUNS)]
        figures.show(what, statistics.median(runs), f"seconds: the median of {RUNS}, at worst {max(runs):.2f}", at_most)

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for view, drawn in (("overview", ".variant"), ("panes", ".row"), ("graph?stage=joint", ".group")):
            show(
                f"GPT-2: open the file at {view}", 2, seconds_until, f"{(folder / 'step.html').as_uri()}#{view}", drawn
            )
        show("5,000 nodes: slowest open, pan or zoom", 0.5, slowest_action, large_graph(folder / "large.html").as_uri())


def on_long_logs(figures, folder, log):
    long = lengthened(log, folder / "long.log", 70e6)
    ours, _ = usage(*REPORT, long, "-o", folder / "long.html")
    tlparse = Path(sys.executable).with_name("tlparse")
    theirs, _ = usage(tlparse, long, "-o", folder / "tlparse", "--overwrite", "--no-browser")
    detail = f"{ours:.1f} s against {theirs:.1f} s, for {long.stat().st_size / 1e6:.0f} MB"
    figures.show("A report of a long log, over tlparse's time", ours / theirs, detail, 1)
    small = usage(*REPORT, log, "-o", folder / "short.html")
    large = usage(*REPORT, lengthened(log, long, 9.5 * log.stat().st_size), "-o", folder / "long.html")
    figures.show("Ten times the log: time", large[0] / small[0], f"{small[0]:.1f} s to {large[0]:.1f} s", 12)
    figures.show("Ten times the log: memory", large[1] / small[1], f"{small[1] >> 10} MB to {large[1] >> 10} MB", 12)


def main():
    figures = Figures()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(sys.argv[1] if sys.argv[1:] else scratch).resolve()
        folder.mkdir(exist_ok=True)
        log = record(folder)
        seconds, _ = usage(*REPORT, folder / "dump", "-o", folder / "step.html")
        size = (folder / "step.html").stat().st_size / 1e6
        figures.show("GPT-2: size of the report", size, f"MB, made in {seconds:.1f} s", 10)
        in_browser(figures, folder)
        on_long_logs(figures, folder, log)
    return figures.status


if __name__ == "__main__":
    sys.exit(main())
