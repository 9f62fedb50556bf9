"""Times the calls of compiled callables. Only an outermost call counts, with the backward that belongs to it."""

from __future__ import annotations

import contextlib
import functools
import sys
import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from types import CodeType
from typing import Any

import torch

from torchglass.dump.events import Event
from torchglass.dump.measurements import Resources, VariantCalls
from torchglass.dynamo import cache, lookups, patches, trace
from torchglass.dynamo.interception import CapturedGraph, Compiled, intercepted
from torchglass.dynamo.private import compile_context, mentions
from torchglass.formats.stacks import Place
from torchglass.interrupts import reraise_if_from_signal
from torchglass.profiling import autograd, clock, graph_lines
from torchglass.profiling.device_lines import DeviceLineTracer
from torchglass.profiling.graph_lines import Share
from torchglass.profiling.tally import Call, Tally
from torchglass.profiling.tracer import LineTracer

_MOST_OPEN = 64
"""How many calls wait for a backward. The earliest is then taken to have none."""
_BATCH, _PERIOD = 16, 163
"""After a function's first calls, only a batch in each period is timed. Following a backward is most of the cost."""
_HIDES_RESULTS = not mentions("_dynamo/eval_frame.py", "result = fn(")
"""Whether the wrapper of `torch.compile` returns a call's result without naming it, so that its hooks cannot see it."""


class _Thread(threading.local):
    call: Call | None = None


