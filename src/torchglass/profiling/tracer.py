"""Times each line during a few of the calls, with Python's trace function. The other calls pay nothing for it."""

from __future__ import annotations

import bisect
import contextlib
import functools
import sys
import time
import traceback
from collections import defaultdict
from collections.abc import Callable, Iterator
from types import CodeType, FrameType
from typing import Any

import torch
from torch import fx

from torchglass.dynamo import cache
from torchglass.formats.files import is_library, is_standard
from torchglass.formats.stacks import Place, absolute
from torchglass.profiling import autograd, graph_lines, wrapper_lines
from torchglass.profiling.graph_lines import NOWHERE, Operation, Share

_WRAPPER_MODULES = ("torch._inductor.runtime.compile_tasks.", "torch._inductor.codecache.")
_CALIBRATING = "calibrating"
_Lines = Callable[[int], Share | None]


class LineTracer:
    """Follows one call, forward and backward."""

    def __init__(self, known: dict[CodeType, dict[int, Share]], post_grad: dict[str, str], source: str | None) -> None:
        """`source` is the function's own file, where the compiler is off and its lines run themselves."""
        self.seconds: defaultdict[Share, float] = defaultdict(float)
        self._known = known
        self._post_grad = post_grad
        self._is_foreign = None if source is None else is_standard if is_library(source) else is_library
        self._operations: list[Operation] = []
        self._present: Share = ()
        self._since = 0.0
        self._caller: Share = ()
        """The user's line that led to the running graph. It takes the operations that have no line of the user's."""
        self._overhead = _overhead() if source != _CALIBRATING else 0
        self._marks: list[tuple[int, Share, list[Operation]]] = []
        """For each change of line in the forward, the number of autograd's next node."""

    def following(self) -> contextlib.AbstractContextManager[None]:
        """Enclose the whole call with its backward. `seconds` is complete afterwards."""
        return contextlib.nullcontext()

    def start(self, operations: list[Operation]) -> None:
        self._operations = operations
        self._caller = (_nearest_line_of_user() or (NOWHERE,)) if operations else ()
        self._switch(())
        sys.settrace(self._on_call)

    def stop(self) -> None:
        sys.settrace(None)
        self._switch(())

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        self.start([])
        try:
            yield
        finally:
            self.stop()

    def follow_backward(self, outputs: list[Any]) -> None:
        """Have each autograd node of the call count for the line that made it."""
        for node in autograd.reachable(outputs, since=self._marks[0][0]) if self._marks else ():
            node.register_prehook(functools.partial(self._enter_node, *self._origin(node)))

    def follow_running_backward(self) -> None:
        """Do the same from inside a hook of the backward's first node."""
        node = torch._C._current_autograd_node()
        self.follow_backward([each for each, _ in node.next_functions if each is not None])
        self._enter_node(*self._origin(node), None)

    def _origin(self, node: Any) -> tuple[Share, list[Operation]]:
        index = bisect.bisect_right(self._marks, node._sequence_nr(), key=lambda mark: mark[0]) - 1
        return ((), []) if index < 0 or hasattr(node, "variable") else self._marks[index][1:]

    def _enter_node(self, share: Share, operations: list[Operation], _: object) -> None:
        if sys.gettrace() == self._on_call:
            self._operations = operations
            self._switch(share)

    def _switch(self, share: Share) -> None:
        if self._present:
            self.seconds[self._present] += max(0, time.perf_counter() - self._since - self._overhead)
        self._present = share
        self._marks.append((autograd.sequence_number(), share, self._operations))
        self._since = time.perf_counter()

    def _on_call(self, frame: FrameType, event: str, _: object) -> Any:
        began = time.perf_counter()
        if (lines := self._lines_of(frame)) is None:
            self._since += time.perf_counter() - began
            return None
        outer = self._present

        def on_line(frame: FrameType, event: str, _: object) -> Any:
            if event == "return":
                self._switch(outer)
            else:
                share = lines(frame.f_lineno)
                self._switch(self._caller if share == () else share or ())
            return on_line

        return on_line

    def _lines_of(self, frame: FrameType) -> _Lines | None:
        code, file = frame.f_code, frame.f_code.co_filename
        if self._is_foreign:
            return (
                None if self._is_foreign(file) or file.startswith("<") else lambda line: (Place(absolute(file), line),)
            )
        if code is fx.Interpreter.run_node.__code__:
            share = graph_lines.share_of(frame.f_locals["n"].stack_trace)
            return lambda line: share
        is_wrapper = str(frame.f_globals.get("__name__")).startswith(_WRAPPER_MODULES)
        if not (is_wrapper or (file.startswith("<eval_with_key>") and code.co_name == "forward")):
            return None
        if code not in self._known:
            self._switch(())
            if is_wrapper:
                self._known[code] = wrapper_lines.of_wrapper(file, self._operations, self._post_grad.get(file, ""))
            else:
                self._known[code] = graph_lines.of_fx_code(frame.f_locals["self"])
        return self._known[code].get


def _nearest_line_of_user() -> Share:
    for frame, line in traceback.walk_stack(sys._getframe()):
        if line and not is_library(file := frame.f_code.co_filename) and not file.startswith("<"):
            return (Place(absolute(file), line),)
    return ()


@functools.cache
def _overhead() -> float:
    """Return the time that tracing adds to a line, from lines that do nothing."""
    tracer = LineTracer({}, {}, _CALIBRATING)
    nothing = compile("_ = 0\n" * 50, _CALIBRATING, "exec")
    cache.hide_from_dynamo(nothing)
    with tracer.running():
        exec(nothing, {})
    times = sorted(tracer.seconds.values())
    return times[len(times) // 2] if times else 0


for _hook in (LineTracer._on_call, LineTracer._enter_node):
    cache.hide_from_dynamo(_hook.__code__)
