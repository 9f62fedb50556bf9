"""Reduces a printed graph, or a wrapper with its kernels, to what it does: no names, paths or comments."""

from __future__ import annotations

import re

from torchglass.formats.fx import RELEASES
from torchglass.formats.fx_inputs import tidied
from torchglass.formats.fx_wrapping import unwrapped

_COMMENT = re.compile(r"\s*(?:#(?!\s*(?:pragma|include|define|if|else|endif))|//).*")
_NOISE = re.compile(
    r"""(?<=['"])(?:[A-Za-z]:)?[/\\][^'"\n]*(?=['"])"""  # A path.
    r"|\b[a-z0-9]{52}\b|\b[0-9A-F]{64}\b|\b0x[0-9a-f]{8,}\b"  # A key of a cache, or an address.
    r"|(?<=cuda[:(])\d+|(?<=index=)\d+|(?<=_device\()\d+|(?<=_DeviceGuard\()\d+|(?<=get_raw_stream\()\d+"
    rf"|{RELEASES}"
)
_BOUND = re.compile(r"^\s*((?:\w+, ?)*\w+),?(?:: \".*?\")? = ")
_PARAMETER = re.compile(r"[(,] ?(\w+)(?= ?[:,)])")
_WORD = re.compile(r"(?<![\w.])[^\W\d]\w*\b(?!=[^=])")
_WRAPPED = re.compile(r"def forward\(\n((?: +\w.*\n)+) *\)")
_SYMBOL = re.compile(r"[su]\d+")


def _on_one_line(header: re.Match[str]) -> str:
    parameters = (line.strip().partition("  # ")[0].rstrip(",") for line in header[1].splitlines())
    return f"def forward({', '.join(parameters)})"


class NormalizedCode:
    def __init__(self, text: str) -> None:
        # A log and an older dump have the inputs and the long statements as PyTorch printed them.
        text = _WRAPPED.sub(_on_one_line, tidied(unwrapped(text)))
        self.lines = [line.rstrip() for line in text.split("\n") if line.strip() and not _COMMENT.fullmatch(line)]
        bare = [_NOISE.sub("", line) for line in self.lines]
        numbers: dict[str, str] = {}
        for line in bare:
            bound = _BOUND.match(line)
            names = _PARAMETER.findall(line) if line.lstrip().startswith("def ") else []
            for name in (*names, *(re.findall(r"\w+", bound[1]) if bound else ())):
                numbers.setdefault(name, f"%{len(numbers)}")

        def number_of(word: re.Match[str]) -> str:
            if _SYMBOL.fullmatch(word[0]):
                numbers.setdefault(word[0], f"%{len(numbers)}")
            return numbers.get(word[0], word[0])

        self.numbered = [_WORD.sub(number_of, line) for line in bare]
        """The lines, with each name replaced by its place in the order of definition."""

    @property
    def unnumbered(self) -> list[str]:
        """The lines without even those numbers, since one more operation shifts every later number."""
        return [re.sub(r"%\d+", "%", line) for line in self.numbered]
