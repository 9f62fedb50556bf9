"""What given measurements are taken to show."""

import pytest

from torchglass.diagnosis import run_time_text
from torchglass.dump.history import History
from torchglass.dump.measurements import Compared, LineTime, Measured, Timing, Tried
from torchglass.dump.run_time import Function, RunTime, functions_in
from torchglass.formats.stacks import Place
from torchglass.rules.context import Context
from torchglass.rules.slower_than_eager import Slower

PLACE = Place("/train.py", 3, "step")


def measured(sample, graphs=1.0, **fields):
    return Measured(PLACE, len(sample), 0, len(sample), tuple(sample), sum(sample), 0, graphs * sum(sample), **fields)


def function(eager, compiled, graphs=1.0):
    return Function(measured(compiled.sample, graphs), [Tried(PLACE, 1, eager=eager, compiled=compiled)])


@pytest.mark.parametrize(
    ("graphs", "kernels", "rule"),
    [(0.99, 0.83, "slow-graphs"), (0.99, 0.2, "call-overhead"), (0.7, 0.68, "call-overhead")],
)
def test_a_slow_call_is_blamed_on_overhead_only_where_that_was_seen(graphs, kernels, rule):
    slower = function(Timing((0.03,) * 40), Timing((0.036,) * 40, kernel_seconds=0.036 * kernels), graphs)
    assert Context(History()).advise("slower_than_eager", Slower(slower, [])).rule == rule


def test_a_slow_spell_that_hits_both_sides_leaves_the_range_narrow():
    spells = [1.0] * 20 + [3.0] * 20
    eager, compiled = (Timing(tuple(seconds * spell for spell in spells)) for seconds in (0.033, 0.03))
    assert function(eager, compiled).is_faster
    assert not function(Timing((0.066,) * 40), compiled).is_faster


def test_a_line_is_called_slower_only_beyond_both_ranges():
    eager = Timing((0.01,) * 9, lines=(LineTime(PLACE, 0.002, False, 0.001, 0.004),))
    for low, expected in ((0.005, []), (0.009, [PLACE])):
        compiled = Timing((0.02,) * 9, lines=(LineTime(PLACE, 0.01, False, low, 0.011),), kernel_seconds=0.01)
        assert [place for place, _, _ in function(eager, compiled).slower_lines()] == expected


def test_kernels_take_no_more_than_the_graphs_do():
    compiled = Timing((1.0,) * 9, lines=(LineTime(PLACE, 0.82),), kernel_seconds=0.82)
    found = function(compiled, compiled, graphs=0.24)
    assert found.share_in_kernels == pytest.approx(0.24) == sum(line.seconds for line in found.lines)


def test_results_never_agree_in_no_call():
    run = RunTime([Function(measured([1.0]), [Tried(PLACE, 1, limit="it takes from an iterator")])])
    assert list(run_time_text.of_the_whole(run)) == ["Results were not compared."]


def test_a_dump_of_two_whole_runs_keeps_its_verdict():
    history = History([measured([0.01] * 9), measured([0.02] * 9, is_baseline=True), Compared(34)], whole=True)
    run = RunTime()
    run.add(history, None, {PLACE: ""}, {})
    assert functions_in(history)[0].speedup == pytest.approx(2)
    assert list(run_time_text.of_the_whole(run)) == ["Results agree with eager in the 34 calls compared."]


def test_the_time_outside_is_only_mentioned_if_a_part_of_it_has_a_name():
    assert not list(run_time_text.of_the_time_outside({"load()": 0.001, "the rest": 1}))
    assert list(run_time_text.of_the_time_outside({"load()": 3, "the rest": 1})) == [
        "The time outside compiled functions: load() 75%, the rest 25%."
    ]
