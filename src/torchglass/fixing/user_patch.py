"""Applies a diff that somebody else wrote to copies of the program's files. Git knows the format's many dialects."""

from __future__ import annotations

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from torchglass.analysis import NotApplicable
from torchglass.dump.text import one_line
from torchglass.fixing.files import Files, Texts
from torchglass.formats.files import is_library

_SECONDS = 60


def applied(diff: bytes, files: Files) -> Texts:
    """Return the files as the diff leaves them. Its paths start at the working folder. Raises `NotApplicable`."""
    if shutil.which("git") is None:
        raise NotApplicable("reading a patch needs git, which is not on PATH")
    diff = diff.removeprefix(b"\xef\xbb\xbf")
    with tempfile.TemporaryDirectory() as folder:
        level, names = _names(diff, folder)
        paths = {name: os.path.realpath(name) for name in names}
        for name, path in paths.items():
            if not name.endswith(".py") or is_library(path) or os.path.isabs(name) or ".." in Path(name).parts:
                raise NotApplicable(f"{name} is not a Python file of your own below the working folder")
            if not os.path.exists(path):
                files.add(path)
                continue
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, name).write_bytes(files.original(path).replace(b"\r\n", b"\n"))
        _git(diff, folder, level)
        texts = {path: _result(Path(folder, name), name, files.original(path)) for name, path in paths.items()}
    if not (changed := {path: text for path, text in texts.items() if text != files.original(path)}):
        raise NotApplicable("it changes nothing")
    return changed


def _names(diff: bytes, folder: str) -> tuple[str, list[str]]:
    """Find out whether the paths begin with a folder such as `a/`, and list them."""
    whole = [
        os.fsdecode(each.split(b"\t", 2)[2])
        for each in _git(diff, folder, "-p0", "--numstat", "-z").split(b"\0")
        if each
    ]
    if any(map(os.path.exists, whole)) or not all("/" in each for each in whole):
        return "-p0", whole
    return "-p1", [each.partition("/")[2] for each in whole]


def _git(diff: bytes, folder: str, *options: str) -> bytes:
    variables = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    variables |= {
        "GIT_CEILING_DIRECTORIES": os.path.dirname(folder),
        "GIT_CONFIG_GLOBAL": os.devnull,
        "GIT_CONFIG_NOSYSTEM": "1",
    }
    command = ["git", "apply", "--recount", "--whitespace=nowarn", *options]
    given = diff.replace(b"\r\n", b"\n").rstrip(b"\n") + b"\n"
    result = subprocess.run(command, input=given, cwd=folder, env=variables, capture_output=True, timeout=_SECONDS)
    if result.returncode:
        said = (line.removeprefix("error: ") for line in result.stderr.decode(errors="replace").splitlines())
        raise NotApplicable(one_line("; ".join(said), 300))
    return result.stdout


def _result(copy: Path, name: str, original: bytes) -> bytes:
    if copy.is_symlink() or not copy.is_file():
        raise NotApplicable(f"it does not leave {name} a file, and only edited and new files can be tried")
    text = copy.read_bytes()
    try:
        compile(text, name, "exec", dont_inherit=True)
    except (SyntaxError, ValueError) as error:
        raise NotApplicable(f"it leaves {name} with a syntax error: {error}") from None
    return text.replace(b"\n", b"\r\n") if b"\r\n" in original else text
