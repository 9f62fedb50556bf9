"""The vocabulary of events.jsonl, format 1.

Every later release must open what this one writes. So a class or a field here is never renamed, retyped or
removed, and a new field needs a default. Readers skip the events and fields that they do not know.

`compile` numbers the frames that Dynamo took up, from 0. Dynamo's own id will not do: `torch.compiler.reset()`
starts it again. It is None for work that belongs to no recorded frame. Times are seconds since the epoch.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from torchglass.dump.facts import BreakFacts, GuardedFact, Value
from torchglass.formats.guard_trees import Guard as Guard
from torchglass.formats.stacks import Place as Place
from torchglass.formats.stacks import Stack as Stack

FORMAT = 1


@dataclass(frozen=True)
class Event:
    """One line of the record. The line's "event" field is the name of the subclass."""


@dataclass(frozen=True)
class Start(Event):
    """The first line."""

    run: str
    """Shared by all processes of one run."""
    pid: int
    time: float
    rank: int | None = None
    program: str = ""
    versions: dict[str, str] = field(default_factory=dict)
    machine: str = ""
    """A digest of the host's name."""


@dataclass(frozen=True)
class End(Event):
    """Absent if the process was killed, or is still running."""

    time: float
    error: str | None = None
    """The type of the exception that ended the recording or, if it had no time to end, "signal N" or "status N"."""


@dataclass(frozen=True)
class Written(Event):
    """Precedes each write, so that a rerun can tell our files from edited and foreign ones even after a kill."""

    file: str
    sha256: str
    basis: str | None = None
    """For a file whose edits can run: the checksum of the part of it that an edit builds on."""


@dataclass(frozen=True)
class Kept(Event):
    """A file of an earlier run that is still there because the user edited it."""

    file: str
    sha256: str
    """Of the text as it was generated."""
    basis: str | None = None


@dataclass(frozen=True)
class Edited(Event):
    """A file with the user's edits has the name that this run wanted, so the run's own text is in `generated`."""

    file: str
    generated: str
    current: bool
    """Whether the edits were made to that very text. If so, other events name `file`, and its edits can run."""


@dataclass(frozen=True)
class CompiledEarlier(Event):
    """Functions whose compiled code was there before recording began. A later event replaces an earlier one."""

    functions: tuple[Place, ...]


@dataclass(frozen=True)
class Lacking(Event):
    """Something that this PyTorch cannot give for any compile."""

    what: str
    reason: str
    stages: tuple[str, ...] = ()
    """Those that are absent because of it."""


@dataclass(frozen=True)
class Paused(Event):
    """A nested recording took over for a while."""

    by: str


@dataclass(frozen=True)
class Function(Event):
    """A function as the user knows it."""

    id: int
    place: Place
    wrapper: Place | None = None
    """The code that Dynamo compiled, where that is a decorator's wrapper around the function."""


@dataclass(frozen=True)
class Resume(Event):
    """A function that Dynamo made of the rest of another, to go on after a graph break."""

    id: int
    function: int
    line: int
    """Where it goes on."""


@dataclass(frozen=True)
class SourceText(Event):
    """A file of the program as it was during the run, so that no view has to open a path that a record names."""

    file: str
    text: str
    title: str = ""
    """Such as "Cell [3]", for a notebook's cell."""
    typed: str = ""
    """A cell line for line as the user wrote it, if IPython has turned its magics into the Python in `text`."""


@dataclass(frozen=True)
class FullCode(Event):
    function: int
    file: str


@dataclass(frozen=True)
class CompileEvent(Event):
    compile: int | None


@dataclass(frozen=True)
class CompileStarted(CompileEvent):
    label: str
    """Dynamo's compile id, as its logs print it."""
    function: int
    resume: int | None
    backend: str
    time: float
    stack: Stack = ()
    replaced: str | None = None
    """The program's own backend, where the option `stage` put `backend` in its place."""
    wrapper: int | None = None
    """The `Wrapped` whose call led here."""
    inference_mode: bool | None = None
    is_in_a_thread: bool = False
    """Whether a thread other than the main one made the call."""


