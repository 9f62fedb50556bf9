"""Which steps `--pipeline` asks for."""

from __future__ import annotations

import enum
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from torchglass.pipeline.errors import OptionError, unknown

Builtin = enum.Enum("Builtin", ["parse", "resolve", "infer", "specialize", "opt", "cconv", "codegen"])


@dataclass(frozen=True)
class Custom:
    """A step or a pass of the user's."""

    name: str
    function: Callable[..., Any]


Step = Builtin | Custom


def up_to(last: Builtin) -> list[Step]:
    return [step for step in Builtin if step.value <= last.value]


def select(items: Sequence[object], default: Sequence[object]) -> list[Step]:
    """Each item is a step, its name, `!name` or `-name`. Unless they begin at the beginning, they edit `default`."""
    edits_default = not any(isinstance(item, Builtin) or (isinstance(item, str) and item[:1] != "-") for item in items)
    chosen = _expand(default) if edits_default else []
    last = [chosen.pop()] if chosen[-1:] == [Builtin.codegen] else []
    left_out = {_builtin(item[1:]) for item in items if isinstance(item, str) and item[:1] == "-"}
    chosen = [step for step in [*chosen, *_expand(items), *last] if step not in left_out]
    if chosen[:1] != [Builtin.parse]:
        wanted = [step.name for step in chosen if isinstance(step, Builtin) and Builtin.parse not in left_out]
        advice = f" For all the steps up to {wanted[-1]}, write '!{wanted[-1]}'." if wanted else ""
        raise OptionError(f"a pipeline starts with 'parse', which makes the graph.{advice}")
    if Builtin.parse in chosen[1:]:
        raise OptionError("'parse' makes the graph, so it can only be the first step. Name it once.")
    if Builtin.codegen in chosen[:-1]:
        raise OptionError(f"{chosen[-1].name!r} cannot follow 'codegen', which leaves no graph. Put it earlier.")
    return chosen


def custom(function: object, kind: str, name: str = "") -> Custom:
    if isinstance(function, Custom):
        return function
    if not callable(function):
        raise OptionError(f"{name or function!r} is no {kind}. Name a function that takes a torch.fx.GraphModule.")
    return Custom(name or getattr(function, "__name__", type(function).__name__), function)


def _expand(items: Sequence[object]) -> list[Step]:
    steps: list[Step] = []
    for item in items:
        if not isinstance(item, str):
            steps.append(item if isinstance(item, Builtin) else custom(item, "step"))
        elif item.startswith("!"):
            steps += [step for step in up_to(_builtin(item[1:])) if step not in steps]
        elif not item.startswith("-"):
            steps.append(_builtin(item))
    return steps


def _builtin(name: str) -> Builtin:
    names = Builtin.__members__
    if (step := names.get(name.strip().lower())) is None:
        raise unknown("step", name.strip(), names, f"The steps are {', '.join(names)}, and your own as MODULE:NAME.")
    return step
