"""Reads and edits a dump as its user would."""

import os
import re
import sys

import torch
from support import index_of


def rows_of(dump):
    """For each file in the index's tables, what they say under "Runs"."""
    return dict(re.findall(r"^\| \[`(.+?)`\]\(\1\) \| .* \| (.*) \|$", index_of(dump), re.MULTILINE))


def said_to_run(dump):
    return {name for name, runs in rows_of(dump).items() if runs != "no"}


def only(dump, pattern):
    (file,) = dump.glob(pattern)
    return file


def line_with(file, pattern):
    return next(number for number, line in enumerate(file.read_text().split("\n"), 1) if re.search(pattern, line))


def edit(file, pattern, replacement):
    text, count = re.subn(pattern, replacement, file.read_text(), count=1, flags=re.MULTILINE)
    assert count, f"no {pattern} in {file}"
    file.write_text(text)


def insert(file, pattern, statement):
    """Before the first line that begins with the pattern."""
    edit(file, rf"^( *)(?={pattern})", rf"\1{statement}\n\1")


def files_run(action, dump):
    """The action's result, and the dump's files in which a debugger would have seen a line run."""
    seen = set()

    @torch.compiler.disable
    def trace(frame, event, argument):
        if event == "line":
            seen.add(os.path.basename(frame.f_code.co_filename))
        return trace if frame.f_code.co_filename.startswith(str(dump)) else None

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        return action(), seen
    finally:
        sys.settrace(before)