class Meter:
    def __init__(self, compile_labelled: Callable[[str], int | None] = lambda label: None) -> None:
        self._compile_labelled = compile_labelled
        self._tallies: dict[Place, Tally] = {}
        self._thread = _Thread()
        self._open: deque[Call] = deque()
        self._compiles = self._entered = 0
        self._variants: dict[int, int | None] = {}
        """The compile of each transformed code, by its id."""
        self._runs: defaultdict[int | None, int] = defaultdict(int)
        self._ran: deque[CodeType] = deque()
        """The transformed code that has run, and is not yet counted in `_runs`."""
        self._known_lines: dict[CodeType, dict[int, Share]] = {}
        self._post_grad: dict[str, str] = {}
        """For the file of each of Inductor's wrappers, the graph that it was made from."""
        self._last_post_grad = ""
        self._backward: tuple[Call, clock.Moment, int] | None = None
        """The call whose backward is running, since when, and the count of compiles at that time."""
        self._began: float | None = None
        self.has_flex_attention = False
        self.excluded_seconds = 0.0
        """Time since the first call that is no part of the program's own work."""

    @contextlib.contextmanager
    def attached(self, *, only_to_trace: bool = False) -> Iterator[None]:
        runs = contextlib.nullcontext() if only_to_trace else lookups.noting_runs(self._ran)
        with trace.listening(self._on_record), intercepted(self._on_graph), runs:
            remove = patches.add_bytecode_hook(self._on_bytecode)
            try:
                yield
            finally:
                remove()

    @property
    def running(self) -> Call | None:
        return self._thread.call

    def tally(self, function: Place) -> Tally:
        return self._tallies.setdefault(function, Tally(function))

    def tracer(self, source: str | None = None, is_on_a_device: bool = False) -> LineTracer:
        """`source` is the function's own file, for a call that runs eagerly."""
        return (DeviceLineTracer if is_on_a_device else LineTracer)(self._known_lines, self._post_grad, source)

    @contextlib.contextmanager
    def tracing(self, tracer: LineTracer) -> Iterator[None]:
        """Time the lines of the graphs that run in the block, and count nothing."""
        call = self._thread.call = Call(Tally(graph_lines.NOWHERE), 0, None, 0, 0, tracer=tracer)
        try:
            yield
        finally:
            self._thread.call, call.is_running = None, False

    def enter(self, tally: Tally) -> Call | None:
        """Begin a call. Returns None for one that is a part of another, or of a compile."""
        if self._thread.call or compile_context() is not None:
            return None
        if self._ran:
            self._count_runs()
        tally.calls += 1
        self._entered += 1
        turn, is_traced = self._entered % _PERIOD, tally.wants_trace()
        is_sampled = not (is_traced or tally.is_always_timed)
        if is_sampled and turn >= _BATCH:
            call = self._thread.call = Call(tally, tally.calls, None, self._compiles, time.perf_counter())
            return call
        tracer = self.tracer() if is_traced and sys.gettrace() is None and not clock.uses_device() else None
        start, first_node = clock.now(), autograd.sequence_number()
        call = self._thread.call = Call(tally, tally.calls, start, self._compiles, start.host, first_node, tracer)
        # The backward of a batch's first call could run on into that of an untimed call before it.
        call.is_steady = not is_sampled or turn > 0
        self._began = self._began or start.host
        tally.last_call_at = start.host - self._began - self.excluded_seconds
        if tally.calls == 1:
            tally.first_call_at = tally.last_call_at
        return call

    def leave(self, call: Call, arguments: object = None, result: object = None, has_raised: bool = False) -> None:
        self._thread.call, call.is_running, tally = None, False, call.tally
        call.is_eager = not self._count_runs() and call.reached is None
        tally.eager_calls += call.is_eager
        if call.start is None:
            tally.untimed += 1
            self._count(call, time.perf_counter() - call.began, call.compiles)
            return
        if tally.cold:
            clock.note(autograd.leaves(result))
        end = clock.now()
        call.is_steady &= not (has_raised or tally.cold)
        tally.cold = 0
        self._spent(call, call.start, end, call.compiles)
        # Compiled autograd would trace the hooks.
        has_backward = torch.is_grad_enabled() and not _traces_backward()
        outputs: list[Any] = (autograd.grad_nodes(result) or list(call.graph_nodes)) if has_backward else []
        call.graph_nodes = ()
        if outputs := [node for node in outputs if node._sequence_nr() >= call.first_node]:
            self._await_backward(call, outputs, autograd.grad_nodes(arguments))
        if outputs or not end.has_passed:
            self._open.append(call)
        else:
            tally.add(call)
        if len(self._open) > _MOST_OPEN:
            earliest = self._open.popleft()
            earliest.tally.add(earliest)

    def events(self) -> list[Event]:
        self._count_runs()
        while self._open:
            call = self._open.popleft()
            call.tally.add(call)
        tallies = [tally for tally in self._tallies.values() if tally.calls]
        if self._began is None:
            return []
        seconds = time.perf_counter() - self._began - self.excluded_seconds
        in_calls = sum(tally.seconds_in_calls for tally in tallies)
        resources = Resources(seconds, in_calls, _peak_bytes(), clock.peak_bytes())
        runs = (VariantCalls(compile, calls) for compile, calls in self._runs.items() if compile is not None)
        return [*(tally.event() for tally in tallies), *runs, resources]

    def _spent(self, call: Call, start: clock.Moment, end: clock.Moment, compiles: int) -> None:
        call.spans += ((start, end),)
        self._count(call, end.host - start.host, compiles)

    def _count(self, call: Call, seconds: float, compiles: int) -> None:
        if compiles == self._compiles:
            call.tally.seconds_in_spans += seconds
        else:
            call.tally.has_compiled(call)
            self.excluded_seconds += seconds

    def _await_backward(self, call: Call, outputs: list[Any], inputs: list[Any]) -> None:
        """Autograd runs its latest nodes first. So a call's backward lasts from its outputs' nodes to its inputs'."""
        for node in outputs:
            node.register_prehook(functools.partial(self._turn_to, call))
        for node in inputs:
            node.register_prehook(functools.partial(self._turn_from, call))
        if call.tracer:
            call.tracer.follow_backward(outputs)

    def _turn_to(self, call: Call, gradients: object) -> None:
        if self._thread.call or (self._backward and self._backward[0] is call):
            return
        self._end_backward()
        autograd.after_backward(self._end_backward)
        self._backward = call, clock.now(), self._compiles
        if call.tracer and sys.gettrace() is None:
            call.tracer.start([])

    def _turn_from(self, call: Call, gradients: object) -> None:
        if self._backward and self._backward[0] is call:
            self._end_backward()

    def _end_backward(self) -> None:
        if self._backward:
            (call, start, compiles), self._backward = self._backward, None
            if call.tracer:
                call.tracer.stop()
            self._spent(call, start, clock.now(), compiles)

    def _note_outputs(self, call: Call, outputs: object, has_more: bool) -> None:
        """`has_more` says that the function goes on after the graph, and so may run the backward itself."""
        nodes = autograd.grad_nodes(outputs) if has_more or _HIDES_RESULTS else []
        if _HIDES_RESULTS:
            call.graph_nodes += (*nodes,)
        if has_more and not _traces_backward():
            for node in nodes:
                node.register_prehook(functools.partial(self._begin_inner_backward, call))

    def _begin_inner_backward(self, call: Call, gradients: object) -> None:
        if call.is_running and call.inner_backward_began is None:  # A device's backward has a thread of its own.
            call.inner_backward_began = clock.now()
            autograd.after_backward(functools.partial(self._end_inner_backward, call))
            if call.tracer and sys.gettrace() is None:
                call.tracer.start([])
                call.tracer.follow_running_backward()

    def _end_inner_backward(self, call: Call) -> None:
        if call.tracer:
            call.tracer.stop()
        if call.inner_backward_began:
            call.inner_backward_spans += ((call.inner_backward_began, clock.now()),)
        call.inner_backward_began = None

    def _on_record(self, record: trace.TraceRecord) -> None:
        self._compiles += compile_context() is not None
        with contextlib.suppress(Exception):  # The recorder reports a record that cannot be read.
            if record.name == "inductor_post_grad_graph":
                self._last_post_grad = record.payload()
            elif record.name == "inductor_output_code":
                self._post_grad[record.body()["filename"]], self._last_post_grad = self._last_post_grad, ""

    def _on_bytecode(self, original: CodeType, transformed: CodeType) -> None:
        self._compiles += 1
        self._variants[id(transformed)] = self._compile_labelled(str(compile_context().compile_id))

    def _count_runs(self) -> bool:
        """Count the code that has run since the last time, and return whether there was any."""
        has_run = bool(self._ran)
        try:
            while self._ran:
                self._runs[self._variants.get(id(self._ran.popleft()))] += 1
        except IndexError as error:  # Another thread took the last one.
            reraise_if_from_signal(error)
        return has_run

    def _on_graph(self, graph: CapturedGraph, compile: Callable[[], Compiled]) -> Compiled:
        operations, number = graph_lines.operations_of(graph.module), self._compile_labelled(graph.label)
        compiled, thread, runs = compile(), self._thread, self._runs
        has_more = graph.is_followed_by_python
        has_flex_attention = any(each.word == "flex_attention" for each in operations)
        self.has_flex_attention |= has_flex_attention
        clock.note(node.meta.get("example_value") for node in graph.module.graph.nodes)
        counts_runs = not lookups.REPORTS_RUNS

        def timed(*args: Any) -> Any:
            if counts_runs:
                runs[number] += 1
            if (call := thread.call) is None:
                self._count_runs()
                return compiled(*args)
            if call.tracer:
                call.tracer.start(operations)
            call.tally.has_flex_attention |= has_flex_attention
            on_devices = clock.now() if call.start and call.start.events else None
            start = time.perf_counter()
            call.reached = call.reached or start
            try:
                outputs = compiled(*args)
            finally:
                if on_devices:
                    call.graph_spans += ((on_devices, clock.now()),)
                else:
                    call.graph_seconds += time.perf_counter() - start
                if call.tracer:
                    call.tracer.stop()
            if (call.start or call.tracer) and torch.is_grad_enabled():
                self._note_outputs(call, outputs, has_more)
            return outputs

        return compiled if graph.is_serialised else timed


def _traces_backward() -> bool:
    return bool(getattr(sys.modules.get("torch._dynamo.compiled_autograd"), "compiled_autograd_enabled", False))


def _peak_bytes() -> int | None:
    if sys.platform == "win32":
        return None
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


for _hook in (
    Meter._note_outputs,
    Meter._turn_to,
    Meter._turn_from,
    Meter._end_backward,
    Meter._count_runs,
    Meter._begin_inner_backward,
    Meter._end_inner_backward,
):
    cache.hide_from_dynamo(_hook.__code__)
