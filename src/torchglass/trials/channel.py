"""Passes messages between a command and the process of the program in which it tries things."""

from __future__ import annotations

import pickle
import time
from pathlib import Path
from typing import Any

from torchglass import saving

_POLL_SECONDS = 0.02


class Channel:
    """Numbered messages in a run's folder. The two sides take turns."""

    def __init__(self, folder: Path) -> None:
        self.folder, self._number = folder, 0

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
        self._number += 1
        return message

    @property
    def _next(self) -> Path:
        return self.folder / f"message_{self._number}"
