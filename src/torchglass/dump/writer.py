"""Writes one process's folder so that it can be read at any moment, and never at the cost of the user's files."""

from __future__ import annotations

import contextlib
import hashlib
import itertools
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from torchglass import saving
from torchglass.dump import codec, locks
from torchglass.dump.events import Event, Kept, Missing, Written

SCRATCH = ".torchglass.part"
_MOST_GENERATIONS = 20
"""Of outdated edits to one file, behind which a current one is still found."""


def encode_text(text: str) -> bytes:
    return text.encode("utf-8", "backslashreplace")


def digest(content: str | bytes) -> str:
    return hashlib.sha256(encode_text(content) if isinstance(content, str) else content).hexdigest()


class Manifest:
    """The texts that torchglass wrote under each name. A file with any other content is the user's."""

    def __init__(self, folder: Path, events: Iterable[Event] = ()) -> None:
        self.folder = folder
        self.digests: defaultdict[str, list[str]] = defaultdict(list)
        self.bases: dict[str, str | None] = {}
        for event in events:
            self.note(event)

    def note(self, event: Event) -> None:
        # A record may come from anywhere, so it cannot name a file outside its folder.
        if isinstance(event, Written | Kept) and os.path.basename(event.file) == event.file:
            self.digests[event.file].append(event.sha256)
            self.bases[event.file] = event.basis

    def is_users(self, name: str) -> bool:
        file = self.folder / name
        if not os.path.lexists(file):
            return False
        if name not in self.digests or file.is_symlink() or not file.is_file():
            return True
        return digest(file.read_bytes()) not in self.digests[name]


class Writer:
    """Appends events and writes files. It owns `record`, the locked events.jsonl, which holds `earlier`."""

    def __init__(self, folder: Path, record: locks.LockedFile, earlier: Sequence[Event] = ()) -> None:
        self.folder = folder
        self._record = record
        self._manifest = Manifest(folder, earlier)
        self.mid_line = False
        """Whether the last line has no end. That is so after a kill in mid-write, and after any write that failed."""
        self._loss: Missing | None = None
        if earlier:  # Its writer may have been killed.
            with record.path.open("rb") as stream:
                stream.seek(-1, os.SEEK_END)
                self.mid_line = stream.read(1) != b"\n"

    def append(self, event: Event) -> None:
        """Unbuffered, so a kill loses nothing and a fork doubles nothing. A loss is noted once there is room again."""
        data = (b"\n" if self.mid_line else b"") + b"".join(map(codec.encode, filter(None, [self._loss, event])))
        try:
            while data:
                done = self._record.append(data)
                self.mid_line, data = not data[:done].endswith(b"\n"), data[done:]
        except OSError as error:
            self._loss = Missing(None, "part of the run", str(error.strerror))
            if not self.mid_line:  # The one mark that a full disk has room for.
                with contextlib.suppress(OSError):
                    self._record.drop_last_byte()
                    self.mid_line = True
            raise
        self._loss = None
        self._manifest.note(event)

    def edit_of(self, name: str, basis: str) -> str | None:
        """The file, under this name or a spelling of it, that the user made by editing a text with this basis."""
        manifest, wanted = self._manifest, digest(basis)
        spellings = itertools.islice(_spellings(name), _MOST_GENERATIONS)
        return next(
            (file for file in spellings if manifest.bases.get(file) == wanted and manifest.is_users(file)), None
        )

    def write(self, name: str, text: str | bytes, basis: str | None = None) -> str:
        """Write a whole file or nothing. Returns its name, which differs from `name` if the user's file has that."""
        name = next(spelling for spelling in _spellings(name) if not self._manifest.is_users(spelling))
        data = encode_text(text) if isinstance(text, str) else text
        self.append(Written(name, digest(data), basis and digest(basis)))
        # Whatever the umask: edits to a file that others may write would not be allowed to run.
        saving.replace(self.folder / name, data, self.folder / SCRATCH, mode=0o644)
        return name

    def close(self) -> None:
        self._record.release()


def _spellings(name: str) -> Iterator[str]:
    stem, suffix = os.path.splitext(name)
    yield name
    yield f"{stem}.new{suffix}"
    for number in itertools.count(2):
        yield f"{stem}.new{number}{suffix}"
