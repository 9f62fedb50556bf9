"""The facts at a break and at a failed guard, which are read without the program noticing."""

import pytest
import torch
from numpy.random import rand as chance
from support import before_torch
from torch._dynamo.utils import counters

from torchglass import prepare_debug
from torchglass.dump import events
from torchglass.dump.history import History
from torchglass.dump.reader import Record

pytestmark = [
    pytest.mark.filterwarnings("error:torchglass"),
    pytest.mark.skipif(before_torch("2.13"), reason="no facts"),
]


def recorded(dump, kind):
    return [event for compile in History(Record(dump), whole=True).all_compiles for event in compile.of(kind)]


def select(x):
    return x[x > 0]


def test_a_break_has_its_frames_columns_callee_and_operands(dump):
    with prepare_debug(dump):
        torch.compile(lambda x: select(x.double()) * chance(), backend="eager")(torch.ones(3, requires_grad=True))
    facts = recorded(dump, events.AtBreak)[0].facts
    outer, inner = facts.frames
    assert facts.type == "Dynamic shape operator"
    assert (outer.callee.name, outer.callee.defined_at.line) == (f"{__name__}.select", select.__code__.co_firstlineno)
    assert outer.globals["chance"].name.startswith("numpy.random.")
    assert inner.span == (inner.place.line, 11, inner.place.line, 19)
    assert [(each.dtype, each.shape, each.requires_grad, each.made_by) for each in inner.operands] == [
        ("float64", ("3",), True, "double"),
        ("bool", ("3",), False, "gt"),
    ]


class Layer(torch.nn.Module):
    def __init__(self, name):
        super().__init__()
        self.name, self.seen = name, None

    def forward(me, x):
        me.seen = x
        return x * len(me.name)


def test_a_failed_guard_has_the_new_value_and_its_owner_and_a_variant_what_it_writes(dump):
    with prepare_debug(dump):
        for layer in (Layer("a"), Layer("bb")):
            torch.compile(layer, backend="eager")(torch.ones(1))
    (fact,) = recorded(dump, events.FailedGuards)[0].facts
    assert (fact.value.constant, fact.owners[0].type) == ("'bb'", f"{__name__}.Layer")
    assert len({each.objects["me"].instance for each in recorded(dump, events.Arguments)}) == 2
    assert all("seen" in " ".join(each.sources) for each in recorded(dump, events.Writes))


class Watchful:
    """Counts whatever runs its code."""

    runs = 0
    token = "hunter2"

    def __getattr__(self, name):
        Watchful.runs += 1
        raise AttributeError(name)

    @property
    def costly(self):
        Watchful.runs += 1

    def __repr__(self):
        Watchful.runs += 1
        return "watchful"


def uses_later(x, watchful, unused):
    torch._dynamo.graph_break()
    return x + 1 if x.dim() else (watchful.costly, watchful.absent, watchful.token, unused.shape)


def test_reading_facts_runs_no_code_adds_no_guard_and_keeps_no_text(dump):
    def observed():
        torch.compiler.reset()
        counters.clear()
        Watchful.runs, compiled = 0, torch.compile(uses_later, backend="eager")
        for size in (2, 3):
            compiled(torch.ones(1), Watchful(), torch.ones(size))
        return Watchful.runs, dict(counters["frames"])

    alone = observed()
    with prepare_debug(dump):
        assert observed() == alone
    (frame,) = recorded(dump, events.AtBreak)[0].facts.frames
    assert frame.names["unused"].shape == ("2",) and frame.names["watchful.token"].constant == ""
    assert "watchful.costly" not in frame.names


def test_a_function_that_pytorchs_own_stack_leaves_out_is_still_the_line(dump):
    class Net(torch.nn.Module):
        def forward(self, x, mask):
            return encoder(x * 2, mask=mask)

    encoder = torch.nn.TransformerEncoder(torch.nn.TransformerEncoderLayer(4, 1, 4, 0.0), 1, enable_nested_tensor=False)
    with prepare_debug(dump) as result:
        torch.compile(Net(), backend="eager")(torch.ones(3, 1, 4), torch.zeros(3, 3))
    (finding,) = result.findings
    assert finding.code == "return encoder(x * 2, mask=mask)" and finding.fix.startswith("pass is_causal=False")


def test_listing_the_parameters_of_a_compiled_part_inside_compiled_code_stays_one_graph(dump):
    with prepare_debug(dump) as result:
        part = torch.compile(torch.nn.Linear(2, 2), backend="eager")
        total = torch.compile(
            lambda x: part(x) + sum(each.sum() for _, each in part.named_parameters()), backend="eager", fullgraph=True
        )
        total(torch.ones(2))
    assert result.findings == []
