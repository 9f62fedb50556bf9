"""Compiles the graph of a call again by a plan, inside the program's process, and replays the call with that."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import Any

import torch
from torch._dynamo.source import ConstantSource
from torch._guards import TracingContext, compile_context, tracing
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx import GraphModule, Interpreter, Node
from torch.fx.experimental.symbolic_shapes import DimDynamic, ShapeEnv, StatelessSymbolicContext

from torchglass.numerics.replay import isolation, stepper
from torchglass.numerics.replay.announcing import announcing
from torchglass.numerics.replay.calls import Call, Function
from torchglass.numerics.replay.tape import Kernels
from torchglass.reproduction import graphs
from torchglass.reproduction.partial_compile import PartialCompile
from torchglass.reproduction.stages import Plan


class Build(PartialCompile):
    """A stepper can follow its `function`: each node that runs eagerly, and each module of kernels as one step."""

    def __init__(self, plan: Plan, call: Call, module: GraphModule, settings: dict[str, Any]) -> None:
        super().__init__(plan)
        isolation.let_signals_in()
        with isolation.off_the_record(), self.in_force(settings), compile_context(None):
            with call.conditions() as inputs:
                mode = FakeTensorMode(shape_env=ShapeEnv(), allow_non_fake_inputs=True)
                fakes = [_fake(mode, value, index, call.graph.dynamic.get(index)) for index, value in enumerate(inputs)]
                module = graphs.copied(module)
                _add_examples(mode, module, fakes, call)
                with tracing(TracingContext(mode)):
                    self.function: Function = self.backend(module, fakes)
            self.results = call.replay(self.function).results  # This compiles the backward.

    def runnable(self, module: GraphModule) -> GraphModule:
        return announcing(module)

    def _compile(self, module: GraphModule, inputs: Sequence[Any], **options: Any) -> Any:
        compiled = super()._compile(module, inputs, **options)
        if getattr(compiled, "source_code", None):
            kernels, constants = Kernels(compiled.source_code, compiled.current_callable), compiled.constants or {}
            compiled.current_callable = lambda inputs: stepper.as_one_step(kernels, tuple(inputs), constants)
        return compiled


def _fake(mode: FakeTensorMode, value: Any, index: int, dynamic: set[int] | None) -> Any:
    """Make fake inputs, with symbolic sizes where the captured graph had them: some faults need those."""
    source, shapes = ConstantSource(f"input_{index}"), mode.shape_env
    assert shapes is not None
    if isinstance(value, torch.Tensor):
        sizes = [DimDynamic.DUCK if axis in (dynamic or ()) else DimDynamic.STATIC for axis in range(value.dim())]
        return mode.from_tensor(value, source=source, symbolic_context=StatelessSymbolicContext(sizes))
    if dynamic and value > 1:
        return shapes.create_symintnode(shapes.create_symbol(value, source, DimDynamic.DUCK), hint=value, source=source)
    return value


class _Examples(Interpreter):
    def run_node(self, node: Node) -> Any:
        node.meta["example_value"] = super().run_node(node)
        return node.meta["example_value"]


def _add_examples(mode: FakeTensorMode, module: GraphModule, fakes: list[Any], call: Call) -> None:
    """Pre-grad passes expect what Dynamo leaves on each node. Running the graph may change its inputs and the modes."""
    with isolation.replaying(call.modes), mode, contextlib.suppress(Exception):
        assert mode.shape_env is not None
        with mode.shape_env.ignore_fresh_unbacked_symbols():
            _Examples(module).run(*(fake.clone() if isinstance(fake, torch.Tensor) else fake for fake in fakes))