@dataclass(frozen=True)
class Recompiled(CompileEvent):
    reasons: tuple[str, ...]
    """For the earlier variants that were used last, each one's label and the first guard that failed."""


@dataclass(frozen=True)
class GraphBreak(CompileEvent):
    summary: str
    reason: str
    """PyTorch's whole explanation, with its hints."""
    place: Place | None = None
    stack: Stack = ()


@dataclass(frozen=True)
class Shape(CompileEvent):
    """A symbolic size was created, guarded or fixed."""

    what: str
    details: dict[str, Any]
    stack: Stack = ()


@dataclass(frozen=True)
class Artifact(CompileEvent):
    """A graph at one stage, or Inductor's output."""

    graph: str
    """Such as `__compiled_fn_1`."""
    stage: str
    file: str
    header_lines: int
    """How many lines of ours precede PyTorch's text."""
    direction: str | None = None
    """For a kernel: "forward", "backward" or "inference"."""
    origin: str | None = None
    """For a kernel: the file in Inductor's cache that runs."""
    is_exported: bool = False
    """Whether it is the program that `torch.export` made."""


@dataclass(frozen=True)
class Origins(CompileEvent):
    """Where the nodes of the graph in `file` came from. Its text names no module, and only the innermost line."""

    file: str
    modules: tuple[str, ...]
    """As Dynamo names them: `L['self'].layers.0`."""
    places: tuple[Place, ...]
    stacks: tuple[tuple[int, ...], ...]
    """Indices into `places`, outermost call first."""
    runs: dict[str, tuple[int, ...]]
    """For a node, the indices of its module and its stack. They hold until the next node that is named here."""


@dataclass(frozen=True)
class Provenance(CompileEvent):
    """What Inductor tracked for the latest kernel `Artifact` of the compile."""

    kernels: dict[str, tuple[str, ...]]
    """For a kernel, the nodes of the post-grad graph that it computes. `name:3` is the call that is marked so."""
    nodes: dict[str, tuple[str, ...]]
    """For a node of the post-grad graph, the captured nodes that it was made from."""


@dataclass(frozen=True)
class Extra(CompileEvent):
    """A file that the program or an option asked for. It is no stage, and never runs."""

    file: str
    meaning: str


@dataclass(frozen=True)
class Runnable(CompileEvent):
    """These artifacts are the code that the backend handed back to Dynamo, so they can run in its place."""

    files: tuple[str, ...]


@dataclass(frozen=True)
class Collectives(CompileEvent):
    """The communication in one graph, in the order that Inductor scheduled it."""

    operations: tuple[str, ...]


@dataclass(frozen=True)
class CacheLookup(CompileEvent):
    cache: str
    """"aotautograd" or "fx_graph"."""
    state: str
    """"hit", "miss" or "bypass"."""
    key: str | None = None
    reason: str | None = None


@dataclass(frozen=True)
class Transformed(CompileEvent):
    """Dynamo's bytecode for a frame, decompiled."""

    file: str
    unverified: str | None
    runs: bool
    """Whether the file was installed in place of the bytecode."""
    graphs: tuple[str, ...] = ()
    resumes: dict[str, int] = field(default_factory=dict)
    """The resume functions that it calls, by global name."""
    lines: dict[str, int] = field(default_factory=dict)
    """For a line of the file, the user's line."""


@dataclass(frozen=True)
class Bytecode(CompileEvent):
    """A frame's instructions, one a line: offset, the user's line, operation and argument, with tabs between."""

    original: str
    transformed: str


@dataclass(frozen=True)
class Guards(CompileEvent):
    guards: tuple[Guard, ...]
    places: tuple[Place, ...] = ()


@dataclass(frozen=True)
class Phase(CompileEvent):
    """A span of the compiler's own timeline. An instant has no length, and details instead."""

    name: str
    time: float
    seconds: float
    details: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Configured(CompileEvent):
    """The settings that differ from the previous event for this component; all of them, the first time."""

    component: str
    settings: dict[str, Any]


