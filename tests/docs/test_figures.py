"""`make bench` takes its figures and goals from docs/performance.md."""

import runpy
from pathlib import Path

import pytest

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"
Figures, documented, PAGE = map(
    runpy.run_path(str(BENCHMARKS / "common" / "figures.py")).get, ["Figures", "documented", "PAGE"]
)
MEDIAN = "The median function, over depyf"


@pytest.mark.parametrize("script", sorted(BENCHMARKS.glob("[!_]*.py")), ids=lambda script: script.stem)
def test_each_benchmark_has_figures_on_the_page(script):
    assert documented(PAGE.read_text(encoding="utf-8"), script.stem)


def test_a_figure_is_in_bold_exactly_if_it_misses_its_goal():
    page = PAGE.read_text(encoding="utf-8")
    rows = [row for script in BENCHMARKS.glob("[!_]*.py") for row in documented(page, script.stem).items()]
    missed = {what for what, row in rows if row.goal is not None and row.figure > row.goal}
    assert missed == {what for what, _ in rows if f"| {what} | **" in page}


@pytest.mark.parametrize(
    ("what", "factor", "status", "words"),
    [(MEDIAN, 1.1, 0, "misses 1"), (MEDIAN, 0.1, 0, "meets 1"), (MEDIAN, 1.5, 1, "WORSE"), ("Another", 1, 1, "NOT IN")],
)
def test_a_benchmark_fails_for_a_figure_that_got_worse_and_not_for_a_missed_goal(capsys, what, factor, status, words):
    figures = Figures("decompiler.py")
    figures.show(what, documented(PAGE.read_text(encoding="utf-8"), "decompiler")[MEDIAN].figure * factor)
    assert figures.status == status and words in capsys.readouterr().out
