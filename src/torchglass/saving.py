"""Writes every file of torchglass's own, so that a failure or a kill leaves what was there before."""

from __future__ import annotations

import contextlib
import errno
import functools
import os
import re
import secrets
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import IO

Content = bytes | Iterable[bytes] | Callable[[IO[bytes]], object]
"""The bytes, whole or in pieces, or a function that writes them."""
_DESCRIPTORS = re.compile(r"/proc/.*/fd|/dev/fd")


def replace(path: Path, content: Content, draft: Path | None = None, mode: int = 0o666) -> None:
    """Put a whole new file at a path that is known to be ours."""
    with _removed_afterwards(draft or _draft_beside(path)) as draft:
        _write(draft, content, mode)
        draft.replace(path)


def save(files: Mapping[Path, Content], before_replacing: Callable[[], None] = lambda: None) -> None:
    """Write files that the user named: all of them or, if one is read-only or the disk is full, none.

    A file that exists keeps its owner, its permissions and its links. `before_replacing` may raise to call it off.
    """
    with contextlib.ExitStack() as drafts:
        steps = [_prepare(path, content, drafts) for path, content in files.items()]
        before_replacing()
        for step in steps:
            step()


def require_writable(path: Path) -> None:
    """Raise `OSError` if the file is read-only, also for root, or if it is new and its folder is."""
    if not path.exists():
        folder = Path(os.path.realpath(path)).parent
        if not (folder.is_dir() and os.access(folder, os.W_OK)):
            raise _error(errno.EACCES if folder.is_dir() else errno.ENOENT, path)
        return
    os.close(os.open(path, os.O_WRONLY))
    if not path.stat().st_mode & 0o222:
        raise _error(errno.EACCES, path)


def _prepare(path: Path, content: Content, drafts: contextlib.ExitStack) -> Callable[[], None]:
    """Do all that can fail for lack of room or of permission, and return the last step."""
    if _is_stream(path):
        return functools.partial(_write, path, content)
    require_writable(path)
    target = Path(os.path.realpath(path))
    if not os.access(target.parent, os.W_OK):
        return functools.partial(_write, target, content)
    draft = drafts.enter_context(_removed_afterwards(_draft_beside(target)))
    is_replaceable = not target.exists() or _create_like(draft, target)
    _write(draft, content)
    return functools.partial(_rename if is_replaceable else _move_contents, draft, target)


def _is_stream(path: Path) -> bool:
    """Return whether the path is a device, a pipe, or an open descriptor such as /dev/stdout."""
    with contextlib.suppress(FileNotFoundError):
        path.stat()  # This raises for a loop of links.
    while not _DESCRIPTORS.fullmatch(os.path.realpath(path.parent)):
        if not path.is_symlink():
            return path.exists() and not path.is_file()
        path = path.parent / path.readlink()
    return True


def _draft_beside(target: Path) -> Path:
    # The name has a fixed length, because the file's own may be as long as a name can be.
    return target.with_name(f".torchglass-{secrets.token_hex(4)}.part")


@contextlib.contextmanager
def _removed_afterwards(draft: Path) -> Iterator[Path]:
    try:
        yield draft
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


def _create_like(draft: Path, target: Path) -> bool:
    """Create an empty file with the target's owner and permissions, and return whether it can replace the target."""
    wanted = target.stat()
    draft.touch(0o600, exist_ok=False)
    made = draft.stat()
    try:
        if (made.st_uid, made.st_gid) != (wanted.st_uid, wanted.st_gid):
            os.chown(draft, wanted.st_uid, wanted.st_gid)
        shutil.copystat(target, draft)
    except OSError:
        return False
    return wanted.st_nlink == 1


def _write(path: Path, content: Content, mode: int = 0o666) -> None:
    with open(path, "wb", opener=functools.partial(os.open, mode=mode)) as stream:
        if callable(content):
            content(stream)
        else:
            stream.writelines([content] if isinstance(content, bytes) else content)


def _rename(draft: Path, target: Path) -> None:
    try:
        draft.replace(target)
    except OSError as error:
        if error.errno != errno.EBUSY:  # Unless the file is a mount point, as in a container.
            raise
        _move_contents(draft, target)


def _move_contents(draft: Path, target: Path) -> None:
    """Overwrite a file that must keep its identity. The draft has shown that there is room, and frees it."""
    contents = draft.read_bytes()
    draft.unlink()
    with target.open("r+b") as stream:
        stream.write(contents)
        stream.truncate()


def _error(number: int, path: Path) -> OSError:
    return OSError(number, os.strerror(number), os.fspath(path))
