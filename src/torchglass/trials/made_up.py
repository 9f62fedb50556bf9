"""Tries patched code on inputs that are made from a saved call, and that the program itself did not give it."""

from __future__ import annotations

import builtins
import contextlib
import math
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils import _pytree as pytree

from torchglass.dump.text import one_line
from torchglass.profiling import clock
from torchglass.trials.checking import Referee
from torchglass.trials.compiled import CompiledFunction, compiled_apart
from torchglass.trials.requests import PROBE, Branch, MadeUp
from torchglass.trials.saved_call import Candidate, SavedCall
from torchglass.trials.state import Unrepeatable
from torchglass.trials.time_limit import TimeIsUp, time_limit

_SECONDS = 20
"""For one function. What is left over is not tried."""
_MOST_SEARCHED = 48
_MOST_SHOWN = 12
_Change = Callable[[Tensor], Tensor]


class Input(NamedTuple):
    name: str
    change: _Change
    only: int | None = None
    """The one tensor that is changed, by its position among the arguments' tensors."""
    is_alike: bool = True
    """Whether it has the call's sizes and dtypes, so that the compiled code serves it."""
    may_raise: bool = False
    """Whether programs seldom meet it, so that an unsafe edit may refuse it."""


def _floats(change: _Change) -> _Change:
    return lambda tensor: change(tensor) if tensor.is_floating_point() else tensor


def _shuffled(tensor: Tensor) -> Tensor:
    order = torch.randperm(tensor.numel(), generator=torch.Generator().manual_seed(0), device="cpu")
    return tensor.flatten()[order.to(tensor.device)].view(tensor.shape)


def _with_some(value: float) -> _Change:
    return _floats(
        lambda each: each.masked_fill(torch.arange(each.numel(), device=each.device).view(each.shape) % 3 == 0, value)
    )


def _negated(tensor: Tensor) -> Tensor:
    # A negative index would end a GPU's context.
    return ~tensor if tensor.dtype == torch.bool else -tensor if tensor.is_floating_point() or tensor.is_cpu else tensor


def _filled(value: float) -> _Change:
    def change(tensor: Tensor) -> Tensor:
        if tensor.is_floating_point():
            return torch.full_like(tensor, value, dtype=torch.float64).to(tensor.dtype)
        return (
            torch.full_like(tensor, int(value)) if value in (0, 1) or (tensor.is_cpu and 0 <= value < 128) else tensor
        )

    return change


_USUAL = (
    Input("zeros", torch.zeros_like),
    Input("negated values", _negated),
    Input("NaN", _with_some(math.nan)),
    Input("shuffled values", _shuffled),
    Input("large values", _floats(lambda each: each * 1000)),
)


def _of_other_forms(tensors: Sequence[Tensor]) -> Iterator[Input]:
    rows = next((len(each) for each in tensors if each.dim()), None)

    def resized(size: int) -> _Change:
        return lambda each: torch.cat([each, each])[:size] if each.dim() and len(each) == rows else each

    if rows:
        yield Input(f"{rows + 1} rows", resized(rows + 1), is_alike=False)
        yield Input("no rows", resized(0), is_alike=False, may_raise=True)
    if dtype := next((each.dtype for each in tensors if each.is_floating_point()), None):
        other = torch.float32 if dtype != torch.float32 else torch.float64
        yield Input(
            str(other).removeprefix("torch."), _floats(lambda each: each.to(other)), is_alike=False, may_raise=True
        )


def _for_other_sides(branches: Sequence[Branch], count: int) -> Iterator[Input]:
    numbers = {
        value for each in branches for number in each.numbers for value in (number, number + 1, number - 1, 2 * number)
    }
    changes = {f"all {value:g}": _filled(value) for value in (1, *sorted(numbers))}
    changes |= {"infinities": _with_some(math.inf), "tiny values": _floats(lambda each: each * 1e-6)}
    changes |= {
        "very large values": _floats(lambda each: each * 1e6 + 1),
        "values above zero": _floats(lambda each: each.abs() + 1),
    }
    yield from (Input(name, change) for name, change in changes.items())
    changes |= {each.name: each.change for each in _USUAL}
    for position in range(count) if count > 1 else ():
        yield from (Input(f"{name} in tensor {position + 1}", change, position) for name, change in changes.items())


