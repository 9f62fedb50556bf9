"""`load` and `Dump`."""

from __future__ import annotations

import os
import warnings
from dataclasses import dataclass
from pathlib import Path

from torchglass.diagnosis.findings import Finding
from torchglass.diagnosis.run import diagnose
from torchglass.dump.discovery import processes_in
from torchglass.dump.reader import EVENTS, dump_folder


@dataclass(frozen=True)
class Dump:
    """What one run recorded."""

    path: Path
    """The folder or the log, as an absolute path."""

    @property
    def findings(self) -> list[Finding]:
        """What `torchglass why` reports, costliest first."""
        return diagnose(processes_in(self.path)).findings

    def _repr_html_(self) -> str:
        """Jupyter shows the report."""
        from torchglass.report.build import Report  # Not at the top: recording imports this module.

        return Report(processes_in(self.path)).in_frame()


def load(path: str | os.PathLike[str]) -> Dump:
    """Open a dump, finished or not, or a TORCH_TRACE log.

    Raises `DumpError` if there is none, or if it has a newer format. Warns if some of its lines are damaged.
    """
    root = dump_folder(path)
    if root.name == EVENTS and os.path.isfile(root):
        root = root.parent
    for note in diagnose(processes_in(root)).notes:
        warnings.warn(note, RuntimeWarning, stacklevel=2)
    return Dump(root)
