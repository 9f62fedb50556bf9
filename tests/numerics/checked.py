"""Runs a program under the checks, and reads what they found."""

import contextlib
import inspect
import runpy
import warnings
from dataclasses import dataclass, field
from pathlib import Path

import torchglass
from torchglass.diagnosis import gaps
from torchglass.diagnosis.detectors import numerics
from torchglass.dump.discovery import processes_in
from torchglass.rules.context import Context


@dataclass
class Outcome:
    path: Path
    findings: list = field(default_factory=list)
    notes: list = field(default_factory=list)

    @property
    def only(self):
        (finding,) = self.findings
        return finding

    @property
    def script(self):
        (script,) = self.path.glob("reproduce_*.py")
        return script


@contextlib.contextmanager
def checking(path, checks):
    """A fault in a check, which would cost only a warning, fails the test."""
    outcome = Outcome(path)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", RuntimeWarning)
        with torchglass.prepare_debug(path, numerics=checks):
            yield outcome
    assert not [str(each.message) for each in caught if "torchglass: could not" in str(each.message)]
    (process,) = processes_in(path)
    outcome.findings += numerics.findings(Context(process.history()))
    outcome.notes += [gap.note for gap in gaps.gaps_in(process, process.history())]


def marked(function):
    """The file and number of its line that ends in `# here`."""
    lines, first = inspect.getsourcelines(function)
    (line,) = (number for number, text in enumerate(lines, first) if text.endswith("# here\n"))
    return inspect.getsourcefile(function), line


def place(finding):
    return finding.file, finding.line


def exit_of(script):
    """Runs a reproducer in this process, which is seconds quicker than in another."""
    try:
        runpy.run_path(str(script), run_name="__main__")
    except SystemExit as exit:
        return exit.code
    return None
