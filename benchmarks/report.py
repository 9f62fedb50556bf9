"""The report's size and speed, for a training step of a 12-layer GPT-2 and for a 70 MB log.

    python benchmarks/report.py [FOLDER]

FOLDER keeps the recording, which takes minutes, for the next time. It needs transformers, tlparse and chromium.
The exit status is 1 if a figure misses its limit.
"""

import hashlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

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
REPORT = [sys.executable, "-c", "from torchglass.cli.report import report; report()"]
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
        subprocess.run(command, cwd=folder, env={**os.environ, **settings}, check=True)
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


def in_browser(folder):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1280, "height": 800})
        for view, drawn in (("overview", ".variant"), ("panes", ".row"), ("graph?stage=joint", ".group")):
            page.goto("about:blank")
            page.goto(f"{(folder / 'step.html').as_uri()}#{view}", wait_until="commit")
            yield f"GPT-2: seconds from opening the file to {view}", page.evaluate(UNTIL_DRAWN, drawn) / 1000, 2
        page.goto(large_graph(folder / "large.html").as_uri())
        page.wait_for_selector(".group")
        yield "5,000 nodes: seconds of the slowest open, pan or zoom", page.evaluate(SLOWEST_ACTION) / 1000, 0.5


def figures(folder):
    log = record(folder)
    usage(*REPORT, folder / "dump", "-o", folder / "step.html")
    yield "GPT-2: size in MB", (folder / "step.html").stat().st_size / 1e6, 10
    yield from in_browser(folder)
    long = lengthened(log, folder / "long.log", 70e6)
    ours, (theirs, _) = (
        usage(*REPORT, long, "-o", folder / "long.html"),
        usage(Path(sys.executable).with_name("tlparse"), long, "-o", folder / "tlparse", "--overwrite", "--no-browser"),
    )
    yield "70 MB log: CPU time over tlparse's", ours[0] / theirs, 1
    small = usage(*REPORT, log, "-o", folder / "short.html")
    large = usage(*REPORT, lengthened(log, long, 9.5 * log.stat().st_size), "-o", folder / "long.html")
    yield "ten times the log: growth of CPU time", large[0] / small[0], 12
    yield "ten times the log: growth of memory", large[1] / small[1], 12


def main():
    missed = False
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(sys.argv[1] if sys.argv[1:] else scratch).resolve()
        folder.mkdir(exist_ok=True)
        for name, figure, limit in figures(folder):
            print(f"{name:58} {figure:6.2f}  (at most {limit})", flush=True)
            missed |= figure > limit
    return missed


if __name__ == "__main__":
    sys.exit(main())
