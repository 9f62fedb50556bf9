"""Follows the calls of one graph, forward and backward, and hands their results to the checks."""

from __future__ import annotations

import contextlib
import functools
import itertools
import weakref
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

from torchglass import tensors
from torchglass.dump import checks
from torchglass.dump.names import NO_GRAPH
from torchglass.dynamo.interception import CapturedGraph, Compiled, intercepted
from torchglass.numerics.backend import describe
from torchglass.numerics.checked_graph import CheckedGraph
from torchglass.numerics.eager import EagerCheck
from torchglass.numerics.nan import NanCheck, NonFiniteSpread
from torchglass.numerics.replay import backward, custom, isolation, signals
from torchglass.numerics.replay.calls import Call, Results
from torchglass.numerics.replay.checkpoints import CheckpointedCalls
from torchglass.numerics.replay.memory import Allowance
from torchglass.numerics.replay.replayable import ReplayableGraph
from torchglass.numerics.replay.signals import Interrupted
from torchglass.numerics.replay.stepper import Slot
from torchglass.numerics.writer import NumericsWriter
from torchglass.tensors.operators import Unavailable, Unsafe

_NOT_ALWAYS = "not checked in every call"


@contextlib.contextmanager
def watching(wanted: tuple[str, ...], writer: NumericsWriter) -> Iterator[None]:
    """Check the graphs that are compiled from now on. Afterwards, their calls are no longer followed."""
    spread, undo = NonFiniteSpread(), contextlib.ExitStack()
    numbers: defaultdict[Hashable, Iterator[int]] = defaultdict(lambda: itertools.count(1))
    watches: set[GraphWatch] = set()

    def watch_for(label: str, name: str) -> GraphWatch | None:
        if (compile := writer.recording.compile_labelled(label)) is None:
            writer.add(checks.NotChecked(None, name, "not checked", "its compile is not in this dump"))
            return None
        checked = CheckedGraph(writer, compile, name)
        eager = EagerCheck(checked, wanted)
        nan = NanCheck(checked, spread, eager) if "nan" in wanted else None
        return GraphWatch(checked, numbers[writer.frame_of(compile)], nan, eager)

    def on_graph(graph: CapturedGraph, compile: Callable[[], Compiled]) -> Compiled:
        if (watch := signals.deferred(lambda: watch_for(graph.label, graph.name or NO_GRAPH))) is None:
            return compile()
        watch.shielded(lambda: watch.captured(graph, undo))
        compiled = compile()
        if graph.is_serialised:
            return compiled
        watch.shielded(lambda: setattr(watch.eager, "backend", describe(graph.backend, graph.module, compiled)))
        # Weakly, or the search for the graphs that run would find our copies.
        checked = _checked(compiled, reference := weakref.ref(watch))
        watches.add(watch)
        weakref.finalize(checked, lambda: watches.discard(reference())).atexit = False
        return checked

    with undo, intercepted(on_graph):
        undo.callback(watches.clear)
        yield


def _checked(compiled: Compiled, reference: weakref.ref[GraphWatch]) -> Compiled:
    def checked(*args: Any) -> Any:
        watch = reference()
        returned = watch and watch.shielded(functools.partial(watch.calling, args))
        outputs = compiled(*args)
        if watch and returned:
            watch.shielded(functools.partial(returned, args, outputs))
        return outputs

    return checked


