"""The checks change nothing in the program, and leave alone what they cannot replay."""

import functools
import gc
import types
import warnings
import weakref

import pytest
import torch
import torch.distributed as dist
import torch.nn.functional as F
from numerics.checked import checking, marked, place
from numerics.test_eager import editing, fast_activations, inputs, replace, squash
from support import events_of, history_of, index_of
from torch import nn
from torch._dynamo.utils import counters
from torch._inductor import config
from torch._inductor.custom_graph_pass import CustomGraphPass
from torch.distributed import _functional_collectives as collectives
from torch.utils.checkpoint import checkpoint
from torch.utils.flop_counter import FlopCounterMode

import torchglass
from torchglass.dump import events
from torchglass.numerics.replay.calls import Call

BOTH = ("nan", "eager")


class Noisy(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear, self.norm = nn.Linear(4, 4), nn.BatchNorm1d(4)
        self.register_buffer("steps", torch.zeros(()))

    def forward(self, x):
        self.steps += 1
        h = F.dropout(self.norm(self.linear(x)), 0.3)
        with torch.autocast("cpu"):
            h = self.linear(h) + x
            torch._dynamo.graph_break()
            h = self.linear(h).float()
        return h + (2.5 - self.steps).log()


def train(backend):
    """Its third step is not finite."""
    torch.compiler.reset()
    counters.clear()
    torch.manual_seed(0)
    model, seen = Noisy(), []
    model.linear.weight.register_hook(lambda gradient: seen.append(gradient.clone()))
    compiled = torch.compile(model, backend=backend)
    for _ in range(4):
        result = compiled(torch.randn(5, 4))
        result.square().sum().backward()
        seen += [result, torch.tensor(len(result.grad_fn.name())), torch.get_rng_state()]
    modes = torch.is_grad_enabled(), torch.is_autocast_enabled("cpu"), torch.is_autocast_cache_enabled()
    tensors = [*seen, *model.state_dict().values(), *(each.grad for each in model.parameters())]
    return tensors, (modes, dict(counters["stats"]), dict(counters["frames"]), dict(counters["aot_autograd"]))


train_unchecked = functools.cache(train)


@pytest.mark.parametrize(("backend", "checks"), [("eager", "nan"), ("aot_eager", "nan"), ("aot_eager", BOTH)])
def test_results_gradients_buffers_and_the_random_stream_stay(dump, backend, checks):
    tensors, state = train_unchecked(backend)
    with checking(dump, checks) as outcome:
        checked_tensors, checked_state = train(backend)
    torch.testing.assert_close(checked_tensors, tensors, rtol=0, atol=0, equal_nan=True)
    assert checked_state == state
    assert "`log` produced NaN in call 3" in outcome.only.summary


class FastActivations(CustomGraphPass):
    def __call__(self, graph):
        fast_activations(graph)

    def uuid(self):
        return "fast activations"


def moved(x, w):
    h = x @ w + 1
    h = torch.tanh(h)  # here
    return h.exp() * 2


def test_the_cache_is_hit_and_its_stale_lines_are_not_used(dump, inductor):
    with config.patch(post_grad_custom_post_pass=FastActivations()):
        with torchglass.prepare_debug(dump.with_name("cold")):
            torch.compile(squash)(*inputs())
        torch.compiler.reset()
        counters.clear()
        with checking(dump, BOTH) as outcome:
            torch.compile(moved)(*inputs())
    assert {lookup.state for lookup in events_of(dump, events.CacheLookup)} == {"hit"}
    assert place(outcome.only) == marked(moved)
    assert "`FastActivations`" in outcome.only.summary
    # The search for the pass compiled the graph several times.
    assert counters["aot_autograd"]["total"] == 1
    assert not history_of(dump).other.artifacts


def test_a_custom_backend_is_asked_to_compile_only_once(dump):
    asked = []
    with checking(dump, BOTH) as outcome:
        torch.compile(squash, backend=editing(lambda *graph: asked.append(replace(*graph))))(*inputs())
    assert len(asked) == len(outcome.findings) == 1


def test_the_dump_is_otherwise_the_same(dump):
    def files(checks):
        torch.compiler.reset()
        with torchglass.prepare_debug(dump, numerics=checks):
            torch.compile(squash, backend="aot_eager")(*inputs(requires_grad=True)).sum().backward()
        return [row.split("|")[2:] for row in index_of(dump).splitlines() if row.startswith("|")]

    assert files(BOTH) == files(())


def test_nan_replays_nothing_while_all_is_finite_and_nothing_is_checked_after_the_block(dump, monkeypatch):
    monkeypatch.delattr(Call, "replay")
    compiled = torch.compile(squash, backend="aot_eager")
    with checking(dump, "nan"):
        compiled(*inputs(requires_grad=True)).sum().backward()
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert compiled(torch.full((4, 8), torch.nan), inputs(requires_grad=True)[1]).isnan().all()


def test_a_fault_in_a_check_costs_one_warning(dump, monkeypatch):
    monkeypatch.delattr(Call, "replay")
    x, w = inputs()
    warns = pytest.warns(RuntimeWarning, match="numerics of __compiled_fn_")
    with warns as caught, torchglass.prepare_debug(dump, numerics="eager"):
        results = [torch.compile(squash, backend="eager")(x, w) for _ in range(2)]
    assert len(caught) == 1
    assert all(torch.equal(result, squash(x, w)) for result in results)


def test_the_programs_modes_and_checkpoints_do_not_see_a_replay(dump):
    def flops(compiled):
        with FlopCounterMode(display=False) as counter:
            result = checkpoint(compiled, *inputs(requires_grad=True), use_reentrant=False)
            result.sum().backward()
        return counter.get_total_flops()

    compiled = torch.compile(squash, backend="eager")
    with checking(dump, BOTH) as outcome:
        checkpoint(compiled, *inputs(requires_grad=True), use_reentrant=False).sum().backward()
        assert flops(compiled) == flops(squash)
    assert (outcome.findings, outcome.notes) == ([], [])


def test_a_backward_inside_compiled_code_compiles_nothing_of_ours(dump):
    @torch.compile(backend="aot_eager")
    def step(x, w):
        squash(x, w).sum().backward()

    with checking(dump, BOTH):
        step(*inputs(requires_grad=True))
    assert {function.place.file for function in history_of(dump).functions.values()} == {__file__}


@pytest.mark.parametrize("backward", [False, True])
def test_no_input_is_kept_alive(dump, backward):
    gc.disable()
    try:
        with checking(dump, "nan"):
            for _ in range(2):  # Dynamo keeps the first for a while.
                x, w = inputs(requires_grad=True)
                memory, loss = weakref.ref(x.untyped_storage()), torch.compile(squash, backend="eager")(x, w).sum()
                del x
            loss = (loss.backward(), loss) if backward else None
            assert memory() is None
    finally:
        gc.enable()


log = []


@torch.library.custom_op("torchglass_tests::logged", mutates_args=())
def logged(x: torch.Tensor) -> torch.Tensor:
    log.append("operator")
    return x.clone()


logged.register_fake(torch.empty_like)


@torch.compiler.allow_in_graph
def noted(x):
    if not isinstance(x, torch._subclasses.FakeTensor):
        log.append("function")
    return x + 1


def note_call():
    log.append("helper")


@torch.library.custom_op("torchglass_tests::delegating", mutates_args=())
def delegating(x: torch.Tensor) -> torch.Tensor:
    note_call()
    return x.clone()


settings = {"scale": 2}
meter = types.SimpleNamespace(calls=0)


@torch.library.custom_op("torchglass_tests::metered", mutates_args=())
def metered(x: torch.Tensor) -> torch.Tensor:
    meter.calls += 1
    return x.clone()


@torch.library.custom_op("torchglass_tests::scaled", mutates_args=())
def scaled(x: torch.Tensor) -> torch.Tensor:
    return x * settings["scale"]


for each in delegating, metered, scaled:
    each.register_fake(torch.empty_like)


def test_an_operator_that_only_reads_a_table_is_checked(dump):
    with checking(dump, BOTH) as outcome:
        torch.compile(lambda x: scaled(x).log(), backend="eager")(-torch.ones(3))
    assert outcome.only.summary.startswith("`log` produced NaN")


@pytest.mark.parametrize("effect", [logged, delegating, metered], ids=["operator", "helper", "attribute"])
def test_the_side_effect_of_an_operator_happens_once(dump, effect):
    log.clear()
    meter.calls = 0
    with checking(dump, BOTH) as outcome:
        torch.compile(lambda x: effect(x).log(), backend="eager")(-torch.ones(3) * 9)
    assert outcome.only.summary.startswith("`log` produced NaN")
    assert len(log) + meter.calls == 1


def test_the_side_effect_of_a_function_happens_once(dump):
    log.clear()
    with checking(dump, BOTH) as outcome:
        torch.compile(lambda x: noted(x).log(), backend="eager")(-torch.ones(3) * 9)
    (note,) = outcome.notes
    assert "was not checked" in note and "may have a side effect" in note
    assert len(log) == 1


def test_a_collective_is_not_repeated(dump):
    dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
    try:
        with checking(dump, BOTH) as outcome:
            torch.compile(lambda x: collectives.all_reduce(x.log(), "sum", [0]) + 1, backend="eager")(-torch.ones(3))
    finally:
        dist.destroy_process_group()
    (note,) = outcome.notes
    assert "was not checked: it has the collective `all_reduce`" in note


def test_a_function_that_was_compiled_earlier_is_named(dump):
    torch.compile(squash, backend="eager")(*inputs())
    with checking(dump, "nan") as outcome:
        torch.compile(moved, backend="eager")(*inputs())
    (note,) = outcome.notes
    assert note.startswith("What was compiled before recording began was not checked: squash. ")
