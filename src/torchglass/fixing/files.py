"""Holds the program's files as they were read, makes the patch, and writes it."""

from __future__ import annotations

import difflib
import functools
import io
import itertools
import os
from collections.abc import Iterable, Sequence
from importlib.util import decode_source
from pathlib import Path

from torchglass import saving
from torchglass.analysis import NotApplicable
from torchglass.fixing import rebasing, rewriting
from torchglass.rules.edits import Edit

Texts = dict[str, bytes]
"""The new bytes of each file that is edited or added, by its real path."""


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

    def add(self, file: str) -> None:
        """Take note that a file is new, and must still be absent when the patch is written."""
        self._originals[file] = b""

    def edited(self, edits: Iterable[Edit]) -> Texts:
        """Make the edits in order. Each is for some version of its file. Raises `NotApplicable`."""
        by_file: dict[str, list[Edit]] = {}
        for edit in edits:
            if not edit.changes:
                raise NotApplicable("no file of yours leads to its torch.compile")
            by_file.setdefault(os.path.realpath(edit.file), []).append(edit)
        texts = {file: self._with(self.original(file), own) for file, own in by_file.items()}
        return {file: text for file, text in texts.items() if text != self.original(file)}

    def _with(self, data: bytes, edits: Sequence[Edit]) -> bytes:
        original = text_of(data)
        for source, together in itertools.groupby(edits, key=lambda edit: edit.source or original):
            changes = (rebasing.rebased(change, source, text_of(data)) for edit in together for change in edit.changes)
            data = rewriting.changed(data, tuple(dict.fromkeys(changes)))
        return data

    def original_line(self, file: str, line: int, texts: Texts) -> int:
        """Return where a line of a version's file is in the file as it was read."""
        file = os.path.realpath(file)
        return rebasing.line_in(text_of(self.original(file)), text_of(texts[file]), line) if file in texts else line

    def patch(self, texts: Texts, root: str | None = None) -> tuple[bytes, str]:
        """Return a unified diff, and the folder that its paths start from."""
        root = root or os.path.commonpath([os.path.realpath("."), *texts])
        lines: list[bytes] = []
        for file, text in sorted(texts.items()):
            name = os.fsencode(Path(file).relative_to(root).as_posix()) + (b"\t" if " " in file else b"")
            sides = (io.BytesIO(side).readlines() for side in (self.original(file), text))
            old_name = b"a/" + name if self.original(file) or os.path.exists(file) else b"/dev/null"
            lines += difflib.diff_bytes(difflib.unified_diff, next(sides), next(sides), old_name, b"b/" + name)
        unended = b"\n\\ No newline at end of file\n"
        return b"".join(line if line.endswith(b"\n") else line + unended for line in lines), root

    def write(self, texts: Texts) -> None:
        """Write all of the files or, if one has changed or cannot be written, none."""

        def require_unchanged() -> None:
            for file in texts:
                if (Path(file).read_bytes() if self.original(file) or os.path.exists(file) else b"") != self.original(
                    file
                ):
                    raise NotApplicable(f"{file} has changed since it was read")

        saving.save({Path(file): text for file, text in texts.items()}, require_unchanged)


@functools.lru_cache(64)
def text_of(data: bytes) -> str:
    """Decode a file as Python does, and as the record has it."""
    try:
        return decode_source(data)
    except (SyntaxError, UnicodeError):
        raise NotApplicable("its file is not Python that can be read") from None