class GraphWatch:
    """Follows one graph. After a fault, or if it cannot be replayed, it says so once and leaves the graph alone."""

    def __init__(self, checked: CheckedGraph, numbers: Iterator[int], nan: NanCheck | None, eager: EagerCheck) -> None:
        self.nan = nan
        self.eager = eager
        self._checked = checked
        self._numbers = numbers
        self._graph: ReplayableGraph | None = None
        self._checkpointed: CheckpointedCalls[Call] = CheckpointedCalls()
        self._gave_up = False

    def shielded(self, action: Callable[[], Any]) -> Any:
        """Run the action, and let no exception through to the program."""
        return None if self._gave_up else signals.deferred(lambda: self._attempt(action))

    def _attempt(self, action: Callable[[], Any]) -> Any:
        try:
            # Our operations would become part of the program's CUDA graph, and reading a value would invalidate it.
            if tensors.is_capturing():
                raise Unavailable("the program was capturing a CUDA graph")
            with isolation.unobserved():
                return action()
        except (Interrupted, Unavailable) as reason:
            self._checked.note(_NOT_ALWAYS, str(reason))
            return None
        except KeyboardInterrupt:
            self._checked.note(_NOT_ALWAYS, "a `KeyboardInterrupt` stopped the check")
            raise
        except Unsafe as reason:
            self._checked.note("not checked", str(reason))
        except Exception as error:
            self._checked.failed("checked no further", error)
        self._gave_up = True
        return None

    def captured(self, graph: CapturedGraph, undo: contextlib.ExitStack) -> None:
        if graph.is_serialised:
            raise Unsafe("Dynamo is going to serialise it, which the checks would prevent")
        self._graph = ReplayableGraph(graph)
        for packet in self._graph.promises:
            undo.enter_context(custom.relayed(packet))

    def calling(self, args: Sequence[Any]) -> Callable[[Sequence[Any], Sequence[Any]], None] | None:
        assert self._graph is not None
        number = next(self._numbers)
        if not (self.nan or self.eager.is_on):
            return None
        if repeated := self._checkpointed.repeated():
            repeated.recomputed(args)
            return None
        allowance = Allowance(unlimited=self.eager.is_on or bool(self.nan and self.nan.needs_copies))
        call = Call(self._graph, args, number, allowance, copy_all=self.eager.is_on)
        edges = backward.InputGradEdges([*args, *self._graph.held.values()])
        call.log.open()
        return functools.partial(self._returned, call, edges, self._checkpointed.add(call))

    def _returned(
        self,
        call: Call,
        edges: backward.InputGradEdges,
        is_checkpointed: bool,
        args: Sequence[Any],
        outputs: Sequence[Any],
    ) -> None:
        results = call.returned(args, outputs)
        if self.eager.is_on:
            self.eager.compare(call, call.operands | results)
        # The gradients of a result that is already NaN have nothing to add.
        screens = self.nan is not None and not self.nan.forward(call, results)
        if screens or self.eager.is_on:
            try:
                if backward.watch(edges, results, _Backward(self, call, screens)):
                    call.release_inputs(may_copy=not is_checkpointed)
            except Unsafe as reason:
                self._checked.note("checked without its backward", str(reason))


class _Backward:
    """The gradients of one call. For `nan` it keeps none that is finite, so that autograd may reuse their memory."""

    def __init__(self, watch: GraphWatch, call: Call, screens: bool) -> None:
        self.shielded = watch.shielded
        self._eager, self._nan = watch.eager, watch.nan if screens else None
        self._call = call
        self._gradients: Results = {}
        self._hits: Results = {}

    def began(self) -> None:
        self._gradients, self._hits = {}, {}  # An earlier pass may have ended in an exception.
        self._call.pin_inputs()
        self._call.log.open()

    def left(self, slot: Slot, gradient: Any) -> None:
        if self._eager.is_on:
            part = self._call.zeros(slot) if gradient is None else gradient.detach().to_dense()
            self._gradients[slot] = self._gradients[slot] + part if slot in self._gradients else part.clone()
        if self._nan and gradient is not None and tensors.nonfinite(gradient):
            self._hits[slot] = gradient.detach().to_dense().clone()
            with contextlib.suppress(Unavailable):  # An optimizer may step before the pass is over.
                self._call.keep_inputs()

    def finished(self, tangents: Results) -> None:
        gradients, hits, self._gradients, self._hits = self._gradients, self._hits, {}, {}
        self._call.log.is_open = False
        call = self._call.with_tangents(tangents)
        try:
            if self._eager.is_on and gradients:
                self._eager.compare(call, call.operands | gradients)
            if self._nan:
                self._nan.backward(call, hits)
        finally:
            self._call.release_inputs(may_copy=False)
