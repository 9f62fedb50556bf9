"""Runs a rule's example, or a program made from it."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from support import PATIENCE, before_torch, run_script, write

import torchglass
from torchglass.rules import manual

RECORDER = """
import runpy, sys, torchglass
with torchglass.prepare_debug("torchglass_dump", numerics=sys.argv[1:]):
    runpy.run_path("example.py", run_name="__main__")
"""
"""What `record` does, for a forked process that has imported PyTorch already."""


def checks_of(entry):
    """Return the numerics checks that a command asks for, or None if it is more than a recording."""
    match = re.fullmatch(r"torchglass record((?: --numerics \w+)*) example\.py", entry.command)
    return match and match[1].split()[1::2]


def run_example(entry, folder, program):
    if before_torch("2.8"):
        pytest.skip("this PyTorch gives no reasons for breaks and recompiles")
    if "torch.jit.script(" in entry.example and not before_torch("2.16"):
        pytest.skip("this PyTorch has no TorchScript")
    if "transformers" in entry.example:
        pytest.importorskip("transformers")
    write(folder / "example.py", program)
    if (checks := checks_of(entry)) is not None:
        result = run_script(write(folder / "recorder.py", RECORDER), *checks, cwd=folder)
    else:
        line = f"PATH={shlex.quote(str(Path(sys.executable).parent))}:$PATH; {entry.command}"
        result = subprocess.run(line, shell=True, cwd=folder, capture_output=True, text=True, timeout=PATIENCE)
    return result, torchglass.load(folder / "torchglass_dump").findings


def is_slow(entry):
    return checks_of(entry) is None or "transformers" in entry.example or "@torch.compile  #" in entry.example


RUNNABLE = [
    pytest.param(entry, id=entry.id, marks=[pytest.mark.slow] if is_slow(entry) else [])
    for entry in manual.entries()
    if not entry.needs
]
