"""Writes a script as text."""

from __future__ import annotations

from collections.abc import Iterator

import torch

from torchglass.reproduction import syntax
from torchglass.reproduction.inputs import Input, Loaded
from torchglass.reproduction.operations import Operation
from torchglass.reproduction.script import Script, Snippet
from torchglass.reproduction.syntax import Statement

_MOST_HELD = 30
"""A compiled function with more operations frees each value after its last use, as the program may have to."""
_SAME_RANDOM = "torch._inductor.config.fallback_random = True"


def definitions(script: Script, load: str, result: str, *further: str) -> str:
    """Return all but the script's last statements. Its `run` loads the inputs by `load`, and returns `result`."""
    return "\n\n\n".join([preamble(script), function(script), *further, _runner(script, load, result)]) + "\n"


def loading(file: str) -> str:
    """Return the expression that loads the real values, given an expression for their file."""
    return f"torch.load({file}, weights_only=True)"


def comparison(script: Script, compiled: str, check: str | None) -> str:
    """Return the statements that run the function, then run the expression `compiled`, and then make the check."""
    (eager, run), (callee, seed) = names_of(script), (compiled, "") if script.calls == 1 else ("compiled", ", seed")
    lines = [f"{run}({eager}{seed})", f"{run}({callee}{seed})"]
    if check:
        lines = [f"expected = {lines[0]}", f"actual = {lines[1]}", *check.splitlines()]
    if script.calls > 1:
        lines = [f"compiled = {compiled}", f"for seed in range({script.calls}):", *(f"    {line}" for line in lines)]
    return "\n".join([*lines, ""])


def assertion(allowed: float) -> str:
    """Return the statement that compares `actual` with `expected`. `allowed` is an error that rounding explains."""
    return f"torch.testing.assert_close(actual, expected, rtol=0, atol={allowed:.3g}, equal_nan=True)"


def names_of(script: Script) -> tuple[str, str]:
    """Return the names of the script's function, and of the one that calls it."""
    called, run = (f"{name}_" if name in script.global_names else name for name in (script.name, "run"))
    return called, run


def preamble(script: Script) -> str:
    """Return the imports, the definitions and the settings."""
    users: tuple[Snippet | Operation | Input, ...] = (
        script.backend,
        *script.settings,
        *script.operations,
        *script.inputs.values(),
    )
    needed = [key for each in users for key in each.needs]
    for key in needed:
        needed += [each for each in getattr(script.definitions.get(key), "needs", ()) if each not in needed]
    wanted = [each.code for key, each in script.definitions.items() if key in needed and each.code]
    imports = sorted(each for each in wanted if each.startswith("import "))
    settings = [each.code for each in script.settings]
    if script.default_dtype != torch.float32:
        settings.append(f"torch.set_default_dtype({script.default_dtype})")
    if script.compares and script.draws and script.backend_name not in ("eager", "aot_eager"):
        settings.append(_SAME_RANDOM)
    parts = [
        "\n".join(["import torch", *imports]),
        *(each for each in wanted if each not in imports),
        "\n".join(settings),
    ]
    return "\n\n\n".join(filter(None, parts))


def making_inputs(script: Script, load: str) -> Iterator[Statement]:
    leaves = leaves_of(script)
    if any(isinstance(each, Loaded) for each in script.inputs.values()):
        yield Statement(f"saved = {load}")
    for name, each in script.inputs.items():
        code = each.code(name, script.default_dtype) + (".requires_grad_()" if name in leaves else "")
        yield Statement(f"{leaves.get(name, name)} = {code}", remark=each.remark)
        if leaves.get(name, name) != name:
            yield Statement(f"{name} = {leaves[name]}.clone()")


def leaves_of(script: Script) -> dict[str, str]:
    """Return the name of the leaf for each input that needs a gradient. A leaf may not be written to."""
    written = script.written
    learners = (name for name, each in script.inputs.items() if each.requires_grad)
    return {name: script.unused_name(f"{name}_leaf") if name in written else name for name in learners}


def function(script: Script) -> str:
    """Return the definition that has the script's operations."""
    last_uses = script.last_uses() if script.backend.code and len(script.operations) > _MOST_HELD else {}
    body = []
    for each in script.operations:
        freed = ", ".join(name for name in last_uses.get(each.name, ()) if name not in script.inputs)
        body.append(each.statement._replace(code=f"{each.statement.code}; del {freed}") if freed else each.statement)
    unpacked = _returning(script, "tensors")
    outputs = ", ".join(f"*{name}" if name in unpacked else name for name in script.outputs)
    return syntax.function(names_of(script)[0], script.parameters, [*body, Statement(f"return [{outputs}]")])


def _runner(script: Script, load: str, result: str) -> str:
    called, seed = script.unused_name("function"), ["seed"] if script.calls > 1 else []
    call = f"outputs = {called}({', '.join(script.parameters)})"
    lines = [f"with {', '.join(script.contexts)}:\n    {call}" if script.contexts else call]
    if script.has_backward and leaves_of(script):
        learns = "torch.is_tensor(y) and y.requires_grad" if _returning(script, "number") else "y.requires_grad"
        lines.append(f"losses = [(y * torch.randn(y.shape).to(y)).sum().real for y in outputs if {learns}]")
        lines.append("torch.autograd.backward(losses)")
    lines += [f"return {result}"] if result else []
    body = [Statement(f"torch.manual_seed({'seed' if seed else 0})"), *making_inputs(script, load)]
    return syntax.function(names_of(script)[1], [called, *seed], [*body, *map(Statement, lines)])


def _returning(script: Script, kind: str) -> set[str]:
    return {each.name for each in script.operations if each.behaviour.returns == kind} & set(script.outputs)
