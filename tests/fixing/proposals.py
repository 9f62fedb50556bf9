"""Asks the rewrites for their edits, without a trial."""

import time

from torchglass.diagnosis.findings import Finding
from torchglass.dump.events import Start
from torchglass.dump.history import History
from torchglass.fixing.files import Files
from torchglass.fixing.target import Target
from torchglass.formats.stacks import Place


def target_at(file, line, edits=(), summary="", settings=(), rule=None, torch_version="2.13.0"):
    """Make the target for a line of the file as the edits leave it."""
    history = History()
    history.add(Start("run", 1, 0.0, versions={"torch": torch_version}))
    history.sources[str(file)] = ""
    finding = Finding("graph_break", "f", str(file), line, summary, None, rule=rule, _settings=settings)
    target = Target(finding, history, Files(time.time() + 1), edits)
    target.calls_of_compile = [Place(str(file), line)]
    return target


def rewritten(file, rewrite, **finding):
    """Return the first edit for the line marked `# here`, and the file's bytes with it."""
    lines = file.read_bytes().splitlines()
    (line,) = (number for number, text in enumerate(lines, 1) if b"# here" in text)
    target = target_at(file, line, **finding)
    edit = next(rewrite(target), None)
    return edit, edit and target.files.edited([edit])[edit.file]
