"""What the decompiler is asked for, and what it hands back."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Style:
    """How to spell the source. The verifier proves the text as spelled."""

    name: str | None = None
    """The name of the `def`, if not the code object's. Any string will do: it is made an identifier."""
    aliases: Mapping[str, str] = field(default_factory=dict)
    """Global names to print differently, as {real name: printed name}."""
    name_constant: Callable[[object], str] | None = None
    """Gives the global name for a constant that has no literal. The default counts from `__const_0`."""
    parameters: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """Parameter names of global functions, by real name. Temporaries passed to them borrow those names."""
    indentation: int = 4
    temporary_prefix: str | None = None
    """If set, every temporary is this and a number. Otherwise each is named after its value."""
    standalone: bool = False
    """Wrap a function with free variables in a `def` that binds them, so that the text compiles by itself."""


@dataclass(frozen=True)
class Source:
    """Decompiled text, with what is needed to trust it and to run it."""

    text: str
    unverified: str | None
    """Why the text is not proved equivalent to the bytecode. The text then starts with `# UNVERIFIED:`."""
    name: str
    """The name of the `def` in the text."""
    constants: Mapping[str, object]
    """Globals that the text needs, which stand for constants that have no literal."""
    lines: Mapping[int, int]
    """For the first line of a statement in the text, counted from 1, the line that the bytecode gives for it."""
    has_flags: bool = False
    """The text steers a jump by a variable of its own, for want of a statement that makes it."""
