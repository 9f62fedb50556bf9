"""Defines edits. Each names positions in the file as the record has it, and can be put into words."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from torchglass.analysis import NotApplicable, scopes
from torchglass.analysis.sites import Site
from torchglass.formats.stacks import Place

Position = tuple[int, int]
"""A line and a column, which `ast` counts in bytes of UTF-8."""

_GLOBAL_NAMES = re.compile(
    r"(?<![\w.])((?:torch|logging|math)(?=\.)|(?:range|len|print)\b|(?:sorted|enumerate|zip|tuple|all|sum|max|min)(?=\())"
)
"""The modules and built-in functions that new code relies on."""
_IMPORTED = ("torch", "math")
_UNDONE_BY_A_TRIAL = ("import ", "torch._dynamo.config.", "torch.fx.experimental._config.")
_LONGEST_QUOTE = 140


@dataclass(frozen=True)
class Anchor:
    """The place of an expression, or of one or more statements that follow each other."""

    start: Position
    end: Position
    is_expression: bool

    @classmethod
    def of(cls, *nodes: ast.stmt | ast.expr) -> Anchor:
        first, last = nodes[0], nodes[-1]
        end = last.end_lineno or 0, last.end_col_offset or 0
        return cls((first.lineno, first.col_offset), end, isinstance(first, ast.expr))

    def contains(self, other: Anchor) -> bool:
        return self.start <= other.start and other.end <= self.end


@dataclass(frozen=True)
class Replace:
    """Puts new text in the place of an expression or of statements."""

    anchor: Anchor
    text: str


@dataclass(frozen=True)
class Remove:
    """Takes a statement out. Its comments go to the next one."""

    anchor: Anchor


@dataclass(frozen=True)
class Wrap:
    """Makes an expression the first argument of the call `text`."""

    anchor: Anchor
    text: str


@dataclass(frozen=True)
class Pass:
    """Gives a call, or a bare decorator, the keyword argument `text`."""

    anchor: Anchor
    text: str


@dataclass(frozen=True)
class PassToCompile(Pass):
    """The same for a call of `torch.compile`, which a trial can make again with the argument."""


@dataclass(frozen=True)
class Decorate:
    anchor: Anchor
    text: str


@dataclass(frozen=True)
class Undecorate:
    """Takes out the decorator that has this expression."""

    anchor: Anchor


@dataclass(frozen=True)
class Precede:
    """Puts statements before a statement."""

    anchor: Anchor
    text: str


@dataclass(frozen=True)
class Guard:
    """Puts a statement under an `if`."""

    anchor: Anchor
    test: str


@dataclass(frozen=True)
class Unguard:
    """Puts the body of an `if` in its place."""

    anchor: Anchor
    test: Anchor


@dataclass(frozen=True)
class Declare:
    """Adds a statement after the imports, and above the line `before`."""

    text: str
    before: int


NodeChange = Replace | Remove | Wrap | Pass | Decorate | Undecorate | Precede | Guard | Unguard
Change = NodeChange | Declare


@dataclass(frozen=True)
class Edit:
    file: str
    changes: tuple[Change, ...]
    """There are none if it is not known where a setting belongs, as in a log."""
    what: str = field(compare=False)
    """What it does, as in "pass dynamic=True"."""
    caveat: str = field(default="", compare=False)
    """What it changes besides the compile. An edit that has one is unsafe."""
    selections: tuple[str, ...] = field(default=(), compare=False)
    """Its lines whose `torch.where` must choose between tensors of one dtype and shape."""
    steps: tuple[str, ...] = field(default=(), compare=False)
    """How to make it by hand."""
    new_code: str = field(default="", compare=False)
    """What the steps refer to as the code below."""
    source: str = field(default="", repr=False)
    """The text of the file that its positions refer to, or nothing for the file as it is on disk."""
    needs_a_run: bool = field(default=False, compare=False)
    """Whether it changes code that has run by the time of a compiled call, so that only a new run can try it."""

    saves_operations: bool = field(default=False, compare=False)
    """Whether it does without tensor operations that the original has, so that a smaller graph is no loss."""

    @property
    def lines(self) -> set[int]:
        """The lines whose code it replaces or removes."""
        anchors = (
            each.test if isinstance(each, Unguard) else each.anchor
            for each in self.changes
            if isinstance(each, Replace | Remove | Unguard | Guard)
        )
        return {line for each in anchors for line in range(each.start[0], each.end[0] + 1)}

    @property
    def extent(self) -> int:
        return len(self.lines)

    @property
    def in_words(self) -> str:
        steps = f": {', and '.join(self.steps)}" if self.steps else ""
        return f"{self.what}{steps}" + (f". Then {self.caveat}" if self.caveat else "")


def edit_at(
    site: Site,
    what: str,
    *changes: Change,
    caveats: Iterable[str] = (),
    selections: tuple[str, ...] = (),
    needs_a_run: bool = False,
) -> Edit:
    """Make an edit, with the imports that it needs and the file lacks. Empty caveats are left out."""
    if not (site.is_patchable and site.place and site.module):
        raise NotApplicable("" if site.is_own else "its line is in PyTorch or in Python")
    imports = []
    for change in changes:
        text = change.test if isinstance(change, Guard) else getattr(change, "text", "")
        there = (
            None if isinstance(change, Declare) else site.program.site(Place(site.place.file, change.anchor.start[0]))
        )
        old = "" if isinstance(change, Declare) else _text_at(site, change.anchor)
        for name in dict.fromkeys(_GLOBAL_NAMES.findall(text)):
            is_new = name in _IMPORTED or name not in _GLOBAL_NAMES.findall(old)
            if is_new and scopes.is_shadowed(there or site, name, at_top=there is None):
                raise NotApplicable(f"the name {name} means something else there")
            if name in _IMPORTED and not imports_module(there or site, name):
                imports.append(declaration(there or site, f"import {name}"))
    steps = [_step(site, each) for each in changes]
    long = [
        each.text for each, step in zip(changes, steps, strict=True) if "code below" in step and hasattr(each, "text")
    ]
    return Edit(
        site.place.file,
        (*dict.fromkeys(imports), *changes),
        what,
        "; ".join(dict.fromkeys(filter(None, caveats))),
        selections,
        tuple(filter(None, [*(each.text for each in dict.fromkeys(imports)), *steps])),
        "\n".join(long),
        site.module.text,
        needs_a_run or any(_has_run_before(site, each) for each in changes),
    )


def _has_run_before(site: Site, change: Change) -> bool:
    if isinstance(change, Declare):
        return not change.text.startswith(_UNDONE_BY_A_TRIAL)
    if isinstance(change, Precede) and change.text.startswith(_UNDONE_BY_A_TRIAL):  # A setting before a thread's call.
        return True
    if isinstance(change, PassToCompile | Wrap | Decorate):
        return not isinstance(change, PassToCompile)
    assert site.place
    there = site.program.site(Place(site.place.file, change.anchor.start[0]))
    return there.function is None or (there.function is there.statement and len(there.path) == 1)


def declaration(site: Site, text: str) -> Declare:
    """Declare something at the top of the file, where the site's statement is sure to find it."""
    assert site.place
    return Declare(text, site.path[0].lineno if site.path else site.place.line)


