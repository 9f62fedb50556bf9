"""Keeps the ranks of a job in step during a trial, through their store. That adds no collective to the program's."""

from __future__ import annotations

import datetime
import itertools
from typing import Any

import torch

from torchglass.dynamo.private import find

_NO_LIMIT = datetime.timedelta(days=1)
"""A rank that hangs is ended from outside."""


class Ranks:
    """The processes that make a trial together. By default that is this one alone."""

    def __init__(self, store: Any = None) -> None:
        self._store, self._votes = store, itertools.count()

    @classmethod
    def meeting_at(cls, name: str, patience: float) -> Ranks:
        """Wait for all ranks to come to the trial of this name. Either all get each other, or each is alone."""
        if not is_distributed():
            return cls()
        store = find("distributed:PrefixStore")(f"torchglass {name}", find(_DEFAULT_STORE)())
        if store.add("arrived", 1) == torch.distributed.get_world_size():
            store.compare_set("meeting", "", "all")
        try:
            store.wait(["meeting"], datetime.timedelta(seconds=patience + 0.01))
        except RuntimeError:  # The time is up.
            store.compare_set("meeting", "", "none")
        return cls(store if store.get("meeting") == b"all" else None)

    @property
    def is_shared(self) -> bool:
        return self._store is not None

    @property
    def may_communicate(self) -> bool:
        """Whether a collective can be repeated."""
        return self.is_shared or not is_distributed()

    def any(self, is_so: object) -> bool:
        """Return whether something is so on any rank. Each must ask the same questions, in the same order."""
        if self._store is None:
            return bool(is_so)
        vote = next(self._votes)
        self._store.add(f"{vote} yes", int(bool(is_so)))
        if self._store.add(f"{vote} given", 1) == torch.distributed.get_world_size():
            self._store.set(f"{vote} done", "1")
        self._store.wait([f"{vote} done"], _NO_LIMIT)
        return bool(self._store.add(f"{vote} yes", 0))


_DEFAULT_STORE = "distributed.distributed_c10d:_get_default_store"


def is_distributed() -> bool:
    distributed = torch.distributed
    return distributed.is_available() and distributed.is_initialized() and distributed.get_world_size() > 1
