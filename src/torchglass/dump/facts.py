"""What Dynamo held at a graph break or a failed guard. Events hold these, so the rules of `events` apply to them."""

from __future__ import annotations

from dataclasses import dataclass, field

from torchglass.formats.stacks import Place

TENSOR = "torch.Tensor"


@dataclass(frozen=True)
class Value:
    """Describes one of the program's values. It never holds a tensor's elements."""

    type: str
    """The qualified name of its class, such as "torch.Tensor" or "builtins.int"."""
    bases: tuple[str, ...] = ()
    name: str = ""
    """The qualified name of a module, a class or a function."""
    defined_at: Place | None = None
    """Where the Python code begins that a call of it runs."""
    constant: str = ""
    """A number, a flag or None, as Python writes it. A string is kept only where a guard compares it."""
    dtype: str = ""
    shape: tuple[str, ...] | None = None
    """A size that is not constant is a symbol, such as "s0"."""
    requires_grad: bool = False
    is_from_data: bool = False
    """Whether a number, or a size of a tensor, is known only from a tensor's elements."""
    source: str = ""
    """How the traced frame reached it, in Dynamo's spelling."""
    made_by: str = ""
    """The operation in the graph that computed it."""
    instance: int | None = None
    """Objects with different numbers are different objects."""

    def __deepcopy__(self, memo: object) -> Value:
        return self  # Copies of a syntax tree share what is known of its names.

    def is_a(self, *classes: str) -> bool:
        return any(each in classes for each in (self.type, *self.bases))

    @property
    def is_tensor(self) -> bool:
        return self.is_a(TENSOR)

    @property
    def is_number(self) -> bool:
        return self.is_a("builtins.int", "builtins.float", "torch.SymInt", "torch.SymFloat", "torch.SymBool")


@dataclass(frozen=True)
class TracedFrame:
    """A function that Dynamo was in the middle of."""

    place: Place
    instruction: str
    span: tuple[int, ...] = ()
    """The instruction's first line and column, and its last ones, as `ast` counts them. Python 3.10 has none."""
    callee: Value | None = None
    operands: tuple[Value, ...] = ()
    """What the instruction was given. For a method, the first is the object."""
    names: dict[str, Value] = field(default_factory=dict)
    """The function's variables, and the attributes that it reads from them, such as "self.config"."""
    globals: dict[str, Value] = field(default_factory=dict)
    """The same for the globals that it reads."""


@dataclass(frozen=True)
class BreakFacts:
    type: str
    """The key of the break in PyTorch's registry."""
    frames: tuple[TracedFrame, ...]
    """Outermost first."""


@dataclass(frozen=True)
class GuardedFact:
    """A value that a guard read, as it was in the call that failed the guard. The guard has the old value."""

    source: str
    value: Value | None
    """None if it is absent, or cannot be reached without running the program's code."""
    owners: tuple[Value, ...] = ()
    """The objects on the way to it, outermost first."""
