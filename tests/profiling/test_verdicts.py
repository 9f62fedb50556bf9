"""What given measurements are taken to show."""

import pytest

from torchglass.diagnosis.compile_context import Context
from torchglass.diagnosis.rules.detectors.speed import Slower
from torchglass.diagnosis.run_time import Function
from torchglass.dump.history import History
from torchglass.dump.measurements import LineTime, Measured
from torchglass.formats.stacks import Place

PLACE = Place("/train.py", 3, "step")


def measured(sample, graphs=1.0, kernels=1.0):
    total, inside = sum(sample), kernels * sum(sample) / len(sample)
    parts = {"graph_seconds": graphs * total, "lines": (LineTime(PLACE, inside, False),), "kernel_seconds": inside}
    return Measured(PLACE, len(sample), 0, len(sample), tuple(sample), total, **parts)


@pytest.mark.parametrize(
    ("graphs", "kernels", "rule"),
    [(0.99, 0.83, "slow-graphs"), (0.99, 0.2, "call-overhead"), (0.7, 0.68, "call-overhead")],
)
def test_a_slow_call_is_blamed_on_overhead_only_where_that_was_seen(graphs, kernels, rule):
    function = Function(measured([0.036] * 40, graphs, kernels), measured([0.03] * 40), 0, None)
    assert Context(History()).advise("slower_than_eager", Slower(function, [])).rule == rule


def test_times_that_drift_during_a_run_give_no_verdict_where_the_same_times_mixed_do():
    eager = measured([0.033] * 80)
    assert Function(measured([0.047, 0.032] * 40), eager, 0, None).is_slower
    assert not Function(measured([0.047] * 40 + [0.032] * 40), eager, 0, None).is_slower
