"""The events of profiling and of trials. The rules of `events` hold for these too. Times are in seconds."""

from __future__ import annotations

from dataclasses import dataclass

from torchglass.dump.events import CompileEvent, Event, Place


@dataclass(frozen=True)
class LineTime:
    place: Place
    seconds: float
    """For one call, with the backward of the line."""
    is_shared: bool = False
    """Whether some of that is an equal share of a kernel that also computes other lines."""
    low: float | None = None
    high: float | None = None
    """The range of `seconds`."""


@dataclass(frozen=True)
class Measured(Event):
    """The calls of one compiled callable. A steady call is one that neither compiled, warmed up, nor was traced."""

    function: Place
    calls: int
    eager_calls: int
    """Those that ran no compiled code."""
    steady_calls: int
    sample: tuple[float, ...]
    """The times of some steady calls, each with its backward."""
    seconds: float
    """The sum over steady calls, of which the next four are parts."""
    guard_seconds: float = 0
    graph_seconds: float = 0
    backward_seconds: float = 0
    eager_seconds: float = 0
    lines: tuple[LineTime, ...] = ()
    kernel_seconds: float = 0
    """For one call, the time inside the operations of its graphs."""
    is_baseline: bool = False
    """Whether this is of a whole run without the compiler. Only older dumps have those."""
    compiling_calls: tuple[int, ...] = ()
    """The numbers of the first few calls that compiled, from 1."""
    has_backward: bool = False
    """Whether a backward went through the results of any call."""
    first_call_at: float = 0
    last_call_at: float = 0
    """On the scale of `Resources.seconds`."""
    has_flex_attention: bool = False
    """Eager runs that unfused, which makes it no fair baseline."""


@dataclass(frozen=True)
class Timing:
    """One side of a trial."""

    sample: tuple[float, ...]
    """The time of the call, with its backward, in each round."""
    backward_seconds: float = 0
    lines: tuple[LineTime, ...] = ()
    kernel_seconds: float = 0


@dataclass(frozen=True)
class Tried(Event):
    """One call was run again from its saved state. If it differed from eager, a `ResultsDiffer` says how."""

    function: Place
    call: int
    is_compared: bool = False
    limit: str | None = None
    """Why it could not be compared."""
    is_variant: bool = False
    """Whether what was compared is a variant that draws eager's random numbers."""
    left_out: str | None = None
    """Something that it writes, and that eager itself does not repeat."""
    eager: Timing | None = None
    compiled: Timing | None = None


@dataclass(frozen=True)
class VariantCalls(CompileEvent):
    calls: int


@dataclass(frozen=True)
class Resources(Event):
    seconds: float
    """From the first compiled call to the end, less the calls that compiled."""
    seconds_in_calls: float
    peak_bytes: int | None = None
    """Of the whole process, with the compiler's own memory."""
    device_peak_bytes: int | None = None
    is_baseline: bool = False


@dataclass(frozen=True)
class Uncompiled(Event):
    """Where the time outside compiled functions went, in the second run of `profile`."""

    parts: dict[str, float]
    """The seconds of each module, function, optimizer and so on. The longest is first, and the rest is last."""


@dataclass(frozen=True)
class TensorDigest:
    shape: tuple[int, ...]
    dtype: str
    magnitude: float
    """The mean of the absolute values of the finite elements."""
    nonfinite: int
    sample: tuple[float, ...]
    """Evenly spaced elements."""


@dataclass(frozen=True)
class Returned(Event):
    """A digest of what one call gave. Older dumps have these, and nothing reads them."""

    function: Place
    call: int
    """From 1."""
    tensors: tuple[TensorDigest, ...]
    is_gradient: bool = False
    """If so, the tensors stand for the gradients that its backward left, one for each shape."""
    draws: bool = False
    """Whether the call drew random numbers."""
    is_autocast: bool = False
    late_hook: Place | None = None
    """The line that registered a module's hook since the callable's first call."""


@dataclass(frozen=True)
class ResultsDiffer(Event):
    """A call gave other results, or gradients, than without the compiler."""

    function: Place
    call: int
    how: str
    is_gradient: bool = False
    late_hook: Place | None = None
    what: str = ""
    """The value that differs, such as "the gradient of self.weight"."""
    others: int = 0
    """How many more do."""


@dataclass(frozen=True)
class Compared(Event):
    """In older dumps, how the comparison of two whole runs ended."""

    calls: int
    """How many calls agreed."""
    limit: str | None = None
    """Why the others were not compared."""


@dataclass(frozen=True)
class Tuned(Event):
    """The result of `torchglass tune`. Its trials are not recorded."""

    verdict: str
    details: tuple[str, ...] = ()
    table: tuple[tuple[str, ...], ...] = ()
    """The heads, and then the cells of each row. A row that was not timed has only its name and the reason."""
    patch: str = ""
    is_applied: bool = False
    has_winner: bool = False
    costliest: str = ""
    """The name of the part of a step that takes longest without the compiler."""
    share: float = 0
    place: Place | None = None
    """These two are that part's share of a step, and its line."""
