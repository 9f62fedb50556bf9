"""`setup_compilation_debugging` and `debug_guard_failures`."""

from __future__ import annotations

import logging
import os
from functools import partial
from types import CodeType

from torchglass import dynamo
from torchglass.messages import say
from torchglass.torch_logs.bytecode import decompiled_source
from torchglass.torch_logs.notes import say_once
from torchglass.torch_logs.switches import Handle, attachment, switch_on

_ALWAYS = ("recompiles", "graph_breaks", "guards", "bytecode")


def setup_compilation_debugging(
    *logs: str, log_dir: str | os.PathLike[str] | None = None, compile_debug: bool = False
) -> Handle:
    """Switch on PyTorch's logs of recompiles, graph breaks, guards and bytecode, the last with decompiled source.

    `logs` are further ones, named as in TORCH_LOGS: "dynamo", "+inductor", "output_code". Whatever is on already,
    through that variable or `set_logs`, stays on. With `log_dir`, each rank also appends to `rank_N.log` in that
    folder. `compile_debug=True` has PyTorch write its TORCH_COMPILE_DEBUG folder, inside `log_dir` if there is one.

    Says on standard error what it changed. The handle's `undo()`, or the end of a `with` block, changes it back.
    """
    entries = _entries((*_ALWAYS, *logs))
    if isinstance(compile_debug, str | os.PathLike):
        raise TypeError(f"compile_debug is True or False, not {compile_debug!r}; name the folder with log_dir")
    # Not at the top: importing this function may precede settings that PyTorch reads on import.
    dynamo.load()
    from torchglass.torch_logs import files
    from torchglass.torch_logs.settings import DEBUG_FOLDER, settings_for_compile_debug, settings_for_log

    features = {entry: settings_for_log(entry) for entry in entries}
    if "-bytecode" not in entries:
        features["decompiled source"] = decompiled_source()
    folder = None if log_dir is None else files.usable_folder(log_dir)
    if folder:
        copy = attachment(f"copy in {folder}", partial(files.copy_to, folder))
        features[f"a copy in {files.RankFile(folder).path()}"] = copy
    if compile_debug:
        root = str(folder / "torch_compile_debug") if folder else DEBUG_FOLDER.get()
        features[f"TORCH_COMPILE_DEBUG in {root}"] = {**settings_for_compile_debug(), DEBUG_FOLDER: root}
    handle = switch_on(features)
    _explain_gaps({entry.lstrip("+") for entry in entries}, compile_debug)
    return handle


def _explain_gaps(logs: set[str], compile_debug: bool) -> None:
    """Reasons for which something that is switched on may still not appear."""
    from torchglass.torch_logs.settings import compile_debug_resets_logs, inductor_has_a_cache

    if "trace_call" in logs and not hasattr(CodeType, "co_positions"):
        say_once("trace_call needs Python 3.11, and logs nothing here; trace_source gives the lines")
    if (compile_debug or "schedule" in logs) and inductor_has_a_cache():
        say_once(
            "a graph that Inductor finds in its cache has no schedule and no debug files; "
            "TORCHINDUCTOR_FORCE_DISABLE_CACHES=1 has it compile each one"
        )
    if compile_debug and compile_debug_resets_logs():
        say_once("the debug folder will have Inductor's files, but not the debug logs: those need torch 2.4")
    if logging.root.manager.disable >= logging.DEBUG:
        say_once("the program called logging.disable(), which hides these logs; logging.disable(0) shows them")


def _entries(logs: tuple[object, ...]) -> list[str]:
    """One for each log. As in TORCH_LOGS, commas separate them, and the last mention counts."""
    entries = {}
    for text in logs:
        if not isinstance(text, str):
            raise TypeError(f"name each log with a string of its own, such as 'dynamo' or '+inductor', not {text!r}")
        for entry in filter(None, map(str.strip, text.split(","))):
            entries[entry.lstrip("+-")] = entry
    return list(entries.values())


def debug_guard_failures() -> Handle:
    """Print each guard that fails from now on, with the old value, the new value and the line that needed it.

    Also sets `torch._dynamo.config.verbose`. Says on standard error what it changed. The handle's `undo()`, or the
    end of a `with` block, changes it back.
    """
    dynamo.load()
    from torchglass.torch_logs import guard_hooks
    from torchglass.torch_logs.failures import Reporter
    from torchglass.torch_logs.settings import VERBOSE

    features = {}
    if guard_hooks.can_watch():
        features["reports of failed guards"] = attachment("failed guards", lambda: guard_hooks.watch(Reporter()))
    else:
        say("warning: cannot see failed guards in this PyTorch; setup_compilation_debugging() shows PyTorch's log")
    return switch_on({**features, VERBOSE.name: {VERBOSE: True}})
