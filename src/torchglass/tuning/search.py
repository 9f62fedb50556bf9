"""Chooses what to try next: each region alone, then those that help together, then settings for the best."""

from __future__ import annotations

import dataclasses
import statistics
import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from torchglass.analysis import NotApplicable
from torchglass.containment.sandbox import Sandbox
from torchglass.dump.text import count, duration
from torchglass.fixing.files import Files, Texts
from torchglass.messages import say
from torchglass.tuning import patching, ranking, settings, wording
from torchglass.tuning.program import OutOfTime, Program, Untunable
from torchglass.tuning.protocol import Choice, Confirmation, Measurement, Region, Survey, Trial
from torchglass.tuning.ranking import Row

_LEAST_SHARE = 0.05
"""Of a step. A region that has less, or that adds less to a module inside it, is not tried."""
_MOST_REGIONS = 8
_LEAST_PATIENCE = 20
_MOST_CONFIRMATIONS = 3
_MOST_FURTHER_GRAPHS = 5
"""An evaluation may add a few to those of the trial. More are taken for recompiles that it did not see."""


class Goal(NamedTuple):
    steps: int | None
    memory: int | None
    minutes: float
    is_unsafe: bool


class Search:
    def __init__(self, sandbox: Sandbox, command: Sequence[str], calls: int | None, goal: Goal) -> None:
        self.goal, self.files, self._began = goal, Files(time.time()), time.monotonic()
        self._program = Program(sandbox, command, calls, self._began + 60 * goal.minutes)
        self.survey = Survey()
        self._rows: dict[Choice, Row] = {}
        self._measured: dict[tuple[Choice, frozenset[str]], Measurement] = {}
        self.stop: str | None = None
        """Why the search ended early."""
        self.confirmation: Confirmation | None = None

    @property
    def rows(self) -> list[Row]:
        return list(self._rows.values())

    @property
    def as_it_is(self) -> Row | None:
        """None unless enough is known of the program as it is to say whether another row beats it."""
        return next((each for each in self.rows if each.is_as_it_is and not each.is_undecided), None)

    @property
    def winner(self) -> Row | None:
        """None if nothing can be used, or if the program as it is has not been measured."""
        return ranking.best(self.rows, self.goal.steps) if self.as_it_is else None

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._began

    def texts(self) -> Texts:
        winner = self.winner
        return {} if not winner or winner.is_as_it_is else patching.texts_for(winner.choice, self.survey, self.files)

    def run(self) -> None:
        """Raises `Untunable`. After that and after Ctrl-C, the rows so far are still there."""
        try:
            self._search()
            self._confirm()
        finally:
            self._program.end()

    def _search(self) -> None:
        try:
            self.survey = self._program.survey()
            for line in wording.of_the_step(self.survey):
                say(line)
            self._try(Choice(self._fixed))
            self._try(Choice(self._own))
            self._try_regions()
            self._try_settings()
        except OutOfTime:
            if not self.survey.steps:
                raise Untunable("the program showed no repeated step in the time that --minutes allows") from None
            self.stop = "it reached the time limit of --minutes"
        except Untunable as reason:
            if not self.rows:
                raise
            self.stop = str(reason)

    @property
    def _own(self) -> frozenset[str]:
        return frozenset(name for name, each in self.survey.regions.items() if each.own)

    @property
    def _fixed(self) -> frozenset[str]:
        """The program's compiles that no edit can take out."""
        return frozenset(name for name, each in self.survey.regions.items() if each.own and not each.own.removal)

    def _try_regions(self) -> None:
        alone: dict[str, Row] = {}
        for region in self._worth_trying():
            outer = alone.get(region.wrapper or "")
            if not (outer and (outer.is_usable or outer.is_given_up) and not outer.breaks and not outer.recompiles):
                alone[region.name] = self._try(Choice(self._fixed | {region.name}))
        eager = self._rows[Choice(self._fixed)]
        helping = [name for name, row in alone.items() if row.is_usable and row.high < (eager.step or 0)]
        for name in sorted(helping, key=lambda each: alone[each].step or 0):
            leader, regions = self._leader(), self.survey.regions
            if leader and not any(
                name == each or regions[name].overlaps(regions[each]) for each in leader.choice.regions
            ):
                self._try(Choice(leader.choice.regions | {name}))

    def _worth_trying(self) -> Iterator[Region]:
        """Yield regions, those first that leave the compiler the least to trace."""
        regions, least = list(self.survey.regions.values()), _LEAST_SHARE * self._eager_step()
        modules = [each for each in regions if each.is_module or each.own]
        new = [
            region
            for region in regions
            if not region.own
            and not any(region.overlaps(self.survey.regions[each]) for each in self._fixed)
            and region.seconds >= least
            and not any(self._adds_little(region, each, least) for each in modules)
        ]
        new = sorted(new, key=lambda each: -each.seconds)[:_MOST_REGIONS]
        yield from (each for each in regions if each.own and each.name not in self._fixed)
        yield from sorted(new, key=lambda each: (each.wrapper is not None, each.work))

    @staticmethod
    def _adds_little(region: Region, inner: Region, least: float) -> bool:
        is_around = not region.is_module and region.name in inner.inside and inner.work >= region.work / 2
        return is_around and region.seconds - inner.seconds < least

    def _leader(self) -> Row | None:
        """Return the best row that compiles something."""
        rows = [dataclasses.replace(each, is_as_it_is=False) for each in self.rows if each.choice.regions]
        over = [each for each in rows if self._is_only_too_large(each)]
        found = ranking.best(rows, self.goal.steps) or min(over, key=lambda each: each.peak_bytes, default=None)
        return found and self._rows[found.choice]

    def _widest(self) -> Row | None:
        """Return the row that compiles the most of a step, among those without a break or a recompile."""
        rows = (x for x in self.rows if x.is_usable and x.choice.regions and not (x.breaks or x.recompiles))
        regions = self.survey.regions
        return max(rows, key=lambda row: sum(regions[each].seconds for each in row.choice.regions), default=None)

    def _is_only_too_large(self, row: Row) -> bool:
        return row.step is not None and row.problem == wording.too_large(self.goal.memory or 0)

    def _try_settings(self) -> None:
        survey = self.survey
        if (leader := self._leader()) and leader.recompiles:
            self._try_with(leader, settings.DYNAMIC, may_start_sooner=True)
            if survey.shapes[1] <= 8:  # That is how many variants Dynamo compiles.
                self._try_with(leader, settings.STATIC)
        if survey.is_inductor:
            if survey.can_freeze:
                # Frozen blocks no longer share their code, so the whole model may gain where they do not.
                for base in dict.fromkeys([self._leader(), self._widest()]):
                    self._try_with(base, settings.FREEZING)
            leader = self._leader()
            for mode in settings.MODES if survey.has_cuda else [settings.MAX_AUTOTUNE]:
                if leader and not self._has_mode(leader.choice, mode):
                    self._try_with(leader, mode)
        self._try_budgets()
        if not self.goal.is_unsafe:
            return
        if (leader := self._leader()) and leader.compared and self._draws_like_eager(leader.choice):
            self._try_with(leader, settings.OWN_RANDOM)
        for setting in settings.LOWER_PRECISIONS:
            if survey.has_cuda if setting == settings.TF32 else survey.autocast:
                for base in dict.fromkeys([self._rows[Choice(self._fixed)], self._leader()]):
                    self._try_with(base, setting)

    def _has_mode(self, choice: Choice, mode: str) -> bool:
        own = (self.survey.regions[each].own for each in choice.regions)
        return all(each and self.survey.modes[mode].items() <= each.options.items() for each in own)

    def _try_budgets(self) -> None:
        """Recompute more in the backward, until the fastest row that is too large fits."""
        over = [each for each in self.rows if self._is_only_too_large(each) and each.choice.regions]
        if over and self.survey.has_backward:
            base = min(over, key=lambda each: each.total(self.goal.steps) if self.goal.steps else each.step or 0)
            for budget in settings.BUDGETS:
                if not (row := self._try_with(base, budget)) or not self._is_only_too_large(row):
                    break

    def _draws_like_eager(self, choice: Choice) -> bool:
        regions = (self.survey.regions[each] for each in choice.regions)
        return any("fallback_random" in settings.keywords(x, choice, self.survey).get("options", ()) for x in regions)

    def _try_with(self, base: Row | None, setting: str, may_start_sooner: bool = False) -> Row | None:
        if base is None:
            return None
        regions = [self.survey.regions[each] for each in base.choice.regions]
        is_a_keyword = setting in (settings.DYNAMIC, settings.STATIC, *settings.MODES)
        if is_a_keyword and all(each.own and not each.own.call for each in regions):
            return None
        # It may be that even regions which took no time would not make up for its compile time.
        compiled = self._eager_step() if setting in settings.LOWER_PRECISIONS else sum(x.seconds for x in regions)
        fastest = min(base.step or 0, max(self.survey.other_seconds, self._eager_step() - compiled))
        soonest = self._program.first_compile.cold if may_start_sooner else base.cold
        if (total := self._best_total()) and soonest + (self.goal.steps or 0) * fastest >= total:
            return None
        return self._try(dataclasses.replace(base.choice, settings=(*base.choice.settings, setting)))

    def _best_total(self) -> float | None:
        winner = ranking.best(self.rows, self.goal.steps)
        return winner.total(self.goal.steps) if winner and self.goal.steps else None

    def _try(self, choice: Choice) -> Row:
        if choice in self._rows:
            return self._rows[choice]
        row = Row(choice, wording.of_the_choice(choice, self.survey), is_as_it_is=choice == Choice(self._own))
        try:
            patching.texts_for(choice, self.survey, self.files)
        except NotApplicable as reason:
            row.problem = f"it cannot be written as a patch: {reason}"
        else:
            if any(each not in self._measured for each in self._groups(choice)):
                say(f"[{duration(self.seconds)}] trying {row.name}")
            for group in self._groups(choice):
                if group not in self._measured:
                    self._program.prepare()
                    self._measured[group] = self._program.measure(Trial(*group, self._patience()))
            self._fill(row)
        self._rows[choice] = row
        self._retime()
        return row

    def _patience(self) -> float:
        """Return how long a compile may take: half of the time that is left, and no longer than the best whole job."""
        if (left := self._program.seconds_left) <= 0:
            raise OutOfTime
        total = self._best_total()
        useful = left if total is None else max(_LEAST_PATIENCE, total - self._program.first_compile.cold)
        return min(useful, max(left / 2, min(left, _LEAST_PATIENCE)))

    def _groups(self, choice: Choice) -> list[tuple[Choice, frozenset[str]]]:
        """Divide a choice into parts that share no unit. Each part is measured once, whichever rows have it."""
        if settings.is_lower_precision(choice):
            return [(choice, frozenset(self.survey.units))]
        groups: list[tuple[frozenset[str], frozenset[str]]] = []
        for name in sorted(choice.regions):
            names, units = frozenset([name]), self.survey.regions[name].units
            for other in [each for each in groups if each[1] & units]:
                groups.remove(other)
                names, units = names | other[0], units | other[1]
            groups.append((names, units))
        return [(Choice(names, choice.settings), units) for names, units in groups]

    def _fill(self, row: Row) -> None:
        parts, first = [self._measured[each] for each in self._groups(row.choice)], self._program.first_compile
        row.graphs, row.breaks = sum(each.graphs for each in parts), sum(each.breaks for each in parts)
        row.recompiles, row.compared = sum(x.recompiles for x in parts), sum(x.compared for x in parts)
        if row.choice.regions:
            row.cold, row.warm = first.cold + sum(x.cold for x in parts), first.warm + sum(x.warm for x in parts)
        row.error = max((each.error for each in parts if each.error is not None), default=None)
        row.limit = next(filter(None, (each.limit for each in parts)), None)
        row.problem = next(filter(None, (each.problem for each in parts)), None)
        if any(each.is_given_up for each in parts):
            total = self._best_total()
            row.is_given_up, row.is_undecided = True, total is None or row.cold < 0.99 * total
            why = "" if row.is_undecided else ", which is as long as the whole job takes with the best row"
            row.problem = f"given up after {duration(row.cold)} of compiling{why}"
        if row.problem:
            return
        row.step, units = 0, self.survey.units
        peaks = {name: each.peak_bytes for name, each in units.items()} | {
            name: peak for each in parts for name, peak in each.peak_bytes.items()
        }
        # What the backward needs is there for all units at once.
        together = sum(peak for name, peak in peaks.items() if units[name].has_backward)
        row.peak_bytes = sum(each.held_bytes for each in units.values()) + max(together, *peaks.values())
        is_new = (not (choice.regions <= self._own and not choice.settings) for choice, _ in self._groups(row.choice))
        is_unchecked = any(each.limit and new for each, new in zip(parts, is_new, strict=True))
        if is_unchecked and settings.OWN_RANDOM not in row.choice.settings:
            row.problem = f"its results could not be compared with eager: {row.limit}"
        elif self.goal.memory and row.peak_bytes > self.goal.memory:
            row.problem = wording.too_large(self.goal.memory)

    def _eager_seconds(self, unit: str) -> float:
        """Return a unit's time in an eager step. Each trial has timed it again, so a busy spell counts for little."""
        again = (each.speedups[unit].eager_seconds for each in self._measured.values() if unit in each.speedups)
        return self.survey.units[unit].calls_per_step * statistics.median([self.survey.units[unit].seconds, *again])

    def _eager_step(self) -> float:
        return self.survey.other_seconds + sum(map(self._eager_seconds, self.survey.units))

    def _retime(self) -> None:
        """Put all rows on one scale. Each was timed in turns with eager, so only its ratio to eager counts."""
        for row in (each for each in self.rows if each.step is not None):
            row.step = row.low = row.high = self._eager_step()
            for group in self._groups(row.choice):
                for unit, speedup in self._measured[group].speedups.items():
                    eager = self._eager_seconds(unit)
                    row.step += eager / speedup.ratio - eager
                    row.low += eager / speedup.ratio / speedup.uncertainty - eager
                    row.high += eager / speedup.ratio * speedup.uncertainty - eager

    def _confirm(self) -> None:
        """Run the winner's patch. If that shows a fault, the next row gets its turn."""
        confirmations: dict[Row, Confirmation] = {}
        while (row := self.winner) and not row.is_as_it_is and row not in confirmations:
            if len(confirmations) == _MOST_CONFIRMATIONS:
                row.problem = f"it was not confirmed, since {_MOST_CONFIRMATIONS} other patches had been run"
                continue
            say(f"[{duration(self.seconds)}] running the program with the patch for {row.name}")
            compares = not settings.is_lower_precision(row.choice)
            confirmations[row] = found = self._program.confirm(self.texts(), compares, row.cold)
            row.problem = found.problem or self._other_compiles(row, found.graphs)
        self.confirmation = confirmations.get(row) if row else None

    def _other_compiles(self, row: Row, graphs: int) -> str | None:
        """Say how the compiles of the patched program belie the trial. A few more only make its start longer."""
        if row.graphs and not graphs:
            return "the patched program compiled nothing"
        if graphs <= row.graphs or self.survey.has_other_compiles:
            return None
        if graphs > row.graphs + max(row.graphs, _MOST_FURTHER_GRAPHS) or not row.graphs:
            return f"the patched program compiled {count(graphs, 'graph')}, where its trial compiled {row.graphs}"
        first = self._program.first_compile
        row.cold = first.cold + (row.cold - first.cold) * graphs / row.graphs
        row.warm = first.warm + (row.warm - first.warm) * graphs / row.graphs
        row.caveats.append(
            f"its compile times are estimates: the trial compiled {row.graphs} graphs, and the patched program {graphs}"
        )
        return None
