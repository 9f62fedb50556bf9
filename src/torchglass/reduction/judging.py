"""Runs a script eagerly and compiled, in a trial's process, and compares the two."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import is_traceable_wrapper_subclass

from torchglass import tensors
from torchglass.reduction import verdicts, writing
from torchglass.reduction.verdicts import Verdict
from torchglass.reduction.workspace import Workspace
from torchglass.reproduction import listing, stages
from torchglass.reproduction.baseline import ROUGHLY, Baseline, HonestRun
from torchglass.reproduction.script import Script
from torchglass.reproduction.state import Modes, are_same, generator_states, inductor_settings

Results = dict[str, Tensor]
"""On the host, each under the expression for it in the script."""


class _Runs:
    def __init__(self, workspace: Workspace, script: Script) -> None:
        self.script, self.scope = script, workspace.scope(script, writing.for_a_trial(script))
        self.function, self._run = (self.scope[name] for name in listing.names_of(script))

    def results(self, function: Callable[..., Any], call: int = 0) -> Results:
        returned = self._run(function, call) if self.script.calls > 1 else self._run(function)
        return {name: part for key, value in returned.items() for name, part in _parts(key, value)}

    def eager(self, call: int = 0) -> Results:
        before = Modes.now(self.script.devices)
        results = self.results(self.function, call)
        if Modes.now(self.script.devices) != before or torch._C._are_functorch_transforms_active():
            raise RuntimeError("the graph leaves autocast, gradients or a transform switched on or off")
        return results


def trial(workspace: Workspace, script: Script, checks_sizes: bool = False) -> Iterator[Verdict]:
    """Yield verdicts. The last counts, and each before it says whether a crash now would be the compiler's."""
    return _judge(_Runs(workspace, script), script.backend.code, checks_sizes)


def trial_of_plan(workspace: Workspace, script: Script, plan: stages.Plan) -> Iterator[tuple[Verdict, stages.Attempt]]:
    # Not at the top: most trials never need Inductor.
    from torchglass.reproduction.partial_compile import PartialCompile

    runs, build = _Runs(workspace, script), PartialCompile(plan)
    runs.scope["_by_plan"] = build.backend
    with build.in_force(inductor_settings()):
        yield from ((verdict, build.attempt(False)) for verdict in _judge(runs, "_by_plan", False))


def _judge(runs: _Runs, backend: str, checks_sizes: bool) -> Iterator[Verdict]:
    script, compiled, doubt = runs.script, None, ""
    for call in range(script.calls):
        yield Verdict(False)
        expected, state = runs.eager(call), generator_states(script.devices)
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
        if script.compares and script.draws and not are_same(state, generator_states(script.devices)):
            yield Verdict(False, output="the backend draws other random numbers than eager does")
            return
        if script.compares:
            if (verdict := _compared(actual, expected, functools.partial(runs.eager, call))).kind:
                yield verdict
                return
            doubt = doubt or verdict.output
    yield Verdict(True, output=doubt)


def _compared(actual: Results, expected: Results, run_eagerly: Callable[[], Results]) -> Verdict:
    disputed = [name for name in expected if name not in actual or not tensors.are_equal(actual[name], expected[name])]

    def rerun(seed: int) -> Results:
        with HonestRun(seed) as run:
            results = run_eagerly()
        return {name: run.exact(results[name]) for name in disputed if name in results}

    baseline = Baseline(rerun)
    # A gradient of None is the same as one of zeros.
    for name in disputed:
        eager, is_missing = expected[name], name not in actual
        ours = torch.zeros_like(eager) if is_missing else actual[name]
        found = baseline.difference(name, ours, eager)
        if is_missing and (found or ".grad" not in name):
            assertion = f'assert actual is not None, "{name} is None under torch.compile"'
            return verdicts.of_mismatch(verdicts.MISSING, name, "it is None, where eager has a tensor", assertion)
        if found:
            kind = verdicts.WRONG if (ours.shape, ours.dtype) == (eager.shape, eager.dtype) else verdicts.WRONG_FORM
            return verdicts.of_mismatch(kind, name, found.how, listing.assertion(found.allowed), found.relative)
    for name in (name for name in actual if name not in expected and name.endswith(".grad") and actual[name].any()):
        assertion = f'assert actual is None or not actual.any(), "{name} is None only without torch.compile"'
        return verdicts.of_mismatch(verdicts.SURPLUS, name, "it is a tensor, where eager has None", assertion)
    return Verdict(True, output=baseline.doubt or "")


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
        if tensor.shape != plain[name].shape or not (ours - theirs).norm() <= ROUGHLY * theirs.norm():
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
