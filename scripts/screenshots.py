"""Makes docs/images/report*.png from a recording and a profile of report_demo.py.

    python scripts/screenshots.py

It needs chromium on PATH.
"""

import functools
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

from torchglass.dump.discovery import processes_in
from torchglass.report.build import Report

PROGRAM = Path(__file__).with_name("report_demo.py")
IMAGES = Path(__file__).parents[1] / "docs" / "images"
GATED = next(number for number, line in enumerate(PROGRAM.read_text().split("\n"), 1) if "F.silu" in line)
SHOTS = {
    "report": ("record --provenance", "dark", f"panes?variant=0&at=source:{GATED}", ".row.lit"),
    "report-overview": ("profile", "light", "overview", ".finding"),
    "report-graph": ("record --provenance", "light", "graph?variant=0&node=silu", ".kernel"),
}
"""The command, the theme, the fragment, and what shows that the view is drawn."""


@functools.cache
def make_report(folder, command):
    shutil.copy(PROGRAM, folder / "model.py")
    subprocess.run(
        [sys.executable, "-m", "torchglass", *command.split(), "-o", "dump", "model.py"],
        cwd=folder,
        env={**os.environ, "TORCHINDUCTOR_CACHE_DIR": str(folder / "cache"), "TORCHINDUCTOR_COMPILE_THREADS": "1"},
        check=True,
        timeout=900,
    )
    page = folder / f"{command.split()[0]}.html"
    page.write_text("".join(Report(processes_in(folder / "dump")).pieces()), encoding="utf-8")
    return page


def main():
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for name, (command, theme, fragment, ready) in SHOTS.items():
            report = make_report(Path(folder), command)
            page = browser.new_page(
                viewport={"width": 1280, "height": 800}, device_scale_factor=1.5, color_scheme=theme
            )
            page.goto(f"{report.as_uri()}#{fragment}")
            page.wait_for_selector(ready)
            page.screenshot(path=IMAGES / f"{name}.png")
            print(IMAGES / f"{name}.png")


if __name__ == "__main__":
    main()
