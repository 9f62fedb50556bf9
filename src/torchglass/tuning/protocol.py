"""The messages between `tune` and the process of the program in which it tries things. This imports no PyTorch."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from torchglass.dump.speedups import Speedup
from torchglass.formats.stacks import Place
from torchglass.rules.edits import Anchor, Edit

KEYWORDS, MORE_KEYWORDS = "\0", "\1"
"""In the text of an edit, these stand for the keywords of `torch.compile`: alone, and after another argument."""


@dataclass(frozen=True)
class Job:
    """What one run is for."""

    cache: Path
    """A compile cache that has all that the trials have compiled."""
    steps: int | None = None
    """The run ends after this many."""
    runs_to_its_end: bool = False
    is_confirming: bool = False
    """Whether it runs a patched program as it is. If not, it runs eagerly, and then serves trials."""
    compares: bool = True


@dataclass(frozen=True)
class OwnCompile:
    """A place where the program itself asks for a compile."""

    removal: Edit | None = None
    """None if it cannot be taken out."""
    call: tuple[str, Anchor] | None = None
    """The file and the call or decorator that would take further keywords."""
    options: dict[str, Any] = field(default_factory=dict)
    """Inductor's options that it has, its mode's among them."""
    keywords: frozenset[str] = frozenset()
    keeps_wrapper: bool = False
    changes_keys: bool = False
    """Whether the removal takes `_orig_mod.` out of the keys of `state_dict()`."""


@dataclass(frozen=True)
class Region:
    """Something that can be compiled."""

    name: str
    units: frozenset[str]
    """The saved calls that run it."""
    seconds: float
    """Its part of an eager step."""
    work: float
    """How much of that the compiler would have to trace, which is less where code is used several times."""
    inside: frozenset[str] = frozenset()
    """The regions that call it."""
    edit: Edit | None = None
    option: Edit | None = None
    """The same through the framework's own option, which takes no keywords."""
    own: OwnCompile | None = None
    is_module: bool = False
    wrapper: str | None = None
    """The module around it that does little else."""
    place: Place | None = None
    """Where it is defined or, if that is in a library, where its edit goes."""

    def overlaps(self, other: Region) -> bool:
        return self.name in other.inside or other.name in self.inside


@dataclass(frozen=True)
class Unit:
    """A part of the step whose calls are saved, and can be run again."""

    calls_per_step: float
    seconds: float
    """For one eager call, with its backward."""
    draws: bool
    has_backward: bool
    held_bytes: int
    peak_bytes: int
    """What a call allocates on top of what all units hold."""


@dataclass(frozen=True)
class Autocast:
    """Where the main unit would get bfloat16: in a framework's option, or around some statements."""

    unit: str
    device: str
    option: Edit | None = None
    statements: tuple[str, Anchor, str] | None = None
    """The file, the place and the text."""


@dataclass
class Survey:
    """What an eager run has shown."""

    steps: int = 0
    step: str = ""
    """What ends a step, in words."""
    has_ended: bool = False
    split: dict[str, float] = field(default_factory=dict)
    """The seconds of each part in a step."""
    units: dict[str, Unit] = field(default_factory=dict)
    other_seconds: float = 0
    """The part of a step that no unit covers."""
    regions: dict[str, Region] = field(default_factory=dict)
    shapes: tuple[int, int] = (0, 0)
    """How many different sets of arguments are tried, and how many were seen."""
    notes: list[str] = field(default_factory=list)
    start: tuple[str, Anchor] | None = None
    """A statement that runs once, before the first step."""
    backend: str | None = None
    """The one that the program names."""
    is_inductor: bool = True
    has_cuda: bool = False
    modes: dict[str, dict[str, Any]] = field(default_factory=dict)
    has_backward: bool = False
    can_freeze: bool = False
    has_other_compiles: bool = False
    autocast: Autocast | None = None
    refusal: str | None = None
    """Why the program cannot be tuned."""


@dataclass(frozen=True)
class Choice:
    """Where to compile, and how. What the program compiles and this does not name runs eagerly."""

    regions: frozenset[str] = frozenset()
    settings: tuple[str, ...] = ()


@dataclass(frozen=True)
class Trial:
    choice: Choice
    units: frozenset[str]
    patience: float
    """The seconds after which compiling is given up."""


@dataclass(frozen=True)
class FirstCompile:
    """Asks for what the first compile of a process costs whatever it compiles, and is the answer too."""

    cold: float = 0
    warm: float = 0


@dataclass
class Measurement:
    cold: float = 0
    warm: float = 0
    """The seconds of compiling, without those of `FirstCompile`."""
    speedups: dict[str, Speedup] = field(default_factory=dict)
    peak_bytes: dict[str, int] = field(default_factory=dict)
    graphs: int = 0
    breaks: int = 0
    recompiles: int = 0
    compared: int = 0
    error: float | None = None
    """The relative error against eager, under lower precision."""
    limit: str | None = None
    """Why its results were not compared."""
    problem: str | None = None
    """Why it cannot be used."""
    is_given_up: bool = False


@dataclass(frozen=True)
class Confirmation:
    steps: int
    graphs: int
    compared: int = 0
    problem: str | None = None