@dataclass(frozen=True)
class CompileFinished(CompileEvent):
    backward: bool
    """A backward graph is compiled at the first `backward()`, and finishes a second time."""
    seconds: float | None = None
    error: str | None = None
    reason: str | None = None
    place: Place | None = None
    metrics: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Missing(CompileEvent):
    """Something that torchglass failed to record."""

    what: str
    reason: str


@dataclass(frozen=True)
class Wrapped(Event):
    """A callable that `torch.compile` returned. It is written at the first call, or at the end if there was none."""

    id: int
    function: Place
    stack: Stack
    """The calls that led to `torch.compile`, without PyTorch's. It is empty if that came before recording."""
    is_module: bool = False
    was_used: bool = True
    """Whether it was called, or traced as a part of another function."""
    first_call: Stack = ()
    dispatch_modes: tuple[str, ...] = ()
    """The classes of those that were active at the first call."""
    fullgraph: bool = False
    has_only_torchs_code: bool = False
    """Whether it is `Module.compile()` of a module whose class is PyTorch's, as are those of all its parts."""


@dataclass(frozen=True)
class SentToEager(Event):
    """Calls of compiled functions that ran eagerly because of one `torch.compiler.set_stance`."""

    stance: str
    stack: Stack
    calls: int


@dataclass(frozen=True)
class EarlierGuards(CompileEvent):
    """The guards of a variant of this frame that was compiled before recording began."""

    label: str
    guards: tuple[Guard, ...]


@dataclass(frozen=True)
class CacheKey(CompileEvent):
    """The parts of a lookup's key that differ from the previous event for this cache. One that is gone is None."""

    cache: str
    parts: dict[str, str | None]


@dataclass(frozen=True)
class Raised(Event):
    """The exception that ended the recording, if it came through the compiler or is about `_orig_mod.`."""

    type: str
    message: str
    stack: Stack
    """With PyTorch's calls."""


@dataclass(frozen=True)
class FailedAt(CompileEvent):
    """The calls that were being traced when the compile raised."""

    stack: Stack


@dataclass(frozen=True)
class Traceback(CompileEvent):
    """The traceback of a compile that raised, as PyTorch printed it."""

    text: str


@dataclass(frozen=True)
class Precompiled(Event):
    """A function that was compiled ahead of time, or whose compiled code was loaded."""

    function: Place
    way: str
    """"aot_compile", "load_compiled_function" or "caching_precompile"."""
    stack: Stack = ()


@dataclass(frozen=True)
class CudagraphWarning(Event):
    """What PyTorch said, during a call, about a CUDA graph that it skipped or had to record again."""

    message: str
    stack: Stack


@dataclass(frozen=True)
class FirstRuns(CompileEvent):
    """The compiler's work during the first calls of the compiled code."""

    autotuning_seconds: float = 0
    cudagraph_seconds: float = 0


@dataclass(frozen=True)
class AtBreak(CompileEvent):
    """The facts of the latest `GraphBreak` or `FailedAt`. A break that has come the same way before has none."""

    place: Place | None
    facts: BreakFacts


@dataclass(frozen=True)
class FailedGuards(CompileEvent):
    """What the guards in `Recompiled` met in this call."""

    facts: tuple[GuardedFact, ...]


@dataclass(frozen=True)
class Arguments(CompileEvent):
    """The objects that the frame was called with, apart from tensors and Python's own containers."""

    objects: dict[str, Value]


@dataclass(frozen=True)
class Writes(CompileEvent):
    """The attributes, globals and containers that the compiled code changes, as guards name them."""

    sources: tuple[str, ...]


@dataclass(frozen=True)
class NamesTaken(Event):
    """The program asked the module that `torch.compile` returned for names, which all begin with `_orig_mod.`."""

    method: str
    """Such as "state_dict" or "named_parameters". With "load_state_dict", any module missed keys because of it."""
    stack: Stack
