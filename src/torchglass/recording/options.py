"""What a recording is asked to do besides watching."""

from __future__ import annotations

import os
from dataclasses import dataclass

from torchglass.dump.stages import BACKENDS


@dataclass(frozen=True)
class Options:
    """The keywords of `prepare_debug`, which are the flags of `torchglass record`."""

    run_source: bool = False
    stage: str | None = None
    clean_wild_fx_code: bool = True
    log_bytecode: bool = False
    provenance: bool = False

    @property
    def keeps_intermediates(self) -> bool:
        return not self.clean_wild_fx_code or os.environ.get("DEPYF_REMOVE_TEMP") == "0"

    def __post_init__(self) -> None:
        if self.stage not in (None, *BACKENDS):
            choices = " or ".join(map(repr, BACKENDS))
            raise ValueError(f"stage must be {choices}, or None for the program's own backend, not {self.stage!r}")