class Inventor:
    """Makes up inputs for the calls of one version of the program, and notes the sides that the original takes."""

    def __init__(
        self, branches: Sequence[Branch], original: Callable[[], contextlib.AbstractContextManager[None]]
    ) -> None:
        """Under `original`, the original code runs eagerly, and calls `PROBE` at each of the branches."""
        self._branches, self._original = branches, original
        self._taken: set[tuple[int, bool]] = set()
        self.sides: set[tuple[int, bool]] = set()
        """The branches and outcomes for which the two versions have been compared."""

    def results(self, function: CompiledFunction, saved: SavedCall) -> Iterator[MadeUp]:
        leaves = pytree.tree_leaves((saved.args, saved.kwargs))
        tensors = [each for each in leaves if _is_plain(each)]
        began, is_first = time.monotonic(), True
        searched = [
            each for each, _ in zip(_for_other_sides(self._branches, len(tensors)), range(_MOST_SEARCHED), strict=False)
        ]
        for made in (
            Input("", lambda each: each),
            *((*_USUAL, *_of_other_forms(tensors), *searched) if tensors else ()),
        ):
            is_searched = made in searched
            if time.monotonic() - began > _SECONDS or (is_searched and len(self.sides) == 2 * len(self._branches)):
                return
            self._taken = set()
            result = self._result(function, saved, made, is_searched, is_first)
            self.sides |= self._taken if result or is_first else set()
            if result:
                yield result
            is_first = False

    def _result(
        self, function: CompiledFunction, saved: SavedCall, made: Input, is_searched: bool, is_own: bool
    ) -> MadeUp | None:
        saved.state.restore()
        if (arguments := _changed(saved, made)) is None and not is_own:
            return None
        with saved.modes.entered():
            call = SavedCall(saved.target, *(arguments or (saved.args, saved.kwargs)), saved.store.folder)
        call.differentiated = function.differentiated or ()
        try:
            with time_limit(_SECONDS):  # A loop that waits for convergence may never end on NaN.
                referee = Referee(call, Candidate(saved.target, self._probed))
            if is_own or (is_searched and self._taken <= self.sides):
                return None
            patched = Candidate(
                function.wrapper if made.is_alike else compiled_apart(saved.target, backend="eager", dynamic=False)
            )
            outcome, how = self._judged(referee, patched, function, made)
        except (Unrepeatable, TimeIsUp):
            return None
        finally:
            call.state.restore()
        shown = _shown(call) if outcome not in (MadeUp.AGREES, MadeUp.BOTH_RAISE) else ""
        return MadeUp(function.place.function, made.name, outcome, how, shown, made.may_raise) if outcome else None

    def _judged(self, referee: Referee, patched: Candidate, function: CompiledFunction, made: Input) -> tuple[str, str]:
        if referee.error:
            # The function does not take such an input. On a GPU, an assert that fails would also end the context.
            if not made.is_alike or clock.devices_of(tensor for _, tensor in referee.call.state.tensors):
                return "", ""
            return (
                (MadeUp.BOTH_RAISE, "")
                if referee.call.run(patched, only=()).error
                else (MadeUp.DOES_NOT_RAISE, referee.error)
            )
        verdict = referee.verdict(patched, function.drawing_like_eager if function.context else None)
        if referee.candidates_error:
            return MadeUp.RAISES, referee.candidates_error
        if verdict.difference:
            return MadeUp.DIFFERS, f"{verdict.difference[0].words}: {verdict.difference[1]}"
        return "" if verdict.limit else MadeUp.AGREES, ""

    @contextlib.contextmanager
    def _probed(self) -> Iterator[None]:
        def probe(test: object, branch: int) -> bool:
            self._taken.add((branch, outcome := bool(test)))
            return outcome

        setattr(builtins, PROBE, probe)
        with self._original():
            yield


def _is_plain(value: object) -> bool:
    return type(value) is Tensor and value.layout == torch.strided and not value.is_nested and not value.is_meta


def _changed(saved: SavedCall, made: Input) -> tuple[tuple[Any, ...], dict[str, Any]] | None:
    """Return the arguments with other tensors, or None if that changes nothing."""
    leaves, structure = pytree.tree_flatten((saved.args, saved.kwargs))
    tensors = list({id(each): each for each in leaves if _is_plain(each)}.values())
    new = {}
    with torch.no_grad():
        for position, old in enumerate(tensors):
            tensor = made.change(old) if made.only in (None, position) else old
            if tensor.shape != old.shape or tensor.dtype != old.dtype or not torch.equal(tensor, old):
                # With other strides it would be compiled again.
                tensor = torch.empty_like(old).copy_(tensor) if made.is_alike else tensor.clone()
                new[id(old)] = tensor.requires_grad_(old.requires_grad)
    arguments: tuple[tuple[Any, ...], dict[str, Any]] = pytree.tree_unflatten(
        [new.get(id(each), each) for each in leaves], structure
    )
    return arguments if new else None


def _shown(call: SavedCall) -> str:
    def spelled(value: object) -> str:
        if not isinstance(value, Tensor):
            return repr(value) if type(value) in (bool, int, float, type(None)) else f"a {type(value).__name__}"
        if _is_plain(value) and value.numel() <= _MOST_SHOWN:
            return f"torch.tensor({value.tolist()}, dtype={value.dtype})"
        return f"a {value.dtype} tensor of shape {list(value.shape)}"

    return one_line(
        ", ".join([*map(spelled, call.args), *(f"{name}={spelled(each)}" for name, each in call.kwargs.items())]), 400
    )
