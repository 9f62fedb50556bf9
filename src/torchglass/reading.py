"""`load` and `Dump`."""

from __future__ import annotations

import os
import shutil
import sys
import tempfile
import warnings
from dataclasses import dataclass, field
from pathlib import Path

from torchglass.diagnosis.findings import Finding
from torchglass.diagnosis.run import diagnose
from torchglass.dump.discovery import processes_in
from torchglass.dump.reader import EVENTS, Record, dump_folder, recorded_folders
from torchglass.dump.text import one_line
from torchglass.dump.writer import Manifest


@dataclass(frozen=True)
class Dump:
    """What one run recorded."""

    path: Path
    """The folder or the log, as an absolute path."""
    _findings: list[Finding] | None = field(default=None, repr=False, compare=False)
    _copy: tempfile.TemporaryDirectory[str] | None = field(default=None, repr=False, compare=False)
    """In a notebook, the dump as it was when it was loaded. A later cell may record into the same folder."""

    @property
    def findings(self) -> list[Finding]:
        """What `torchglass why` reports, costliest first. For a dump that `prepare_debug` gave, as of now."""
        return diagnose(processes_in(self.path)).findings if self._findings is None else list(self._findings)

    def _repr_html_(self) -> str:
        """Jupyter shows the report."""
        from torchglass.report.build import Report  # Not at the top: recording imports this module.

        return Report(processes_in(Path(self._copy.name) if self._copy else self.path)).in_frame()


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
    return Dump(root, findings, _copy_for_display(root))


def _copy_for_display(root: Path) -> tempfile.TemporaryDirectory[str] | None:
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    if shell is None or not root.is_dir() or not (folders := recorded_folders(root)):
        return None
    copy = tempfile.TemporaryDirectory(prefix="torchglass-")
    for folder in folders:
        (target := Path(copy.name, folder.relative_to(root))).mkdir(exist_ok=True)
        for name in {EVENTS, *Manifest(folder, Record(folder)).digests}:
            if (folder / name).is_file() and not name.endswith(".pt"):
                shutil.copy(folder / name, target)
    return copy
