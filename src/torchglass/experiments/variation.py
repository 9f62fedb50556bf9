"""Says what is varied in one run of the program. It reaches each of its processes through the environment."""

from __future__ import annotations

import dataclasses
import json
import os
from dataclasses import dataclass, field

VARIABLE = "TORCHGLASS_EXPERIMENT"


@dataclass(frozen=True)
class Variation:
    is_compiler_on: bool = True
    calls: int | None = None
    """The program is ended when a compiled function has been called this often."""
    sources: dict[str, str] = field(default_factory=dict)
    """For the real path of a file of the program, the file to run in its place."""
    module: str | None = None
    """A module of torchglass's whose `attach(recorder)` is called in each process that imports Dynamo."""
    folder: str = ""
    """Where that module may write."""
    marks: str = ""
    """The folder through which the processes say that they have made enough calls."""

    def environment(self) -> dict[str, str]:
        return {VARIABLE: json.dumps(dataclasses.asdict(self)), "PYTHONHASHSEED": os.environ.get("PYTHONHASHSEED", "0")}

    @classmethod
    def of_this_process(cls) -> Variation:
        return cls(**json.loads(os.environ[VARIABLE]))
