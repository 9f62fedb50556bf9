"""Runs a script eagerly and compiled, in a trial's process, and compares the two."""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import is_traceable_wrapper_subclass

from torchglass import tensors
from torchglass.numerics import scripts, stages
from torchglass.numerics.backend import inductor_settings
from torchglass.numerics.replay.rounding import beyond_rounding
from torchglass.reduction import verdicts, writing
from torchglass.reduction.script import Script
from torchglass.reduction.verdicts import Verdict
from torchglass.reduction.workspace import Workspace, generator_states
from torchglass.tensors import operators, rounding

Results = dict[str, Tensor]
"""On the host, each under the expression for it in the script."""
_ROUGHLY = 0.05
"""A relative error that no rounding is expected to cause, for where that cannot be measured."""


class _Runs:
    def __init__(self, workspace: Workspace, script: Script) -> None:
        self.script, self.scope = script, workspace.scope(script, writing.for_a_trial(script))
        self.function, self._run = (self.scope[name] for name in writing.names_of(script))

    def results(self, function: Callable[..., Any], call: int = 0) -> Results:
        returned = self._run(function, call) if self.script.calls > 1 else self._run(function)
        return {name: part for key, value in returned.items() for name, part in _parts(key, value)}

    def eager(self, call: int = 0) -> Results:
        before = _modes()
        results = self.results(self.function, call)
        if _modes() != before:
            raise RuntimeError("the graph leaves autocast or gradients switched")
        return results


def trial(workspace: Workspace, script: Script, checks_sizes: bool = False) -> Iterator[Verdict]:
    """The last verdict counts. Each one before it says whether the compiler is to blame if the process dies next."""
    return _judge(_Runs(workspace, script), script.backend.code, checks_sizes)


def trial_of_plan(workspace: Workspace, script: Script, plan: stages.Plan) -> Iterator[tuple[Verdict, stages.Attempt]]:
    # Not at the top: most trials never need Inductor.
    from torchglass.numerics.replay.rebuild import Build

    runs, build = _Runs(workspace, script), Build(plan)
    runs.scope["_by_plan"] = build.backend
    with build.in_force(inductor_settings()):
        yield from ((verdict, build.attempt(False)) for verdict in _judge(runs, "_by_plan", False))


def _judge(runs: _Runs, backend: str, checks_sizes: bool) -> Iterator[Verdict]:
    script, compiled = runs.script, None
    for call in range(script.calls):
        yield Verdict(False)
        expected, state = runs.eager(call), generator_states(script)
        if checks_sizes and not call:
            _require_consistent_sizes(runs, expected)
        yield Verdict(True)
        try:
            compiled = compiled or eval(writing.compile_call(script, backend), runs.scope)
            actual = runs.results(compiled, call)
        except Exception as error:
            yield verdicts.of_error(error, is_compiled=True)
            return
        yield Verdict(False)
        if script.compares and script.draws and generator_states(script) != state:
            yield Verdict(False, output="the backend draws other random numbers than eager does")
            return
        if script.compares and (wrong := _first_wrong(actual, expected, functools.partial(runs.eager, call))):
            yield wrong
            return
    yield Verdict(True)


def _first_wrong(actual: Results, expected: Results, run_eagerly: Callable[[], Results]) -> Verdict | None:
    disputed = [name for name in expected if name not in actual or not tensors.are_equal(actual[name], expected[name])]

    @functools.cache
    def rounded(seed: int) -> Results:
        with contextlib.suppress(RuntimeError, IndexError, TypeError), _Rerounding(seed):
            return {name: each for name, each in run_eagerly().items() if name in disputed}
        return {}

    def honest(name: str, seed: int) -> Tensor:
        return rounded(seed).get(name, expected[name])

    # A gradient of None is the same as one of zeros.
    for name in disputed:
        eager, is_missing = expected[name], name not in actual
        ours = torch.zeros_like(eager) if is_missing else actual[name]
        found = beyond_rounding(ours, eager, functools.partial(honest, name))
        if found and found.relative is not None and found.relative < _ROUGHLY and not rounded(0):
            found = None
        if is_missing and (found or ".grad" not in name):
            assertion = f'assert actual is not None, "{name} is None under torch.compile"'
            return verdicts.of_mismatch(verdicts.MISSING, name, "it is None, where eager has a tensor", assertion)
        if found:
            kind = verdicts.WRONG if (ours.shape, ours.dtype) == (eager.shape, eager.dtype) else verdicts.WRONG_FORM
            return verdicts.of_mismatch(kind, name, found.how, scripts.assertion(found.allowed), found.relative)
    for name in (name for name in actual if name not in expected and name.endswith(".grad") and actual[name].any()):
        assertion = f'assert actual is None or not actual.any(), "{name} is None only without torch.compile"'
        return verdicts.of_mismatch(verdicts.SURPLUS, name, "it is a tensor, where eager has None", assertion)
    return None


class _Rerounding(rounding.Rerounding):
    """Also fills memory that nothing has written with other values each time, so that these count for nothing."""

    def step(self, op: Any, args: Any, kwargs: Any) -> Any:
        result = super().step(op, args, kwargs)
        if operators.is_uninitialised(op) and isinstance(result, Tensor):
            garbage = math.inf if self._seed else math.nan
            result.fill_(garbage if tensors.is_inexact(result) else 100 * (self._seed % 2))
        return result


def _require_consistent_sizes(runs: _Runs, expected: Results) -> None:
    """The kernels of oneDNN and cuDNN may read past a weight that is too small, and PyTorch's own may broadcast it.

    Only where the sizes fit together do both give the same result.
    """
    backends: Any = torch.backends
    before = backends.mkldnn.enabled, backends.cudnn.enabled
    backends.mkldnn.enabled = backends.cudnn.enabled = False
    plain = runs.eager()
    backends.mkldnn.enabled, backends.cudnn.enabled = before
    for name, tensor in expected.items():
        ours, theirs = (tensors.as_reals(each).nan_to_num(0, 0, 0) for each in (tensor, plain[name]))
        if tensor.shape != plain[name].shape or not (ours - theirs).norm() <= _ROUGHLY * theirs.norm():
            raise RuntimeError("its sizes do not fit together")


def _parts(name: str, value: Any) -> Iterator[tuple[str, Tensor]]:
    if isinstance(value, list | tuple):
        for index, each in enumerate(value):
            yield from _parts(f"{name}[{index}]", each)
    elif is_traceable_wrapper_subclass(value):
        for attribute in value.__tensor_flatten__()[0]:
            yield from _parts(f"{name}.{attribute}", getattr(value, attribute)) if "seqlen" not in attribute else ()
    elif isinstance(value, Tensor) and value.layout != torch.strided:
        yield f"{name}.to_dense()", value.detach().to_dense().cpu()
    elif isinstance(value, Tensor | int | float):
        yield name, torch.as_tensor(value).detach().cpu()


def _modes() -> object:
    autocast = [torch.is_autocast_enabled(device) for device in ("cpu", "cuda", "xpu", "mps")]
    return (
        autocast,
        torch.is_grad_enabled(),
        torch.is_inference_mode_enabled(),
        torch._C._are_functorch_transforms_active(),
    )
