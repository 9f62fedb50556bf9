"""Lists the changes to a script that may avoid its fault, narrowest first, each with what it means for the user."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from torchglass.reduction.trials import Trials
from torchglass.reproduction import syntax
from torchglass.reproduction.operations import Name, Operation
from torchglass.reproduction.script import Script, Snippet
from torchglass.rules.workarounds import LOWERING, backends_before, falling_back, options_for


class Workaround(NamedTuple):
    advice: str
    script: Script
    code: tuple[str, ...] = ()
    """The lines that the advice introduces."""

    def lines(self, introduction: str) -> list[str]:
        return [f"{introduction}: {self.advice}", *(f"    {line}" for line in self.code)]


def first_that_works(trials: Trials, script: Script) -> Workaround | None:
    """Return None also if the script, which has the program's backend, does not fail without any."""

    def works(changed: Script) -> bool:
        # One that avoids a crash must not give a wrong result in its place.
        return trials.run(changed).passes and trials.run(changed.but(compares=True)).kind is None

    return (
        next((each for each in _workarounds(script) if works(each.script)), None) if trials.run(script).kind else None
    )


def _workarounds(script: Script) -> Iterator[Workaround]:
    for options in options_for(script.backend_name):
        changed = script.but(arguments=(*script.arguments, f"options={options}"))
        yield Workaround(f"pass options={options} to torch.compile", changed)
    if script.backend_name == "inductor":
        yield from _with_a_fallback(script)
    yield from _with_a_break(script)
    yield from _with_a_function_uncompiled(script)
    for name in backends_before(script.backend_name):
        yield Workaround(f'pass backend="{name}" to torch.compile', script.with_backend(name))


def _with_a_fallback(script: Script) -> Iterator[Workaround]:
    for op in dict.fromkeys(op for each in script.operations for op in each.behaviour.operators):
        lines = f"import {LOWERING}", *falling_back(op)
        changed = script.but(settings=(*script.settings, *map(Snippet, lines)))
        yield Workaround(f"have Inductor call PyTorch's own {op}. Before compiling, run:", changed, lines)


def _with_a_break(script: Script) -> Iterator[Workaround]:
    operations, cut = script.operations, Operation("_", "torch._dynamo.graph_break")
    for index, operation in enumerate(operations):
        if index and operation.origin not in (operations[index - 1].origin, ""):
            changed = script.but(operations=(*operations[:index], cut, *operations[index:]))
            yield Workaround(f"put torch._dynamo.graph_break() before {operation.origin}", changed)


def _with_a_function_uncompiled(script: Script) -> Iterator[Workaround]:
    def owner(operation: Operation) -> str:
        return operation.function.rpartition(":")[0]

    for function, named in {owner(each): each.function for each in script.operations if each.function}.items():
        operations, definitions = list(script.operations), dict(script.definitions)
        for index, each in enumerate(operations):
            if owner(each) == function:
                result = syntax.Statement("return" if each.syntax == "statement" else f"return {each.name}")
                text = syntax.function(helper := f"uncompiled_{index}", each.operands, [each.statement, result])
                definitions[helper] = Snippet(f"@torch.compiler.disable\n{text}", each.needs)
                arguments, needs = tuple(map(Name, each.operands)), frozenset([helper])
                operations[index] = Operation(each.name, helper, arguments, needs=needs, behaviour=each.behaviour)
        changed = script.but(operations=tuple(operations), definitions=definitions)
        yield Workaround(f"put @torch.compiler.disable on {named}", changed)
