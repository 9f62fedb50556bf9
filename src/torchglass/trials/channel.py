"""Passes messages between a command and the process of the program in which it tries things."""

from __future__ import annotations

import pickle
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

from torchglass import saving
from torchglass.messages import say

_POLL_SECONDS, _QUIET_SECONDS = 0.02, 10
_T = TypeVar("_T")


class Channel:
    """Numbered messages in a run's folder. The two sides take turns."""

    def __init__(self, folder: Path) -> None:
        self.folder, self._number = folder, 0
        self._quiet_since = time.monotonic()

    def claim(self) -> bool:
        """Offer to answer. Only the first of the program's processes that does so may."""
        try:
            (self.folder / "claimed").touch(exist_ok=False)
        except FileExistsError:
            return False
        return True

    def send(self, message: object) -> None:
        saving.replace(self._next, pickle.dumps(message))
        self._number += 1

    def has_message(self) -> bool:
        return self._next.exists()

    def receive(self) -> Any:
        """Return the other side's next message, and wait for it if need be."""
        while not self.has_message():
            time.sleep(_POLL_SECONDS)
        message = pickle.loads(self._next.read_bytes())  # Our own run wrote it.
        self._number, self._quiet_since = self._number + 1, time.monotonic()
        return message

    def counted(self, items: Sequence[_T], doing: str) -> Iterator[_T]:
        """Yield the items, and now and then leave a note of how far the work on them is."""
        for number, item in enumerate(items, 1):
            if time.monotonic() - self._quiet_since > _QUIET_SECONDS:
                saving.replace(self.folder / "progress", f"{doing} {number} of {len(items)}".encode())
                self._quiet_since = time.monotonic()
            yield item

    def has_answer(self) -> bool:
        """Say whether the other side's message is there. Until it is, show the user its notes."""
        if (note := self.folder / "progress").exists():
            say(note.read_text(encoding="utf-8"))
            note.unlink()
        return self.has_message()

    @property
    def _next(self) -> Path:
        return self.folder / f"message_{self._number}"
