"""Prints each figure beside its goal, and compares it with the one in docs/performance.md.

That page is the only place where figures and goals stand. A row of its tables begins with the words that a benchmark
prints, under a heading that names the benchmark. A lower figure is always better.
"""

import re
from pathlib import Path
from typing import NamedTuple

PAGE = Path(__file__).parents[2] / "docs" / "performance.md"
_ROW = re.compile(r"^\| (?P<what>[^|]+) \| \**(?P<figure>[\d.]+)\** \| (?P<goal>[\d.]*) ?\|", re.MULTILINE)


class Documented(NamedTuple):
    figure: float
    goal: float | None


def documented(page, benchmark):
    sections = re.split(r"(?m)^#+ ", page)
    own = "".join(each for each in sections if f"`{benchmark}`" in each.partition("\n")[0])
    return {
        row["what"]: Documented(float(row["figure"]), float(row["goal"]) if row["goal"] else None)
        for row in _ROW.finditer(own)
    }


class Figures:
    def __init__(self, script, noise=0.25):
        """`noise` is the share by which a figure may exceed the documented one before it is clearly worse."""
        self._documented, self._noise = documented(PAGE.read_text(encoding="utf-8"), Path(script).stem), noise
        self.status = 0
        """For the process to exit with: 1 once a figure is clearly worse than the page says, or is not on it."""

    def show(self, what, figure, detail="", margin=0):
        """`margin` is added to the noise, for a figure that is near zero."""
        if (known := self._documented.get(what)) is None:
            print(f"{what:64}{figure:8.2f}  is NOT IN {PAGE.name}  {detail}", flush=True)
            self.status = 1
            return
        is_worse = figure > known.figure * (1 + self._noise) + margin
        goal = "" if known.goal is None else f"{'misses' if figure > known.goal else 'meets'} {known.goal:g}"
        earlier = f"{'WORSE than' if is_worse else 'documented'} {known.figure:g}"
        print(f"{what:64}{figure:8.2f}  {goal:12}{earlier:18}{detail}", flush=True)
        self.status |= is_worse

    def against(self, what, ours, other, unit):
        self.show(what, ours / other, f"{ours:.2f} against {other:.2f} {unit}")
