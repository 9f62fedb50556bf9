"""Words the step, the choices and the table."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from torchglass.diagnosis.run_time_text import of_the_split
from torchglass.dump.text import count, duration, one_line, short_duration
from torchglass.tuning import ranking
from torchglass.tuning.protocol import Choice, Region, Survey
from torchglass.tuning.ranking import Row


def of_the_step(survey: Survey) -> Iterator[str]:
    yield f"a step {survey.step}. Time in {survey.steps:,} eager steps: {of_the_split(survey.split)}."
    regions = sorted((each for each in survey.regions.values() if not each.own), key=lambda each: -each.seconds)
    if regions:
        shares = ", ".join(f"{each.name} {share_of(each, survey):.0%}" for each in regions[:8])
        shares += f", and {len(regions) - 8} more" if len(regions) > 8 else ""
        yield f"places to compile, by share of a step{' (with the backward)' if survey.has_backward else ''}: {shares}."
    if survey.shapes[0] < survey.shapes[1]:
        yield "the trials use {} of the {} sets of shapes. The final run of the patch uses all of them.".format(
            *survey.shapes
        )
    yield from (f"{one_line(note, 300)}." for note in survey.notes)


def share_of(region: Region, survey: Survey) -> float:
    step = survey.other_seconds + sum(each.seconds * each.calls_per_step for each in survey.units.values())
    return min(1, region.seconds / step)


def of_the_choice(choice: Choice, survey: Survey) -> str:
    own = {name for name, each in survey.regions.items() if each.own}
    names = [name for name in survey.regions if name in choice.regions]
    if own and choice.regions == own:
        names = ["as it is"]
    return ", ".join([" + ".join(names) or "eager", *choice.settings])


def too_large(memory: int) -> str:
    return f"it needs more than {ranking.size_words(memory)}"


def cells(rows: Sequence[Row], winner: Row | None, steps: int | None) -> list[list[str]]:
    """Return the heads of the table, and then the cells of each row."""
    lengths = ranking.best_from(rows)
    total = [f"{steps:,} steps"] if steps else []
    head = ["  Compiled", "Cold start", "Warm start", "Step", "Range", "Memory", *total, "Best from", "Against eager"]
    return [head, *(_cells(row, row is winner, steps, lengths.get(row)) for row in rows)]


def table(rows: Sequence[Row], winner: Row | None, steps: int | None) -> Iterator[str]:
    head, *_ = lines = cells(rows, winner, steps)
    widths = [max(len(line[column]) for line in lines if len(line) > column + 1) for column in range(len(head) - 1)]
    for *first, last in lines:
        aligned = (cell.rjust(widths[n]) if n else cell.ljust(widths[n]) for n, cell in enumerate(first))
        yield "  ".join([*aligned, last]).rstrip()


def _cells(row: Row, is_winner: bool, steps: int | None, best_from: int | None) -> list[str]:
    name = ("* " if is_winner else "  ") + one_line(row.name, 70)
    name += " (as it is)" if row.is_as_it_is and not row.choice.regions else ""
    if row.step is None:
        return [name, one_line(row.problem or "", 300)]
    starts = [duration(each) if row.choice.regions else "-" for each in (row.cold, row.warm)]
    is_timed = row.low != row.high
    bounds = f"{short_duration(row.low)} to {short_duration(row.high)}" if is_timed else "-"
    total = [duration(row.total(steps))] if steps else []
    length = "-" if best_from is None else "1 step" if best_from == 1 else f"{best_from:,} steps"
    sizes = [short_duration(row.step), bounds, ranking.size_words(row.peak_bytes)]
    return [name, *starts, *sizes, *total, length, one_line(_results(row), 300)]


def _results(row: Row) -> str:
    if row.problem:
        return f"ruled out: {row.problem}"
    if row.error is not None:
        return f"relative error {row.error:.1g}, in {count(row.compared, 'call')}"
    if row.limit:
        return f"not compared: {row.limit}"
    return f"agrees in {count(row.compared, 'call')}" if row.compared else ""
