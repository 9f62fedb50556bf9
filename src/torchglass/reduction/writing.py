"""Writes a script as text: the one that the user gets, and the part of it that a trial runs."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import torch

from torchglass.numerics import scripts
from torchglass.numerics.scripts import Statement
from torchglass.reduction.inputs import Input, TensorInput
from torchglass.reduction.operations import Operation
from torchglass.reduction.output import DATA_PATH
from torchglass.reduction.script import Script, Setting

LOAD = "_load_inputs"
"""A trial gives its script a function of this name, so that no data file is written for it."""
_MOST_HELD = 30
"""A function with more operations frees each value after its last use, as the program may have to."""
_SAME_RANDOM = "torch._inductor.config.fallback_random = True"


class Check(NamedTuple):
    """The result that is wrong."""

    expression: str
    assertion: str
    """A statement about `actual` and `expected`, which fails."""


def for_a_trial(script: Script) -> str:
    """Return the definitions alone. `run` returns all that can be wrong, each under the expression for it."""
    results = ["outputs", *(name for name in script.parameters if isinstance(script.inputs[name], TensorInput))]
    results += [f"{leaf}.grad" for leaf in _leaves(script).values() if script.has_backward]
    return _definitions(script, f"{LOAD}()", f"{{{', '.join(f'{each!r}: {each}' for each in results)}}}")


def identity(script: Script) -> tuple[object, ...]:
    """Return what two scripts have in common if a trial cannot tell them apart."""
    stored = tuple(each.but(memory=0) for each in script.stored.values())
    return for_a_trial(script), compile_call(script), stored, script.calls, script.compares


def for_the_user(script: Script, check: Check | None) -> str:
    function, run = names_of(script)
    head = _definitions(script, f"torch.load({DATA_PATH.format(suffix='.pt')})", check.expression if check else "")
    compiled, seed = (compile_call(script), "") if script.calls == 1 else ("compiled", ", seed")
    lines = [f"{run}({function}{seed})", f"{run}({compiled}{seed})"]
    if check:
        lines = [f"expected = {lines[0]}", f"actual = {lines[1]}", check.assertion]
    if script.calls > 1:
        loop = f"for seed in range({script.calls}):"
        lines = [f"compiled = {compile_call(script)}", loop, *(f"    {line}" for line in lines)]
    return "\n".join([f"{head}\n", *lines, ""])


def names_of(script: Script) -> tuple[str, str]:
    """Return the names of the function that is compiled, and of the one that calls it."""
    function, run = (f"{name}_" if name in script.global_names else name for name in ("f", "run"))
    return function, run


def compile_call(script: Script, backend: str | None = None) -> str:
    arguments = [names_of(script)[0], f"backend={backend or script.backend.code}", *script.arguments]
    return f"torch.compile({', '.join(arguments)})"


def preamble(script: Script) -> str:
    """Return the imports, the definitions and the settings."""
    users: tuple[Setting | Operation | Input, ...] = (
        script.backend,
        *script.settings,
        *script.operations,
        *script.inputs.values(),
    )
    needed = [key for each in users for key in each.needs]
    for key in needed:
        needed += [each for each in getattr(script.definitions.get(key), "needs", ()) if each not in needed]
    definitions = [each for key, each in script.definitions.items() if key in needed and each.text]
    imports = ["import torch", *sorted(each.text for each in definitions if each.is_import)]
    settings = [each.code for each in script.settings]
    if script.default_dtype != torch.float32:
        settings.append(f"torch.set_default_dtype({script.default_dtype})")
    if script.compares and script.draws and script.backend_name not in ("eager", "aot_eager"):
        settings.append(_SAME_RANDOM)
    parts = ["\n".join(imports), *(each.text for each in definitions if not each.is_import), "\n".join(settings)]
    return "\n\n\n".join(filter(None, parts))


def making_inputs(script: Script, load: str) -> Iterator[str]:
    leaves = _leaves(script)
    if script.stored:
        yield f"saved = {load}"
    for name, each in script.inputs.items():
        code = each.code(name, script.default_dtype)
        yield f"{leaves[name]} = {code}.requires_grad_()" if name in leaves else f"{name} = {code}"
        if leaves.get(name, name) != name:
            yield f"{name} = {leaves[name]}.clone()"


def _leaves(script: Script) -> dict[str, str]:
    """Return the name of the leaf for each input that needs a gradient. A leaf may not be written to."""
    written = script.written
    learners = (name for name, each in script.inputs.items() if each.requires_grad)
    return {name: script.unused_name(f"{name}_leaf") if name in written else name for name in learners}


def _statements(script: Script) -> Iterator[Statement]:
    last_uses = script.last_uses() if len(script.operations) > _MOST_HELD else {}
    for each in script.operations:
        freed = [name for name in last_uses.get(each.name, ()) if name not in script.inputs]
        yield (
            each.statement._replace(code=f"{each.statement.code}; del {', '.join(freed)}") if freed else each.statement
        )


def _definitions(script: Script, load: str, result: str) -> str:
    (function, run), returns = names_of(script), {each.name: each.behaviour.returns for each in script.operations}
    outputs = ", ".join(f"*{name}" if returns.get(name) == "tensors" else name for name in script.outputs)
    body = [*_statements(script), Statement(f"return [{outputs}]")]
    lines = [f"torch.manual_seed({'seed' if script.calls > 1 else 0})", *making_inputs(script, load)]
    call = f"outputs = {script.unused_name('function')}({', '.join(script.parameters)})"
    lines.append(f"with {', '.join(script.contexts)}:\n    {call}" if script.contexts else call)
    if script.has_backward and _leaves(script):
        has_numbers = any(returns.get(name) == "number" for name in script.outputs)
        learns = "torch.is_tensor(y) and y.requires_grad" if has_numbers else "y.requires_grad"
        lines.append(f"losses = [(y * torch.randn(y.shape).to(y)).sum().real for y in outputs if {learns}]")
        lines.append("torch.autograd.backward(losses)")
    parameters = [script.unused_name("function"), *(["seed"] if script.calls > 1 else [])]
    runner = scripts.function(run, parameters, map(Statement, [*lines, *([f"return {result}"] if result else [])]))
    return "\n\n\n".join([preamble(script), scripts.function(function, script.parameters, body), runner]) + "\n"
