import importlib
import shlex
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from torchglass.cli import main

PROGRAMS = Path(__file__).parent / "programs"


@pytest.fixture(autouse=True)
def _among_the_programs(monkeypatch):
    """With no display. Modules named `x` and `y` must not outlast a test."""
    monkeypatch.chdir(PROGRAMS)
    monkeypatch.setattr(sys, "path", [str(PROGRAMS), *sys.path])
    monkeypatch.setenv("SSH_CONNECTION", "")
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER"):
        monkeypatch.delenv(name, raising=False)
    yield
    for name in ("x", "y", "zoo"):
        sys.modules.pop(name, None)


@pytest.fixture
def zoo():
    return importlib.import_module("zoo")


@pytest.fixture
def torchglass():
    """Takes a command line as it is typed, and checks its exit status."""

    def invoke(line, status=0):
        result = CliRunner().invoke(main, shlex.split(line), prog_name="torchglass", catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return invoke


@pytest.fixture
def show(torchglass):
    """What `show` prints for each step, with the heading's remark first."""

    def sections(line):
        parts = torchglass(f"show {line}").stdout.split("# == ")[1:]
        return {part.splitlines()[0].partition(": ")[0]: part for part in parts}

    return sections
