"""These passes replace real inputs by what a script can spell, so that it needs no data file."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from torchglass import tensors
from torchglass.reduction.shrinker import Shrinker
from torchglass.reduction.store import InputStore
from torchglass.reproduction.inputs import Distinct, Input, Listed, Random, Stored, Wrapper
from torchglass.reproduction.script import Script

_MOST_LITERALS = 64
_DIGITS = (1, 3, 9, 17)
_LARGEST_PERMUTATION = 2**24


def unwrap_subclasses(shrinker: Shrinker) -> None:
    """Replace the tensors of subclasses by plain ones: all at once, since the two may not mix, or else singly."""

    def unwrapped(*names: str) -> Script:
        script, plain = shrinker.script, dict[str, Input]()
        for name in names:
            if isinstance(wrapper := script.inputs.get(name), Wrapper) and -1 not in wrapper.shape:
                low, high = (-math.inf, math.inf) if wrapper.dtype.is_floating_point else (0, 1)
                plain[name] = wrapper.as_a(Random, low=low, high=high)
        return script.with_inputs(plain)

    names = list(shrinker.script.inputs)
    if not shrinker.attempt(unwrapped(*names)):
        for name in names:
            shrinker.attempt(unwrapped(name))


def use_random_values(shrinker: Shrinker) -> None:
    """Try all inputs at once, then with the strides and the sharing that they had, and then each alone."""
    store = shrinker.trials.workspace.store

    def randomised(script: Script) -> Script:
        return script.with_inputs({name: next(_random(each, store)) for name, each in script.stored.items()})

    if shrinker.first_of(randomised(each) for each in (shrinker.script, _with_views(shrinker.script))):
        return
    for name, stored in shrinker.script.stored.items():
        shrinker.first_of(shrinker.script.with_inputs({name: each}) for each in _random(stored, store))


def spell_values(shrinker: Shrinker) -> None:
    """List the values that are left, with as few digits as will do. Of what stays in a file, keep only the elements."""
    store = shrinker.trials.workspace.store

    def spell(name: str, stored: Stored) -> bool:
        return shrinker.first_of(shrinker.script.with_inputs({name: each}) for each in _listed(stored, store))

    for name, stored in shrinker.script.stored.items():
        if not spell(name, stored) and stored.room != math.prod(stored.shape):
            compact = store.put(store.read(stored).clone(memory_format=torch.contiguous_format))
            shrinker.attempt(
                shrinker.script.with_inputs(
                    {name: compact.but(device=stored.device, requires_grad=stored.requires_grad)}
                )
            )
    if shrinker.attempt(_with_views(shrinker.script)):
        for name, stored in shrinker.script.stored.items():
            spell(name, stored)


def _with_views(script: Script) -> Script:
    """Make each input whose layout is unusual a view of its whole storage, which can then be replaced by itself."""
    memories = [(each.digest, each.memory, each.dtype) for each in script.stored.values()]
    bases, changed = dict[object, str](), dict[str, Input]()
    for (name, each), memory in zip(script.stored.items(), memories, strict=True):
        is_usual = (
            each.room == math.prod(each.shape) and each.strides == torch.empty(each.shape, device="meta").stride()
        )
        if (not is_usual or memories.count(memory) > 1) and not (each.is_conj or each.is_neg):
            base = bases.setdefault(memory, script.unused_name(f"{name}_memory"))
            changed[base], changed[name] = each.as_view(base)
    return script.with_inputs(changed)


def _random(stored: Stored, store: InputStore) -> Iterator[Random]:
    """Yield random numbers that may do in the place of a tensor, the plainest first."""
    in_range = stored.in_range_of(values := store.read(stored))
    if tensors.is_inexact(values):
        yield in_range.but(low=0, high=1) if in_range.low >= 0 else in_range.but(low=-math.inf, high=math.inf)
    elif 0 <= in_range.low < in_range.high < _LARGEST_PERMUTATION and _are_distinct_indices(values):
        in_range = stored.as_a(Distinct, low=0, high=in_range.high)
    yield in_range


def _are_distinct_indices(values: Tensor) -> bool:
    return values.dtype in (torch.int32, torch.int64) and len(torch.unique(values)) == values.numel()


def _listed(stored: Stored, store: InputStore) -> Iterator[Listed]:
    if 0 < math.prod(stored.shape) <= _MOST_LITERALS:
        values: Tensor = tensors.computable(store.read(stored)).resolve_conj().resolve_neg()
        for digits in _DIGITS if values.dtype == torch.float64 else _DIGITS[:-1]:
            yield stored.as_a(Listed, values=_rounded(values.tolist(), digits))


def _rounded(values: Any, digits: int) -> Any:
    return tensors.mapped(float, lambda each: float(f"{each:.{digits}g}"), values)
