"""Shrinks a failing script, one kind of thing after another, for as long as it fails in the same way."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Iterator

from torchglass.dump.text import count
from torchglass.messages import say
from torchglass.reduction import inputs
from torchglass.reduction.script import Script, Statement, renamed
from torchglass.reduction.trials import Trials, Verdict
from torchglass.reduction.workarounds import workarounds
from torchglass.rules.workarounds import STAGES

_SHAPE = re.compile(r"(?<=[( ])\((\d+,(?: \d+,?)*)\)")


class Shrinker:
    def __init__(self, trials: Trials, script: Script, verdict: Verdict, run: inputs.EagerRun) -> None:
        self._trials, self._values, self._operators = trials, run.values, run.operators
        self.script, self.verdict = script, verdict
        """The smallest so far."""
        self.first_count = len(script.statements)
        self._backend = script.backend
        self._tried: set[str] = set()

    def shrink(self) -> None:
        any(self._attempt(self.script.but(backend=f'"{name}"')) for name in self._earlier_stages())
        self._drop_operations()
        self._bypass_operations()
        self._drop_settings()
        self._drop_operations()
        self._spell_inputs()
        self._shrink_sizes()
        self._attempt(_with_short_names(self.script))

    def workaround(self) -> str | None:
        """Return the narrowest change with which the script passes under the program's backend."""
        ways = workarounds(self.script.but(backend=self._backend), self._operators)
        return next((way for way, changed in ways if self._trials.run(changed)[:2] == (True, None)), None)

    def _earlier_stages(self) -> tuple[str, ...]:
        name = self._backend.strip('"')
        return STAGES if name == "inductor" else STAGES[: STAGES.index(name)] if name in STAGES else ()

    def _attempt(self, script: Script) -> bool:
        if not script.statements or (text := script.text()) in self._tried:
            return False
        self._tried.add(text)
        verdict = self._trials.run(script)
        if not verdict.is_valid or verdict.kind != self.verdict.kind:
            return False
        if len(script.statements) < len(self.script.statements):
            say(f"trial {self._trials.count}: it still fails with {count(len(script.statements), 'operation')}")
        self.script, self.verdict = script, verdict
        return True

    def _drop_operations(self) -> None:
        """Cut out halves, then quarters, down to single statements. What the rest needs of them becomes an input."""
        size = len(self.script.statements)
        while True:
            size, before = max(1, (min(size, len(self.script.statements)) + 1) // 2), self.script.statements
            for end in range(len(before), 0, -size):
                chunk = before[max(0, end - size) : end]
                self._attempt(self._with([each for each in self.script.statements if each not in chunk]))
            if size == 1 and self.script.statements == before:
                return

    def _bypass_operations(self) -> None:
        """Connect a statement's users to one of its operands. That removes a link from the middle of a chain."""
        for name in [each.name for each in reversed(self.script.statements)]:
            statement = next(each for each in self.script.statements if each.name == name)
            rest = [each for each in self.script.statements if each is not statement]
            defined = {each.name for each in rest}
            operands = sorted(each for each in statement.names & defined if self._are_alike(name, each))
            if operands and any(name in each.names for each in rest):
                self._attempt(self._with([renamed(each, {name: operands[0]}) for each in rest]))

    def _are_alike(self, *names: str) -> bool:
        values = [self._values[name].value for name in names if name in self._values and name in self.script.tensors]
        return len(values) == len(names) and len({(value.shape, value.dtype) for value in values}) == 1

    def _with(self, kept: list[Statement]) -> Script:
        """Make a script of these statements, and of those whose values they need but cannot take as inputs."""
        statements: list[Statement] = []
        needed: set[str] = set()
        by_name = {each.name: each for each in kept}
        for old in reversed(self.script.statements):
            if statement := by_name.get(old.name, old if old.name in needed and old.name not in self._values else None):
                statements.insert(0, statement)
                needed = (needed | statement.names) - {statement.name}
        given = {name: self._values[name] for name in self._values if name in needed}
        return self.script.but(statements=tuple(statements), inputs=given)

    def _drop_settings(self) -> None:
        plain = {name: dataclasses.replace(each, requires_grad=False) for name, each in self._values.items()}
        if self._attempt(
            self.script.but(inputs={name: plain[name] for name in self.script.inputs}, has_backward=False)
        ):
            self._values = plain
        else:
            self._attempt(self.script.but(has_backward=False))
        for field in ("contexts", "arguments", "settings"):
            # Without this setting, random numbers differ by design, which would pass for the same fault.
            for dropped in (each for each in getattr(self.script, field) if not _is_needed(each, self.script)):
                self._attempt(
                    self.script.but(**{field: tuple(each for each in getattr(self.script, field) if each != dropped)})
                )

    def _spell_inputs(self) -> None:
        choices = {name: list(inputs.recipes(value)) for name, value in self.script.saved.items()}
        if not self._attempt(self._spelled({name: recipes[0] for name, recipes in choices.items()})):
            for name, recipes in choices.items():
                any(self._attempt(self._spelled({name: recipe})) for recipe in recipes)

    def _spelled(self, recipes: dict[str, str]) -> Script:
        changed = {name: dataclasses.replace(self.script.inputs[name], recipe=each) for name, each in recipes.items()}
        return self.script.but(inputs=self.script.inputs | changed)

    def _shrink_sizes(self) -> None:
        shapes = (shape for each in self.script.inputs.values() for shape in _SHAPE.findall(each.recipe or "")[:1])
        for size in sorted({int(each) for shape in shapes for each in re.findall(r"\d+", shape)}, reverse=True):
            any(self._attempt(_resized(self.script, size, smaller)) for smaller in (2, 4, 16) if smaller < size)


def _is_needed(setting: str, script: Script) -> bool:
    draws = re.compile(r"rand|dropout|bernoulli|normal_|uniform_|multinomial|attention")
    return "fallback_random" in setting and any(draws.search(each.code) for each in script.statements)


def _resized(script: Script, old: int, new: int) -> Script:
    number = re.compile(rf"(?<![\w.]){old}(?![\w.])")
    return script.but(
        statements=tuple(dataclasses.replace(each, code=number.sub(str(new), each.code)) for each in script.statements),
        inputs={
            name: dataclasses.replace(each, recipe=each.recipe and number.sub(str(new), each.recipe))
            for name, each in script.inputs.items()
        },
    )


def _with_short_names(script: Script) -> Script:
    """Dynamo names a parameter by its whole path. Those names are long, and tell more of the model than is needed."""
    names = dict(zip(script.inputs, _free_names(script), strict=False))
    return script.but(
        statements=tuple(renamed(each, names) for each in script.statements),
        inputs={names[name]: each for name, each in script.inputs.items()},
        tensors=frozenset(names.get(name, name) for name in script.tensors),
    )


def _free_names(script: Script) -> Iterator[str]:
    taken = {*script.tensors, *(each.name for each in script.statements)}
    return (name for number in range(len(script.inputs) + len(taken)) if (name := f"x{number}") not in taken)
