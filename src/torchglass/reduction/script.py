"""Holds a graph as Python statements with their inputs and settings, and writes it as a script."""

from __future__ import annotations

import ast
import dataclasses
import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from torchglass.reduction.output import DATA_PATH

SPLIT = "actual = "
"""The script's lines before this word run without the compiler."""


@dataclass(frozen=True)
class Statement:
    name: str
    """Of the value that it defines."""
    code: str
    origin: str = ""
    """The user's line, with its place."""
    function: str = ""
    """The one that has that line, as `name (file:line)`, unless it is the compiled function itself."""

    @functools.cached_property
    def names(self) -> frozenset[str]:
        nodes = (node for node in ast.walk(ast.parse(self.code)) if isinstance(node, ast.Name))
        return frozenset(node.id for node in nodes) - {self.name}

    @property
    def is_write(self) -> bool:
        """Whether it is an indexed assignment or an operator such as `+=`, after which `name` is only an alias."""
        return "; " in self.code and len(ast.parse(self.code).body) > 1


def renamed(statement: Statement, names: dict[str, str]) -> Statement:
    code = re.sub(r"""(?<![\w.'"])[^\W\d]\w*(?![\w=])""", lambda found: names.get(found[0], found[0]), statement.code)
    return dataclasses.replace(statement, code=code)


@dataclass(frozen=True)
class Input:
    value: Any = field(compare=False)
    recipe: str | None = None
    """An expression that stands in for the value. Without one, the value is loaded from a file."""
    requires_grad: bool = False


@dataclass(frozen=True)
class Script:
    statements: tuple[Statement, ...]
    inputs: dict[str, Input]
    outputs: frozenset[str]
    """What the graph returned. Values that nothing uses are returned too."""
    tensors: frozenset[str]
    """The names of all values that are tensors."""
    backend: str
    """As an expression."""
    definitions: dict[str, str] = field(default_factory=dict)
    """For each global name, the statements that define it."""
    arguments: tuple[str, ...] = ()
    """Further ones of `torch.compile`."""
    settings: tuple[str, ...] = ()
    contexts: tuple[str, ...] = ()
    has_backward: bool = False
    tolerance: float = 1e-3

    def but(self, **changes: Any) -> Script:
        return dataclasses.replace(self, **changes)

    @property
    def saved(self) -> dict[str, Any]:
        return {name: each.value for name, each in self.inputs.items() if each.recipe is None}

    def definitions_for(self, code: str) -> list[str]:
        """Return those that `code` needs, and those that they need in turn."""
        used = _words(code)
        while (
            more := {word for name in used & self.definitions.keys() for word in _words(self.definitions[name])} - used
        ):
            used |= more
        return [text for name, text in self.definitions.items() if name in used]

    def text(self) -> str:
        code = "\n".join([*self.settings, *self._function(), *self._runner(), *self._comparison()])
        definitions = self.definitions_for(code)
        imports = dict.fromkeys(["import torch", *(text for text in definitions if "\n" not in text)])
        head = "\n\n\n".join(["\n".join(imports), *(text for text in definitions if "\n" in text)])
        return f"{head}\n{chr(10) if self.settings else ''}{code}\n"

    def _function(self) -> Iterator[str]:
        yield f"\n\ndef f({', '.join(self.inputs)}):"
        used, origin = {name for each in self.statements for name in each.names}, ""
        for statement in self.statements:
            if statement.origin not in (origin, ""):
                yield f"    # {(origin := statement.origin)}"
            is_idle = statement.is_write and statement.name not in used | self.outputs
            yield f"    {statement.code.rpartition('; ')[0] if is_idle else statement.code}"
        ends = (
            each for each in self.statements if each.name in self.outputs or not (each.name in used or each.is_write)
        )
        yield f"    return [{', '.join(each.name for each in ends if each.name in self.tensors)}]"

    def _runner(self) -> Iterator[str]:
        yield "\n\ndef run(function):\n    torch.manual_seed(0)"
        if self.saved:
            yield f"    saved = torch.load({DATA_PATH.format(suffix='.pt')})"
        learners = [name for name, each in self.inputs.items() if each.requires_grad]
        for name, each in self.inputs.items():
            yield f"    {name} = {each.recipe or f'saved[{name!r}]'}{'.requires_grad_()' if name in learners else ''}"
        # A copy is no leaf, so it may be written to.
        written = {
            name for each in self.statements if each.is_write or re.search(r"\w_\(", each.code) for name in each.names
        }
        passed = (f"{name}.clone()" if name in learners and name in written else name for name in self.inputs)
        call = f"outputs = function({', '.join(passed)})"
        yield f"    with {', '.join(self.contexts)}:\n        {call}" if self.contexts else f"    {call}"
        results = ["outputs", *(name for name in self.inputs if name in self.tensors)]
        if self.has_backward and learners:
            yield "    sum((y * torch.randn(y.shape).to(y)).sum() for y in outputs if y.requires_grad).backward()"
            results += [f"{name}.grad" for name in learners]
        yield f"    return {', '.join(results)}"

    def _comparison(self) -> Iterator[str]:
        yield "\n\nexpected = run(f)"
        yield f"{SPLIT}run(torch.compile({', '.join(['f', f'backend={self.backend}', *self.arguments])}))"
        yield (
            f"torch.testing.assert_close(actual, expected, rtol={self.tolerance}, atol={self.tolerance}, "
            "equal_nan=True)"
        )


def _words(code: str) -> set[str]:
    return {
        word for line in code.splitlines() if not line.lstrip().startswith("#") for word in re.findall(r"\w+", line)
    }
