"""Loads a script into a trial's process."""

from __future__ import annotations

import sys
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from torchglass import saving
from torchglass.reduction import writing
from torchglass.reduction.store import InputStore
from torchglass.reproduction.script import Script


@dataclass(frozen=True)
class Workspace:
    folder: Path
    store: InputStore
    path: list[str]
    """The program's `sys.path`, where its own modules are."""

    def scope(self, script: Script, text: str) -> dict[str, Any]:
        """Run some of a script as the main module. It is in a file, since Triton and PyTorch read the source."""
        sys.path[:0] = self.path
        (file := self.folder / "trial.py").write_text(text, encoding="utf-8")
        sys.modules["__main__"] = ModuleType("__main__")
        scope = vars(sys.modules["__main__"])
        scope |= {"__file__": str(file), writing.LOAD: lambda: self.store.load(script.stored)}
        exec(compile(text, file, "exec", dont_inherit=True), scope)
        return scope


def save_data(workspace: Workspace, script: Script, file: Path) -> None:
    saving.replace(file, lambda stream: torch.save(workspace.store.load(script.stored), stream))
