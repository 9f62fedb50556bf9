"""The rules for a function that was compiled again."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import NamedTuple

from torchglass.analysis import uses
from torchglass.analysis.sites import Site
from torchglass.analysis.syntax import words_of
from torchglass.dump import events
from torchglass.dump.facts import Value
from torchglass.dump.history import Compile
from torchglass.formats.files import is_library
from torchglass.formats.guard_failures import GuardFailure
from torchglass.formats.guarded_values import GuardedValue, ValueChange, guarded_value
from torchglass.formats.stacks import Place, Stack
from torchglass.rules import libraries, settings
from torchglass.rules.advice import Advice, Edits
from torchglass.rules.compile_calls import CompileCall
from torchglass.rules.context import Context

RULES = (
    # First, what the situation explains, whichever value shows it.
    "shared-wrapper",
    "generation-cache",
    "generation-prompt",
    "library-state",
    "train-and-eval",
    "optimizer-setting",
    "set-by-first-call",
    "inner-frame",
    "shared-module-code",
    # Then by what changed, each special case before its general one.
    "duck-sizes",
    "size-changes",
    "view-offset",
    "memory-layout",
    "inference-tensor",
    "numpy-scalar",
    "parameter-or-tensor",
    "dtensor-placements",
    "tensor-changes",
    "value-per-instance",
    "value-changes",
    "hooks-change",
    "keyword-arguments",
    "container-changes",
    "object-changes",
    "backend-changes",
    "global-state-changes",
    "guard-fails",
)

INFERENCE_MODE = GuardedValue("inference mode", "state")


class Assumption(NamedTuple):
    """What a variant was compiled for, in one respect."""

    value: str
    place: Place | None = None
    exact: bool = True
    """False for a dynamic size, whose value is only the one that it had at the time."""
    address: str = ""


Assumptions = dict[GuardedValue, Assumption]


@dataclass(frozen=True)
class Change:
    """One recompile."""

    compile: Compile
    guard: GuardFailure
    failure: ValueChange
    """What set it off, with the values that the guards of the two variants add."""
    read: Stack
    """The line that first needed the value, behind the calls that led to it."""
    fixed: Stack
    """The line that turned a dynamic size or number into a constant, or branched on it."""
    is_dynamic: bool
    """Whether the new variant serves other values as well."""
    others: dict[GuardedValue, tuple[str, str]]
    """What else differs from that variant."""
    before: Assumptions
    after: Assumptions
    """What the nearest variant and the new one were compiled for. The second is empty at the recompile limit."""
    nearest: Compile | None = None
    shared_wrapper: Place | None = None
    """A decorator's wrapper, if all its earlier variants are for other functions. What changed is then no matter."""

    @property
    def differing(self) -> list[GuardedValue]:
        return [self.failure.value, *self.others]


@dataclass(frozen=True)
class Recompiles:
    """The recompiles of one function that one value caused."""

    value: GuardedValue
    """By the name that the user knows."""
    changes: list[Change]
    function: str
    call: CompileCall
    reader: Site
    """The line that fixed the value, or else the first that read it."""
    assigned: Place | None = None
    is_assigned_inside: bool = False
    """Whether the compiled code itself writes it."""
    is_attribute: bool = False
    """Whether it belongs to the object whose method is compiled."""
    is_at_limit: bool = False
    """Whether the function has hit the recompile limit, through this value or any other."""
    variants: int = 0
    """How many the function has."""

    @property
    def values(self) -> list[str]:
        """The values that it is known to have had, in order."""
        pairs = ((change.failure.old, change.failure.new) for change in self.changes)
        return list(dict.fromkeys(value for pair in pairs for value in pair if value))

    @property
    def compile(self) -> Compile:
        return self.changes[-1].compile

    @property
    def last_word(self) -> str:
        """The variable, attribute or key that holds it."""
        return "".join(words_of(self.value.name)[-1:])

    @functools.cached_property
    def uses(self) -> list[uses.Use]:
        """What the code that reads the value does with it."""
        return uses.of(self.reader, *self.reader.reads(self.last_word))

    @functools.cached_property
    def owners(self) -> list[Value]:
        """The objects that hold what any guard failed on in these calls, innermost first."""
        failed = (
            fact for change in self.changes for each in change.compile.of(events.FailedGuards) for fact in each.facts
        )
        return list({owner.type: owner for fact in failed for owner in reversed(fact.owners)}.values())

    @functools.cached_property
    def owner(self) -> Value | None:
        """The innermost object that holds the value itself, apart from Python's own containers."""
        name = self.changes[0].failure.value.name
        failed = (
            fact for change in self.changes for each in change.compile.of(events.FailedGuards) for fact in each.facts
        )
        owners = (
            owner for fact in failed if guarded_value(fact.source).name == name for owner in reversed(fact.owners)
        )
        return next((each for each in owners if not each.type.startswith(("builtins.", "collections."))), None)

    @property
    def has_other_instances(self) -> bool | None:
        """Whether the variants are for different objects of one class. None means that the record does not say."""
        root = "".join(words_of(self.changes[0].failure.value.name)[:1])
        compiles = filter(None, (each for change in self.changes for each in (change.nearest, change.compile)))
        objects = [event.objects.get(root) for each in compiles for event in each.of(events.Arguments)]
        return len({each.instance for each in objects if each}) > 1 if len(objects) > 1 and all(objects) else None

    @property
    def is_librarys(self) -> bool:
        """Whether it is a library's own state: the library writes it, or holds it where the user does not write it."""
        if self.owner and self.owner.is_a(*libraries.PUBLIC_STATE):
            return False
        if self.assigned:
            return is_library(self.assigned.file)
        return self.is_attribute and self.reader.place is not None and not self.reader.is_own

    def unavoidable(self, context: Context, reason: str, meaning: str = "", *, is_normal: bool = False) -> Advice:
        """Advise on variants that the program needs. They are no harm until there are more than the limit allows."""
        if not self.is_at_limit:
            return Advice(reason, meaning, is_normal=is_normal, is_reachable=True)
        edits = Edits.of(settings.higher_limit(context, self.compile, self.variants))
        fix = "raise torch._dynamo.config.recompile_limit above the number of variants that the program needs"
        return Advice(
            fix, meaning, edits=edits, besides="let fewer things vary in one compiled function", is_reachable=True
        )


def is_written_by(compile: Compile, value: GuardedValue) -> bool | None:
    """Say whether a variant changes a value, or the container that it is in. None means that it is not known."""
    if not (recorded := compile.of(events.Writes)):
        return None
    written = [guarded_value(source).name.replace(".__dict__", "") for each in recorded for source in each.sources]
    return any(value.name == name or value.name.startswith(f"{name}[") for name in written)
