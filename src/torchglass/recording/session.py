"""`prepare_debug`."""

from __future__ import annotations

import atexit
import contextlib
import os
from collections.abc import Iterable
from pathlib import Path
from types import TracebackType
from typing import TYPE_CHECKING

from torchglass import dynamo
from torchglass.dump import notebooks
from torchglass.dump.own_copy import OwnCopy
from torchglass.dump.reader import dump_folder
from torchglass.reading import Dump
from torchglass.recording.bytecode import require_dill
from torchglass.recording.options import Options
from torchglass.recording.runs import run_id

if TYPE_CHECKING:
    from torchglass.recording.recorder import Recorder


def prepare_debug(
    dump_src_dir: str | os.PathLike[str],
    clean_wild_fx_code: bool = True,
    log_bytecode: bool = False,
    *,
    run_source: bool = False,
    stage: str | None = None,
    numerics: str | Iterable[str] = (),
    provenance: bool = False,
    profile: bool = False,
) -> contextlib.AbstractContextManager[Dump, None]:
    """Record what `torch.compile` does inside a `with` block, in the folder `dump_src_dir`.

    Start reading at index.md in that folder. The program runs as it would have: a fault while recording costs a
    warning and a file. Entering the block raises `DumpError` if the folder cannot be written.

    With `clean_wild_fx_code=False`, the dump also has every graph that PyTorch makes along the way. With
    `log_bytecode=True`, which needs dill, it has each frame's original, transformed and recompiled code objects.

    With `run_source=True`, the verified source of each frame runs in place of Dynamo's bytecode, so that tracebacks
    and debuggers show the dump's files from the first call.

    With `stage="captured"` or `stage="aot"`, what is compiled in the block stops at that stage, whichever backend the
    program names: Dynamo's graph, or the forward and backward graphs, run one operation a line.

    With `numerics="nan"`, the dump's findings name the line that produces a NaN or an infinity. With `"eager"`, they
    name the stage and the line where compiled code differs from eager. `numerics=("nan", "eager")` does both.

    With `provenance=True`, Inductor says which operations each kernel computes, so that the report can link them
    exactly. That changes Inductor's cache keys.

    With `profile=True`, the calls of compiled code are counted and timed, and findings are ranked by run time.
    """
    if log_bytecode:
        require_dill()
    options = Options(run_source, stage, clean_wild_fx_code, log_bytecode, provenance, numerics, profile)
    return _Session(dump_folder(dump_src_dir), options)


class _Session:
    # Not a generator: that would stop recording as soon as a caller who entered it by hand dropped it.

    def __init__(self, root: Path, options: Options) -> None:
        self._root = root
        self._options = options
        self._recorders: list[Recorder] = []

    def __enter__(self) -> Dump:
        # Not at the top: `from torchglass import prepare_debug` may precede settings that PyTorch reads on import.
        dynamo.load()
        from torchglass.recording.recorder import Recorder

        recorder = Recorder(self._root, run := run_id(), self._options)
        if copy := None if notebooks.shell() is None else OwnCopy(self._root, run):
            recorder.when_ended = copy.take
        recorder.claim_folder()
        recorder.start()
        self._recorders.append(recorder)
        atexit.register(recorder.close, None)  # For a caller who enters by hand, and never leaves.
        return Dump(self._root, _copy=copy)

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        recorder = self._recorders.pop()
        atexit.unregister(recorder.close)
        recorder.stop(error)
