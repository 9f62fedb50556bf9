"""Reads the manual's pages."""

import re
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).parent.parent.parent
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
_FENCE = re.compile(r"^(?:<!-- from (\S+) -->\n)?```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


@dataclass
class Command:
    line: str
    typed: list[str] = field(default_factory=list)
    """At a debugger's prompt."""
    shown: list[str] = field(default_factory=list)


@dataclass
class Block:
    quoted_file: str
    language: str
    text: str

    @property
    def commands(self):
        if self.language == "sh":
            return [Command(line) for line in self.text.splitlines()]
        commands = []
        for line in self.text.splitlines() if self.language == "console" else ():
            if line.startswith("$ "):
                commands.append(Command(line[2:]))
            elif line.startswith("(Pdb) "):
                commands[-1].typed.append(line.removeprefix("(Pdb) "))
            else:
                commands[-1].shown.append(line)
        return commands

    @property
    def own_file(self):
        """The name of the file that the reader is to put it in."""
        match = re.match(r"# (\w+\.(py|toml))\n", self.text)
        return match and match[1]


def blocks(page):
    return [Block(*groups) for groups in _FENCE.findall(page.read_text(encoding="utf-8"))]


def prose(page):
    return _FENCE.sub("", page.read_text(encoding="utf-8"))


def first_missing(lines, text):
    """The first line that is not in the text, after the others. Spacing and times may differ; `...` is any text."""
    rest = _steady(text)
    for line in lines:
        for part in _steady(line).split("..."):
            _, found, rest = rest.partition(part.strip()) if part.strip() else ("", True, rest)
            if not found:
                return line
    return None


def _steady(text):
    return re.sub(r"\d+\.\d s\b", "N s", " ".join(text.split()))
