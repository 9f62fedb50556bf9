"""Writes the file that a command's `-o` names, and words a failure."""

from __future__ import annotations

import contextlib
import errno
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from torchglass import saving
from torchglass.cli.errors import BadInput

_OUT_OF_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def write_output(path: Path, pieces: Iterable[str]) -> None:
    with writing(path):
        saving.save({path: (piece.encode() for piece in pieces)})


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn a failure to write the file into a message."""
    earlier = _version(path)
    try:
        yield
    except OSError as error:
        kept = " The earlier file is unchanged." if earlier and earlier == _version(path) else ""
        advice = " Free some space, or give -o a file on another disk." if error.errno in _OUT_OF_ROOM else ""
        raise BadInput(f"cannot write {path}: {error.strerror}.{kept}{advice}") from None


def _version(path: Path) -> tuple[int, int] | None:
    return (path.stat().st_mtime_ns, path.stat().st_size) if os.path.isfile(path) else None
