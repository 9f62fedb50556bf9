"""Saves the reduced script and its data. It replaces only what an earlier `reduce` wrote and nobody has changed."""

from __future__ import annotations

import hashlib
import itertools
import os
import re
import shutil
from pathlib import Path
from typing import IO

from torchglass import saving

DATA_PATH = "__file__.removesuffix('.py') + {suffix!r}"
"""How a script names the file with its data."""
_SEAL = re.compile(rb"# Written by torchglass reduce: (\w+)(?: (\S+) (\w+))?\r?\n?\Z")


def is_replaceable(script: Path) -> bool:
    return not os.path.lexists(script) or _seal_of(script) is not None


def save(text: str, data: Path | None, wanted: Path) -> tuple[Path, Path | None]:
    """Return the files that were written. They have other names where files of the user's are in the way."""
    names = (wanted.with_stem(f"{wanted.stem}_{number}") for number in itertools.count(2))
    script = next(filter(is_replaceable, itertools.chain([wanted], names)))
    earlier = _data_of(script)
    files: dict[Path, saving.Content] = {}
    seal, data_file = "", None
    if data:
        suffixes = itertools.chain([".pt"], (f"_{number}.pt" for number in itertools.count(2)))
        suffix = next(each for each in suffixes if (at := _beside(script, each)) == earlier or not os.path.lexists(at))
        data_file = _beside(script, suffix)
        text = text.replace(DATA_PATH.format(suffix=".pt"), DATA_PATH.format(suffix=suffix))
        seal = f" {suffix} {_digest_of_file(data)}"
        files[data_file] = lambda stream: _copy(data, stream)
    files[script] = f"{text}# Written by torchglass reduce: {_digest(text.encode())}{seal}\n".encode()
    saving.save(files)
    if earlier and earlier != data_file:
        earlier.unlink()
    return script, data_file


def _seal_of(script: Path) -> re.Match[bytes] | None:
    """Return the script's last line if it shows that the rest is as it was written."""
    text = script.read_bytes().replace(b"\r\n", b"\n") if script.is_file() else b""
    seal = _SEAL.search(text)
    return seal if seal and seal[1].decode() == _digest(text[: seal.start()]) else None


def _data_of(script: Path) -> Path | None:
    if (seal := _seal_of(script)) is None or seal[2] is None:
        return None
    data = _beside(script, seal[2].decode())
    return data if data.is_file() and _digest_of_file(data) == seal[3].decode() else None


def _beside(script: Path, suffix: str) -> Path:
    return Path(os.fspath(script).removesuffix(".py") + suffix)


def _copy(source: Path, stream: IO[bytes]) -> None:
    with source.open("rb") as original:
        shutil.copyfileobj(original, stream)


def _digest(text: bytes) -> str:
    return hashlib.sha256(text).hexdigest()[:16]


def _digest_of_file(file: Path) -> str:
    digest = hashlib.sha256()
    with file.open("rb") as stream:
        while block := stream.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()[:16]
