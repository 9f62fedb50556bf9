"""Compiles a graph again with only the first part of Inductor's pipeline, and runs the rest eagerly."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from torch._functorch import config as autograd_config
from torch._functorch._aot_autograd.utils import make_boxed_func
from torch._inductor import compile_fx, config
from torch._inductor.compiler_bisector import CompilerBisector
from torch._inductor.graph import GraphLowering
from torch.fx import GraphModule, Node
from torch.fx.passes.graph_transform_observer import GraphTransformObserver

from torchglass.dynamo import patches
from torchglass.dynamo.private import mentions
from torchglass.reproduction import graphs
from torchglass.reproduction.graphs import Position
from torchglass.reproduction.stages import Attempt, Lowering, Pass, Plan
from torchglass.tensors import operators

_GROUPS = {
    "_recursive_pre_grad_passes": "pre-grad",
    "_recursive_joint_graph_passes": "joint-graph",
    "_recursive_post_grad_passes": "post-grad",
}
# A cache would skip the passes, and have the lines of whichever program filled it. A CUDA graph would join the pool.
_INDUCTOR_OFF = ("fx_graph_cache", "fx_graph_remote_cache", "triton.cudagraphs", "trace.enabled")
_AUTOGRAD_OFF = ("enable_autograd_cache", "enable_remote_autograd_cache")

_OBSERVES_PRE_GRAD_CUSTOM_PASS = mentions("_inductor/fx_passes/pre_grad.py", '"pre_grad_custom_pass").apply')


class _Interpreted(BaseException):
    """Takes a graph out of Inductor before code is generated. Inductor would wrap an `Exception`."""

    def __init__(self, module: GraphModule) -> None:
        self.module = module


class PartialCompile:
    """Compiles by a plan, and notes the passes and the lowerings that it comes across."""

    def __init__(self, plan: Plan) -> None:
        self.passes: list[Pass] = []
        self.lowerings: list[Lowering] = []
        self._plan = plan
        self._within: list[Pass] = []
        self._backward = False
        self._node: Node

    def attempt(self, fails: bool) -> Attempt:
        return Attempt(fails, self.passes, self.lowerings)

    @contextlib.contextmanager
    def in_force(self, settings: dict[str, Any]) -> Iterator[None]:
        """Use `backend` within this, and run the backward there too, which is compiled only then."""
        if (custom := settings["pre_grad_custom_pass"]) and not _OBSERVES_PRE_GRAD_CUSTOM_PASS:
            step = Pass("pre-grad", "pre_grad_custom_pass", _foreign_name(custom))
            settings = settings | {"pre_grad_custom_pass": lambda graph: self._apply(step, lambda: custom(graph))}
        with _configured(settings), self._gated():
            yield

    def backend(self, module: GraphModule, inputs: list[Any]) -> Any:
        table: Any = None if self._plan.decomposes else {}
        return compile_fx.compile_fx(module, inputs, self._compile, decompositions=table)

    @contextlib.contextmanager
    def _gated(self) -> Iterator[None]:
        advised: list[tuple[object, str, Callable[..., Any]]] = [
            *((compile_fx, name, functools.partial(self._group, group)) for name, group in _GROUPS.items()),
            (GraphTransformObserver, "apply_graph_pass", self._pass),
            (GraphTransformObserver, "apply_gm_pass", self._pass),
            (GraphLowering, "run_node", self._lower),
            (CompilerBisector, "disable_subsystem", self._is_disabled),
        ]
        with contextlib.ExitStack() as undo:
            # The wrapper would leave a bound method in place of the class method.
            undo.callback(setattr, CompilerBisector, "disable_subsystem", vars(CompilerBisector)["disable_subsystem"])
            for target in advised:
                undo.enter_context(patches.around(*target))
            yield

    def _group(self, group: str, apply: Callable[..., Any], module: GraphModule, *args: Any, **kwargs: Any) -> Any:
        if self._within:  # For a subgraph.
            return apply(module, *args, **kwargs)
        result = self._apply(Pass(group), lambda: apply(module, *args, **kwargs))
        if group == "post-grad" and self._plan.lowerings is None:
            raise _Interpreted(module)
        return module if result is None else result

    def _pass(self, apply: Callable[..., Any], observer: Any, function: Any) -> Any:
        if len(self._within) != 1 or observer.passname == "stable_sort":  # Other passes rely on that one.
            return apply(observer, function)
        step, before = Pass(self._within[0].group, observer.passname, _foreign_name(function)), str(observer.gm.graph)
        result = self._apply(step, lambda: apply(observer, function))
        step.changed = step.function is not None or str(observer.gm.graph) != before
        return result

    def _apply(self, step: Pass, action: Callable[[], Any]) -> Any:
        self.passes.append(step)
        if len(self.passes) > self._plan.passes:
            return None
        self._within.append(step)
        try:
            return action()
        finally:
            self._within.pop()

    def _lower(self, run: Callable[..., Any], lowering: GraphLowering, node: Node) -> Any:
        self._node = node
        return run(lowering, node)

    def _is_disabled(self, ask: Callable[..., bool], backend: str, subsystem: str, *args: Any, **kwargs: Any) -> bool:
        """Inductor asks its bisector before each lowering whether to call the eager kernel instead."""
        if subsystem != "lowerings" or self._plan.lowerings is None:
            return ask(backend, subsystem, *args, **kwargs)
        position = Position(graphs.site_of(self._node), self._backward)
        self.lowerings.append(Lowering(operators.name_of(self._node.target), position))
        return len(self.lowerings) > self._plan.lowerings

    def _compile(self, module: GraphModule, inputs: Sequence[Any], **options: Any) -> Any:
        self._backward = bool(options.get("is_backward"))
        try:
            return compile_fx.compile_fx_inner(module, inputs, **options)
        except _Interpreted as stopped:
            return make_boxed_func(self.runnable(stopped.module))

    def runnable(self, module: GraphModule) -> GraphModule:
        """Return what runs a graph that gets no generated code."""
        return graphs.copied(module)


def _foreign_name(function: Any) -> str | None:
    """Return the name of a pass, unless PyTorch defines it."""
    while isinstance(function, functools.partial):
        function = function.func
    if label := getattr(getattr(function, "__self__", function), "pass_name", None):
        return None if label.startswith("pass_pattern") else str(label)
    named = function if hasattr(function, "__qualname__") else type(function)
    return None if named.__module__.partition(".")[0] == "torch" else named.__qualname__.rpartition("<locals>.")[2]


@contextlib.contextmanager
def _configured(settings: dict[str, Any]) -> Iterator[None]:
    wanted = settings | dict.fromkeys(_INDUCTOR_OFF, False)
    changes = {key: value for key, value in wanted.items() if getattr(config, key, value) is not value}
    with config.patch(changes), autograd_config.patch(dict.fromkeys(_AUTOGRAD_OFF, False)):
        yield
