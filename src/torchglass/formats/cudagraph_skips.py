"""Parses the reason for which PyTorch did not use CUDA graphs."""

from __future__ import annotations

import re
from typing import NamedTuple

from torchglass.formats.stacks import Stack, parse_stack


class Skip(NamedTuple):
    reason: str
    stack: Stack

    @property
    def sizes(self) -> int | None:
        """How many sizes have a CUDA graph each, if this is the warning that they are many."""
        return int(found[1]) if (found := re.search(r"observed (\d{1,9}) distinct sizes", self.reason)) else None


def parse_skip(text: str) -> Skip:
    reason, _, traceback = text.partition("Found from :")
    reason = re.sub(r"skipping cudagraphs? (due to )?| \((arg|primals)\w+\)", "", reason)
    return Skip(" ".join(reason.split()).rstrip("."), parse_stack(re.sub(r'(?m)^ +File "', '  File "', traceback)))
