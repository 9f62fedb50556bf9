"""Holds the program's files as they were read, makes the patch, and writes it."""

from __future__ import annotations

import difflib
import io
import os
from collections.abc import Iterable
from pathlib import Path

from torchglass import saving
from torchglass.fixing import rewriting
from torchglass.fixing.edits import Edit, NotApplicable, changes_by_file

Texts = dict[str, bytes]
"""The new bytes of each file that is edited, by its real path."""


class Files:
    def __init__(self, began: float) -> None:
        self._began = began
        self._originals: Texts = {}

    def original(self, file: str) -> bytes:
        if file not in self._originals:
            try:
                if os.stat(file).st_ctime > self._began:
                    raise NotApplicable("its file changed after the program started")
                self._originals[file] = Path(file).read_bytes()
            except OSError as error:
                raise NotApplicable(f"its file cannot be read: {error.strerror}") from None
        return self._originals[file]

    def edited(self, edits: Iterable[Edit]) -> Texts:
        """Make the edits, each at its position in the original file. Edits that overlap raise `NotApplicable`."""
        texts = {file: rewriting.changed(self.original(file), each) for file, each in changes_by_file(edits).items()}
        return {file: text for file, text in texts.items() if text != self.original(file)}

    def patch(self, texts: Texts) -> tuple[bytes, str]:
        """Return a unified diff, and the folder that its paths start from."""
        root = os.path.commonpath([os.path.realpath("."), *texts])
        lines: list[bytes] = []
        for file, text in sorted(texts.items()):
            name = os.fsencode(Path(file).relative_to(root).as_posix()) + (b"\t" if " " in file else b"")
            sides = (io.BytesIO(side).readlines() for side in (self.original(file), text))
            lines += difflib.diff_bytes(difflib.unified_diff, next(sides), next(sides), b"a/" + name, b"b/" + name)
        unended = b"\n\\ No newline at end of file\n"
        return b"".join(line if line.endswith(b"\n") else line + unended for line in lines), root

    def write(self, texts: Texts) -> None:
        """Write all of the files or, if one has changed or cannot be written, none."""

        def require_unchanged() -> None:
            if stale := next((file for file in texts if Path(file).read_bytes() != self.original(file)), None):
                raise NotApplicable(f"{stale} has changed since it was read")

        saving.save({Path(file): text for file, text in texts.items()}, require_unchanged)
