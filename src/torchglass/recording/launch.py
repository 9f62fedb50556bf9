"""Records every Python process of a command, through the environment. This module must not import PyTorch.

`environment` puts boot/sitecustomize.py on the path. In each process, that waits for the program to import
Dynamo, and then calls `begin`.
"""

from __future__ import annotations

import dataclasses
import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from torchglass import dynamo
from torchglass.recording.options import Options
from torchglass.recording.runs import RUN_VARIABLE

if TYPE_CHECKING:
    from torchglass.recording.recorder import Recorder

_DUMP_VARIABLE = "TORCHGLASS_DUMP"
_OPTIONS_VARIABLE = "TORCHGLASS_OPTIONS"
FIRST_VARIABLE = "TORCHGLASS_FIRST"
"""Names a module whose `start()` is called before the program, in the first process alone."""
AS_DEPYF_VARIABLE = "TORCHGLASS_AS_DEPYF"
"""If set, each process calls `alias_depyf` before the program."""
_BOOT = str(Path(__file__).with_name("boot"))

when_begun: list[Callable[[Recorder], None]] = []
"""Called once Dynamo is imported and this process is being recorded."""


def with_boot() -> dict[str, str]:
    """Return our environment, with boot/ on the path."""
    path = [entry for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry != _BOOT]
    return {**os.environ, "PYTHONPATH": os.pathsep.join([_BOOT, *path] if any(path) else [_BOOT])}


def environment(root: Path, run: str, options: Options) -> dict[str, str]:
    return {
        **with_boot(),
        RUN_VARIABLE: run,
        _DUMP_VARIABLE: str(root),
        _OPTIONS_VARIABLE: json.dumps(dataclasses.asdict(options)),
    }


def dump_root() -> Path:
    """Return the dump's folder, in a process that was started with `environment`."""
    return Path(os.environ[_DUMP_VARIABLE])


def begin(variables: dict[str, str]) -> Callable[[BaseException | None], None]:
    """Start recording this process, given the environment that it started with. Returns what finishes the dump."""
    dynamo.load()
    from torchglass.recording.recorder import Recorder

    options = Options(**json.loads(variables[_OPTIONS_VARIABLE]))
    recorder = Recorder(Path(variables[_DUMP_VARIABLE]), variables[RUN_VARIABLE], options)
    recorder.start()
    for action in when_begun:
        action(recorder)
    return recorder.close
