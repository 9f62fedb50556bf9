"""Says what is done in one run of the program. It reaches each of its processes through the environment."""

from __future__ import annotations

import dataclasses
import json
import os
from dataclasses import dataclass, field

VARIABLE = "TORCHGLASS_EXPERIMENT"


@dataclass(frozen=True)
class Variation:
    is_compiler_on: bool = True
    is_seeded: bool = False
    """Whether each process seeds its generators before the program, so that two runs can be compared."""
    calls: int | None = None
    """The program is ended when a compiled function has been called this often."""
    ends_when_quiet: bool = False
    """Whether it is also ended once nothing has compiled for a long time."""
    sources: dict[str, str] = field(default_factory=dict)
    """For the real path of a file of the program, the file to run in its place."""
    hidden: list[str] = field(default_factory=list)
    """Files and folders that the run is not to see."""
    module: str | None = None
    """A module of torchglass's whose `attach(recorder)` is called in each process that imports Dynamo.

    It may return an `Observer`, which then makes the outermost calls of compiled functions.
    """
    imports_dynamo: bool = False
    """Whether Dynamo is imported with PyTorch, so that `module` also attaches to a program that never compiles."""
    folder: str = ""
    """Where that module reads and writes, and where the processes leave their `Marks`."""
    earlier: str = ""
    """The folder of the run that this one is compared with."""

    def environment(self) -> dict[str, str]:
        seed = {"PYTHONHASHSEED": os.environ.get("PYTHONHASHSEED", "0")} if self.is_seeded else {}
        return {VARIABLE: json.dumps(dataclasses.asdict(self)), **seed}

    @classmethod
    def of_this_process(cls) -> Variation:
        return cls(**json.loads(os.environ[VARIABLE]))
