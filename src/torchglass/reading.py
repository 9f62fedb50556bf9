"""`load` and `Dump`."""

from __future__ import annotations

import os
import warnings
from dataclasses import dataclass, field
from pathlib import Path

from torchglass.diagnosis.findings import Finding
from torchglass.diagnosis.run import diagnose
from torchglass.dump.discovery import processes_in
from torchglass.dump.reader import EVENTS, dump_folder
from torchglass.dump.text import one_line


@dataclass(frozen=True)
class Dump:
    """What one run recorded."""

    path: Path
    """The folder or the log, as an absolute path."""
    _findings: list[Finding] | None = field(default=None, repr=False, compare=False)

    @property
    def findings(self) -> list[Finding]:
        """What `torchglass why` reports, costliest first. For a dump that `prepare_debug` gave, as of now."""
        return diagnose(processes_in(self.path)).findings if self._findings is None else list(self._findings)


def load(path: str | os.PathLike[str]) -> Dump:
    """Open a dump, finished or not, a TORCH_TRACE log, or a folder of either.

    Raises `DumpError` if there is none, or if it has a newer format. Warns if some of its records are damaged.
    """
    root = dump_folder(path)
    if root.name == EVENTS and os.path.isfile(root):
        root = root.parent
    processes = processes_in(root)
    findings = diagnose(processes).findings
    for process in processes:
        for loss in process.damage:
            warnings.warn(one_line(loss, 2000), RuntimeWarning, stacklevel=2)
    return Dump(root, findings)
