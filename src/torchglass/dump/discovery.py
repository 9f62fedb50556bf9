"""Finds the processes of a run, given a path from the user."""

from __future__ import annotations

import os
from pathlib import Path

from torchglass.dump.events import Start
from torchglass.dump.processes import Process, RecordedProcess
from torchglass.dump.reader import EVENTS, DumpError, Record, recorded_folders


def processes_in(root: Path) -> list[Process]:
    """Raises `DumpError` if there is none."""
    if not os.path.isdir(root):
        problem = "is a file, not the folder of a dump" if os.path.exists(root) else "does not exist"
        raise DumpError(f"{root} {problem}")
    folders = recorded_folders(root)
    if not folders:
        raise DumpError(f"{root} holds no dump: it has no {EVENTS}. Make one with `torchglass record`.")
    processes: list[Process] = []
    for folder in folders:
        start = next(iter(Record(folder)))
        assert isinstance(start, Start)
        processes.append(
            RecordedProcess("main" if folder == root else folder.name.replace("_", " "), start.rank, folder)
        )
    return processes