def imports_module(site: Site, name: str) -> bool:
    body = site.module.tree.body if site.module else []
    earlier = body[: body.index(site.path[0])] if site.path else body
    aliases = (alias for each in earlier if isinstance(each, ast.Import) for alias in each.names)
    return any(not alias.asname and f"{alias.name}.".startswith(f"{name}.") for alias in aliases)


def _text_at(site: Site, anchor: Anchor) -> str:
    assert site.module
    lines = [each.encode() for each in site.module.lines[anchor.start[0] - 1 : anchor.end[0]]]
    lines[-1] = lines[-1][: anchor.end[1]]
    lines[0] = lines[0][anchor.start[1] :]
    return " ".join(each.decode().strip() for each in lines)


def _step(site: Site, change: Change) -> str:
    """Say how to make a change by hand. An edit's `what` names its settings and arguments."""
    if isinstance(change, Declare | Pass):
        return ""
    first, last = change.anchor.start[0], change.anchor.end[0]
    lines = f"line {first}" if first == last else f"lines {first} to {last}"
    text, old = getattr(change, "text", ""), _text_at(site, change.anchor)
    quoted = "the code below" if "\n" in text or len(text) > _LONGEST_QUOTE else f"`{text}`"
    match change:
        case Replace() if change.anchor.is_expression and len(old) <= _LONGEST_QUOTE:
            return f"at line {first}, write {quoted} in place of `{old}`"
        case Replace():
            return f"write {quoted} in place of {'the expression in ' if change.anchor.is_expression else ''}{lines}"
        case Wrap():
            name, _, rest = text.partition("(")
            return f"at line {first}, write `{name}({old}{', ' if rest != ')' else ''}{rest}`"
        case Precede():
            return f"put {quoted} before line {first}"
        case Decorate():
            return f"put `@{text}` above line {first}"
        case Guard(_, test):
            return f"put {lines} under `if {test}:`"
        case Unguard():
            return f"remove the `if` of line {first}, but keep its body"
    return f"remove {lines}"
