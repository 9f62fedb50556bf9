"""What a GPU does differently, imitated on the CPU one behaviour at a time. `tests/gpu` has the real thing."""

import sys

import pytest
import torch
from diagnosis.programs import command
from support import before_torch
from torch._subclasses import FakeTensorMode
from torch.autograd.profiler_util import FunctionEvent

import torchglass
from torchglass.dump.discovery import processes_in
from torchglass.dump.run_time import functions_in
from torchglass.profiling import clock
from torchglass.profiling.meter import Meter
from torchglass.trials import surroundings, timing
from torchglass.trials.checking import Referee
from torchglass.trials.saved_call import Candidate, SavedCall

pytestmark = pytest.mark.skipif(before_torch("2.8"), reason="measuring needs torch 2.8")


@pytest.fixture(autouse=True)
def fresh(monkeypatch):
    monkeypatch.setattr(clock, "_devices", [])
    torch.compiler.reset()
    yield
    torch.compiler.reset()


@pytest.fixture
def device(monkeypatch):
    """A device whose launches return at once. Its clock moves only when a test moves it."""

    class Event:
        milliseconds, waits = 0, []

        def __init__(self, device, enable_timing):
            self.at = Event.milliseconds

        def elapsed_time(self, later):
            return later.at - self.at

        record = synchronize = query = lambda self, *stream: True

    monkeypatch.setattr(torch, "Event", Event)

    def built_for(check_available=False):  # PyTorch itself asks whether it is available.
        return None if check_available else torch.device("cuda")

    monkeypatch.setattr(torch.accelerator, "current_accelerator", built_for)
    monkeypatch.setattr(torch.accelerator, "current_stream", lambda device: None)
    monkeypatch.setattr(torch.accelerator, "synchronize", Event.waits.append)
    monkeypatch.setattr(torch.cuda, "max_memory_allocated", lambda device: 7e6)
    with FakeTensorMode():
        clock.note([torch.empty(2, device="cuda:1"), torch.empty(2), 3])
    return Event


def measured(folder, function, *args):
    with torchglass.prepare_debug(folder, profile=True):
        for _ in range(8):
            function(*args)
    (found,) = functions_in(next(iter(processes_in(folder))).history())
    return found


def test_time_on_the_device_counts_for_the_graph_that_launched_it(tmp_path, device):
    def launching(graph, inputs):
        def run(*args):
            device.milliseconds += 60_000
            return graph(*args)

        return run

    found = measured(tmp_path, torch.compile(lambda x: x + 1, backend=launching), torch.ones(2))
    assert found.own_seconds == pytest.approx(60) and found.parts["graphs"] > 0.95
    assert "Peak memory on the GPU: 7 MB" in command("why", tmp_path).stdout


def test_the_device_that_holds_the_tensors_is_waited_for_but_not_during_a_capture(device, monkeypatch):
    clock.settled()
    assert device.waits == [torch.device("cuda:1")]
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: True)
    clock.settled()
    assert len(device.waits) == 1 and not clock.now().events and "captures" in surroundings.why_not_here()


def test_a_program_on_the_cpu_keeps_its_lines_on_a_machine_with_a_gpu(tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: False)
    found = measured(tmp_path, torch.compile(lambda x: x.sin(), backend="eager"), torch.ones(2))
    assert found.lines or sys.gettrace()


@pytest.mark.parametrize("is_compiled", [False, True])
def test_a_kernels_time_goes_to_the_line_that_launched_it_or_its_forward(monkeypatch, is_compiled):
    def f(x):
        y = x.sin()
        y = y + 1
        return y @ y

    costs = {"aten::sin": 1e6, "aten::cos": 2e6, "aten::mm": 10e6}  # In microseconds.
    monkeypatch.setattr(FunctionEvent, "self_device_time_total", property(lambda event: costs.get(event.name, 0)))
    monkeypatch.setattr(clock, "devices_of", lambda tensors: [torch.device("cuda")])
    monkeypatch.setattr(clock, "note", lambda tensors: None)
    call, meter = SavedCall(f, (torch.ones(2, 2, requires_grad=True),), {}), Meter()
    call.differentiated = None
    with meter.attached(only_to_trace=True):
        candidate = Candidate(torch.compile(f, backend="eager")) if is_compiled else Candidate.eager(f)
        Referee(call).verdict(candidate)
        found = timing.with_lines(timing.Timing((100,)), call, candidate, meter, None if is_compiled else __file__)
    assert {each.place.line - f.__code__.co_firstlineno: each.seconds for each in found.lines} == {1: 3, 3: 30}


def test_convolutions_in_tf32_are_no_mismatch():
    """cuDNN rounds the operands to ten bits by default, and Inductor may leave that to it for only some of them."""

    def in_tf32(tensor):
        return (tensor.view(torch.int32) + 0x1000 & -0x2000).view(torch.float32)

    class Convolving(torch.utils._python_dispatch.TorchDispatchMode):
        def __torch_dispatch__(self, op, types, args=(), kwargs=None):
            if op is torch.ops.aten.convolution.default and args[0].dtype == torch.float32:
                args = (in_tf32(args[0]), in_tf32(args[1]), *args[2:])
            return op(*args, **kwargs or {})

    for seed in range(4):
        torch.manual_seed(seed)
        net = torch.nn.Sequential(torch.nn.Conv2d(8, 8, 3), torch.nn.ReLU(), torch.nn.Conv2d(8, 8, 3))
        call = SavedCall(net, (torch.randn(2, 8, 9, 9),), {})
        verdict = Referee(call, Candidate(net, Convolving)).verdict(Candidate(net))
        assert (verdict.difference, verdict.limit) == (None, None)


def test_the_eager_side_has_no_compiled_backward():
    graphs, x = [], torch.ones(2, requires_grad=True)
    with torch._dynamo.compiled_autograd._enable(lambda graph: graphs.append(graph) or graph):
        with surroundings.compiler_off():
            x.sin().sum().backward()
        assert not graphs
        x.sin().sum().backward()
    assert graphs


@pytest.mark.filterwarnings("ignore:flex_attention called without")
def test_flex_attention_is_named_as_no_fair_baseline():
    from torch.nn.attention.flex_attention import flex_attention

    with torch.no_grad():
        said = str(torchglass.profile(torch.compile(flex_attention, backend="eager"), *[torch.ones(1, 1, 4, 16)] * 3))
    assert "eager runs flex attention unfused" in " ".join(said.split())
