"""Decides where in a dump a process writes, and clears away finished runs."""

from __future__ import annotations

import contextlib
import errno
import itertools
import os
import platform
import sys
from collections.abc import Iterator
from pathlib import Path

from torchglass.dump import codec, locks
from torchglass.dump.events import End, Kept, Start
from torchglass.dump.reader import EVENTS, DumpError, Record, recorded_folders
from torchglass.dump.writer import SCRATCH, Manifest, Writer, digest

_TURNSTILE = ".torchglass.lock"
_ONLY_OURS_TO_WRITE = 0o755
_DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_VACANT = Start(run="", pid=0, time=0)
"""Heads the record of a cleared folder that still has edited files to account for."""


def this_machine() -> str:
    return digest(platform.node())[:12]


def is_elsewhere(start: Start) -> bool:
    return start.machine not in ("", this_machine())


def claim(root: Path, start: Start, *, afresh: bool, rank: int | None = None) -> tuple[Writer, list[Kept]]:
    """Take the first free folder for a process. Also gives the edited files that an earlier run left in it.

    Only a recording that begins `afresh` clears finished runs. To a process that joins one later, what has finished
    in the meantime may be the same job's ranks on another machine.

    It also clears the finished folder of its own `rank`, since a job on several machines may reuse its run's id.

    Raises `DumpError` for a path that can never hold a dump, and `OSError` for a full disk.
    """
    with _alone_in(root):
        if afresh:
            _sweep(root, start.run, rank)
        first = root if start.rank is None else root / f"rank_{start.rank}"
        for folder in itertools.chain([first], (root / f"process_{n}" for n in itertools.count(1))):
            if os.path.exists(folder / EVENTS) and _start_of(folder) not in (None, _VACANT):
                continue
            folder.mkdir(_ONLY_OURS_TO_WRITE, exist_ok=True)
            if (record := locks.LockedFile.acquire(folder / EVENTS)) is not None:
                break
        assert record is not None
        writer = Writer(folder, record)
        try:
            kept = _delete_ours(folder)
            record.clear()
            for event in (start, *kept):
                writer.append(event)
        except BaseException:
            writer.close()
            raise
        return writer, kept


def prepare(root: Path, run: str, rank: int | None = None) -> None:
    """Make a dump ready for the processes of a run that is about to begin. Raises as `claim` does."""
    with _alone_in(root):
        _sweep(root, run, rank)


@contextlib.contextmanager
def _alone_in(root: Path) -> Iterator[None]:
    """Processes choose their folders one at a time, or one's probe of a lock would look like an owner to another."""
    advice = "Choose another folder for the dump."
    if os.path.exists(root) and not os.path.isdir(root):
        raise DumpError(f"cannot write a dump to {root}: it is a file, not a folder. {advice}")
    try:
        root.mkdir(_ONLY_OURS_TO_WRITE, parents=True, exist_ok=True)
        if not os.access(root, os.W_OK):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
        with locks.exclusive(root / _TURNSTILE):
            yield
    except OSError as error:
        if error.errno in _DISK_FULL:
            raise
        raise DumpError(f"cannot write a dump to {root}: {error.strerror or error}. {advice}") from None


def _sweep(root: Path, run: str, rank: int | None) -> None:
    """Clear the folders of finished runs, and this process's own earlier recording."""
    starts = {folder: _start_of(folder) for folder in recorded_folders(root)}
    busy = {folder for folder, start in starts.items() if not _has_finished(folder, start)}
    live_runs = {run} | {start.run for folder in busy if (start := starts[folder])}
    own = run, os.getpid(), this_machine()
    taken = busy | {
        folder
        for folder, start in starts.items()
        if start
        and start.run in live_runs
        and (start.run, start.pid, start.machine) != own
        and (rank is None or (start.run, start.rank) != (run, rank))
    }
    for folder in starts.keys() - taken:
        if kept := _delete_ours(folder):
            (folder / EVENTS).write_bytes(b"".join(map(codec.encode, (_VACANT, *kept))))
            continue
        (folder / EVENTS).unlink()
        if folder != root:
            with contextlib.suppress(OSError):
                folder.rmdir()


def _start_of(folder: Path) -> Start | None:
    """Read the first event, or None if it was cut short. Raises `DumpError` if the record is not ours to replace."""
    try:
        return next(event for event in Record(folder) if isinstance(event, Start))
    except DumpError as error:
        with (folder / EVENTS).open("rb") as stream:
            if codec.OPENING.startswith(stream.read(len(codec.OPENING))):
                return None
        raise DumpError(f"cannot write a dump to {folder} without replacing a file of yours: {error}") from None


def _has_finished(folder: Path, start: Start | None) -> bool:
    """Say whether the process can be shown to have ended. A lock may say nothing about another machine's."""
    if (record := locks.LockedFile.acquire(folder / EVENTS)) is None:
        return False
    record.release()
    if start is None or start == _VACANT:
        return True
    if not is_elsewhere(start) and (record.has_locks or not _exists(start.pid)):
        return True
    return any(isinstance(event, End) for event in Record(folder))


def _exists(pid: int) -> bool:
    if sys.platform == "win32":  # There, any signal ends the process.
        return True
    try:
        os.kill(pid, 0)
    except (ProcessLookupError, OverflowError):
        return False
    except PermissionError:
        pass
    return True


def left_unfinished(root: Path, run: str) -> list[Path]:
    """List the folders of other runs that stay because they are another machine's."""
    starts = ((folder, _start_of(folder)) for folder in recorded_folders(root))
    return [folder for folder, start in starts if start and start.run != run and is_elsewhere(start)]


def _delete_ours(folder: Path) -> list[Kept]:
    manifest = Manifest(folder, Record(folder) if _start_of(folder) else ())
    edited = filter(manifest.is_users, manifest.digests)
    kept = [Kept(name, manifest.digests[name][-1], manifest.bases[name]) for name in edited]
    for name in {SCRATCH, *manifest.digests} - {event.file for event in kept}:
        (folder / name).unlink(missing_ok=True)
    return kept
