"""This pass makes tensors smaller. A size changes everywhere at once: in shapes, in arguments and in indices."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Iterator, Mapping
from typing import Any

from torchglass.reduction.shrinker import Shrinker
from torchglass.reproduction.inputs import Input, Listed, Plain, Random, Stored, TensorInput, View
from torchglass.reproduction.script import Script

_SMALL = (2, 4, 16)
"""Not 1, which broadcasts, and which the compiler treats in its own way."""
_ENDS = ((False, False), (True, True), (False, True), (True, False))
"""Whether the even dimensions, and the odd ones, keep their last elements in place of their first."""


def shrink_sizes(shrinker: Shrinker) -> None:
    """First scale each size with its multiples, which keeps the four gates of an LSTM, and then each one alone."""
    script = shrinker.script
    shrinker.first_of(_variants(script, {size: 2 for size in _sizes(script) if size > 2}), checks_sizes=True)
    for has_multiples in (True, False):
        done: set[int] = set()
        while left := _sizes(shrinker.script) - done:
            done.add(size := min(left) if has_multiples else max(left))
            for new in (*(each for each in _SMALL if each < size), *_half(shrinker.script, size)):
                related = (each for each in _sizes(shrinker.script) if each % size == 0)
                sizes = {each: each // size * new for each in related} if has_multiples else {size: new}
                if shrinker.first_of(_variants(shrinker.script, sizes), checks_sizes=True):
                    done |= {new} if new in _SMALL else set()
                    break


def _half(script: Script, size: int) -> list[int]:
    """Halving searches for the few real values that matter, and for the size at which a fault begins."""
    has_real_values = any(isinstance(each, Stored | Listed) for each in script.inputs.values())
    return [(size + 1) // 2] if size > 4 and (has_real_values or size > 2 * _SMALL[-1]) else []


def _sizes(script: Script) -> set[int]:
    """Return those of the inputs, and their factors among the arguments, as when a view splits a dimension."""
    sizes = {
        size for each in script.inputs.values() if isinstance(each, TensorInput) for size in each.shape if size > 2
    }
    integers = {each for op in script.operations for each in op.leaves if type(each) is int and each > 2}
    return sizes | {each for each in integers if any(size % each == 0 for size in sizes)}


def _variants(script: Script, sizes: Mapping[int, int]) -> Iterator[Script]:
    """An integer among the arguments may be that size, or something else. Real values may matter at either end."""

    def argument(each: Any) -> Any:
        return sizes.get(each, each) if type(each) is int else each

    changed = tuple(each.mapped(argument) for each in script.operations)
    for ends, operations in itertools.product(_ENDS, (changed, script.operations)) if sizes else ():
        inputs = {name: _resized(each, sizes, ends) for name, each in script.inputs.items()}
        yield script.but(operations=operations, inputs=inputs | _packed(script, inputs))


def _resized(given: Input, sizes: Mapping[int, int], ends: tuple[bool, bool]) -> Input:
    if isinstance(given, Plain) and given.number is not None and given.number in sizes:
        return Plain(expression=str(sizes[given.number]), number=sizes[given.number])
    if not isinstance(given, TensorInput):
        return given
    shape = tuple(sizes.get(size, size) for size in given.shape)
    starts = [old - new if end else 0 for old, new, end in zip(given.shape, shape, itertools.cycle(ends))]
    if isinstance(given, Stored):
        return given.but(shape=shape, offset=given.offset + sum(map(operator.mul, starts, given.strides)))
    if isinstance(given, Listed):
        return given.but(shape=shape, values=_corner(given.values, starts, shape))
    holders = [size for size in sizes if isinstance(given, Random) and size > given.high]
    if isinstance(given, Random) and holders and not (given.dtype.is_floating_point or given.dtype.is_complex):
        last = sizes[min(holders)] - 1  # These may be indices into the smallest size that held them.
        return given.but(shape=shape, low=min(given.low, last), high=min(given.high, last))
    return given.but(shape=shape)


def _corner(values: Any, starts: list[int], shape: tuple[int, ...]) -> Any:
    if not shape:
        return values
    return [_corner(each, starts[1:], shape[1:]) for each in values[starts[0] : starts[0] + shape[0]]]


def _packed(script: Script, resized: Mapping[str, Input]) -> dict[str, Input]:
    """Where a view only permutes random numbers that are its own, keep it without gaps."""
    bases, packed = [part for each in script.inputs.values() for part in each.parts], dict[str, Input]()
    for name, view in script.inputs.items():
        if isinstance(view, View) and isinstance(new := resized[name], View) and bases.count(view.base) == 1:
            base = script.inputs[view.base]
            if isinstance(base, Random) and base.shape == (math.prod(view.shape),):
                packed[view.base] = base.but(shape=(math.prod(new.shape),))
                packed[name] = new.but(strides=_dense_strides(new.shape, view.strides))
    return packed


def _dense_strides(shape: tuple[int, ...], like: tuple[int, ...]) -> tuple[int, ...]:
    """Return strides that leave no gaps, with the dimensions in the same order as `like` has them."""
    strides, step = [0] * len(shape), 1
    for axis in sorted(range(len(shape)), key=lambda axis: (like[axis], -axis)):
        strides[axis], step = step, step * shape[axis]
    return tuple(strides)
