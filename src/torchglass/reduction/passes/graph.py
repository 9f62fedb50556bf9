"""These passes take operations and outputs out of the graph."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection

from torchglass.reduction.shrinker import Shrinker
from torchglass.reduction.trials import CannotTry
from torchglass.reproduction.operations import Operation
from torchglass.reproduction.script import Script

_RETURNABLE = ("tensor", "tensors", "number")
_LOADABLE = ("tensor", "number", "shape")


def cut_operations(shrinker: Shrinker) -> None:
    """Cut out halves, then quarters, down to single operations. What the rest needs of them becomes an input."""
    size = len(shrinker.script.operations)
    while size > 1:
        names = [each.name for each in shrinker.script.operations]
        size = (min(size, len(names)) + 1) // 2
        for end in range(len(names), 0, -size):
            _cut(shrinker, names[max(0, end - size) : end])


def cut_switches(shrinker: Shrinker) -> None:
    """Cut out two operations that turn something on and off again, such as autocast. Neither can go alone."""
    switches = [each for each in shrinker.script.operations if not each.behaviour.writes and _is_switch(each)]
    _cut(shrinker, [each.name for each in switches])
    for index, first in reversed(list(enumerate(switches))):
        left = {each.name for each in shrinker.script.operations}
        later = [each for each in switches[index + 1 :] if each.name in left]
        partners = [each for each in later if first.name in each.operands or each.template == first.template]
        for second in (*partners[:1], *later[:1]) if first.name in left else ():
            _cut(shrinker, [first.name, second.name])


def _is_switch(operation: Operation) -> bool:
    """Some return the level that they have entered, which is a number that comes from no other value."""
    returns = operation.behaviour.returns
    return returns == "other" or (returns == "number" and not operation.operands)


def bypass_operations(shrinker: Shrinker) -> None:
    """Connect an operation's users to one of its operands. That removes a link from the middle of a chain."""
    for name in [each.name for each in reversed(shrinker.script.operations)]:
        script = shrinker.script
        forms = {each.name: each.behaviour.form for each in script.operations}
        operation = next(each for each in script.operations if each.name == name)
        alike = [each for each in operation.operands if forms[name] and forms.get(each) == forms[name]]
        if alike and name in script.used:
            rest = [each for each in script.operations if each is not operation]
            shrinker.attempt(_with_outputs(script.but(operations=tuple(rest)).renamed({name: alike[0]}), script))


def drop_outputs(shrinker: Shrinker) -> None:
    for name in shrinker.script.outputs:
        if name in shrinker.script.used or name in shrinker.script.inputs:
            outputs = tuple(each for each in shrinker.script.outputs if each != name)
            shrinker.attempt(shrinker.script.but(outputs=outputs).with_inputs({}))


def _cut(shrinker: Shrinker, names: Collection[str]) -> None:
    script = shrinker.script
    kept: list[Operation] = []
    first_users: dict[str, str] = {}
    for each in reversed(script.operations):
        if each.name not in names or (each.name in first_users and each.behaviour.returns not in _LOADABLE):
            kept.append(each)
            first_users |= dict.fromkeys(each.operands, each.name)
    if not 0 < len(kept) < len(script.operations):
        return
    wanted = defaultdict(list)
    for name in sorted(first_users.keys() - script.inputs.keys() - {each.name for each in kept}):
        wanted[first_users[name]].append(name)
    try:
        inputs, with_definitions = shrinker.trials.values(script, wanted)
    except CannotTry:
        return
    smaller = with_definitions.but(operations=tuple(reversed(kept)), inputs=script.inputs | inputs)
    shrinker.attempt(_with_outputs(smaller, script))


def _with_outputs(smaller: Script, before: Script) -> Script:
    """Return the values that have lost all their users, or else the compiler would drop what computes them."""
    own = {each.name: each.behaviour for each in smaller.operations}
    outputs = [name for name in smaller.outputs if name in own]
    orphans = (name for name in own if name in before.used and name not in smaller.used)
    outputs += [name for name in orphans if own[name].returns in _RETURNABLE and name not in outputs]
    return smaller.but(outputs=tuple(outputs)).with_inputs({})
