"""Lists the changes to a script that may avoid its fault, narrowest first, each with what it means for the user."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Mapping, Sequence

from torch._ops import OpOverload

from torchglass.reduction.script import Script, Statement
from torchglass.rules.workarounds import LOWERING, backends_before, falling_back, options_for

_Way = tuple[str, Script]


def workarounds(script: Script, operators: Mapping[str, Sequence[object]]) -> Iterator[_Way]:
    """`operators` has the ATen operators that each statement runs."""
    backend = script.backend.strip('"')
    for options in options_for(backend):
        yield (
            f"pass options={options} to torch.compile",
            script.but(arguments=(*script.arguments, f"options={options}")),
        )
    if backend == "inductor":
        yield from _with_a_fallback(script, operators)
    yield from _with_a_break(script)
    yield from _with_a_function_uncompiled(script)
    for name in backends_before(backend):
        yield f'pass backend="{name}" to torch.compile', script.but(backend=f'"{name}"')


def _with_a_fallback(script: Script, operators: Mapping[str, Sequence[object]]) -> Iterator[_Way]:
    for op in dict.fromkeys(op for statement in script.statements for op in operators.get(statement.name, ())):
        if isinstance(op, OpOverload) and not (op.is_view or op._schema.is_mutable):
            lines = f"import {LOWERING}", *falling_back(str(op))
            way = f"have Inductor call PyTorch's own {op}. Before compiling, run: {'; '.join(lines)}"
            yield way, script.but(settings=(*script.settings, *lines))


def _with_a_break(script: Script) -> Iterator[_Way]:
    statements = script.statements
    for index, statement in enumerate(statements):
        if index and statement.origin != statements[index - 1].origin:
            cut = (*statements[:index], Statement("_", "torch._dynamo.graph_break()"), *statements[index:])
            yield f"put torch._dynamo.graph_break() before {statement.origin}", script.but(statements=cut)


def _with_a_function_uncompiled(script: Script) -> Iterator[_Way]:
    def owner(statement: Statement) -> str:
        return statement.function.rpartition(":")[0]

    for function, named in {owner(each): each.function for each in script.statements if each.function}.items():
        statements, definitions = list(script.statements), dict(script.definitions)
        for index, statement in enumerate(statements):
            if owner(statement) == function:
                call = f"{(helper := f'uncompiled_{index}')}({', '.join(sorted(statement.names))})"
                definitions[helper] = (
                    f"@torch.compiler.disable\ndef {call}:\n    {statement.code}\n    return {statement.name}"
                )
                statements[index] = dataclasses.replace(statement, code=f"{statement.name} = {call}")
        changed = script.but(statements=tuple(statements), definitions=definitions)
        yield f"put @torch.compiler.disable on {named}", changed
