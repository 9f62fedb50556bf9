"""Lists the changes to a script that may get round its fault, narrowest first, each with what it means for the user."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Mapping, Sequence

from torchglass.dynamo.private import find
from torchglass.experiments.ways_round import backends_before, options_for
from torchglass.reduction.script import Script, Statement

_Way = tuple[str, Script]
_NO_CACHE = "torch._functorch.config.enable_autograd_cache = False"
"""The key of that cache does not depend on the decompositions."""


def ways_round(script: Script, operators: Mapping[str, Sequence[object]]) -> Iterator[_Way]:
    """`operators` has the ATen operators that each statement runs."""
    backend = script.backend.strip('"')
    for options in options_for(backend):
        yield (
            f"pass options={options} to torch.compile",
            script.but(arguments=(*script.arguments, f"options={options}")),
        )
    if backend == "inductor":
        yield from _without_a_decomposition(script, operators)
    yield from _with_a_break(script)
    yield from _with_a_function_uncompiled(script)
    for name in backends_before(backend):
        yield f'pass backend="{name}" to torch.compile', script.but(backend=f'"{name}"')


def _without_a_decomposition(script: Script, operators: Mapping[str, Sequence[object]]) -> Iterator[_Way]:
    used = dict.fromkeys(op for statement in script.statements for op in operators.get(statement.name, ()))
    for op in (op for op in used if op in find("_inductor.decomposition:decompositions")):
        lines = (
            "from torch._inductor.decomposition import decompositions",
            "from torch._inductor.lowering import constrain_to_fx_strides, make_fallback",
            f"del decompositions[torch.ops.{op}]",
            # Inductor would fall back by itself, but where the variable CI is set it raises instead.
            f"make_fallback(torch.ops.{op}, constrain_to_fx_strides, warn=False)",
            _NO_CACHE,
        )
        yield f"before compiling, run: {'; '.join(lines)}", script.but(settings=(*script.settings, *lines))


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
