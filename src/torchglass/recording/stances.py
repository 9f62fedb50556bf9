"""Counts the calls that `torch.compiler.set_stance` sends to eager. Under other stances it costs nothing."""

from __future__ import annotations

import contextlib
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

from torchglass.dump import events
from torchglass.dynamo import lookups, patches
from torchglass.dynamo.private import find
from torchglass.formats.stacks import Stack
from torchglass.recording.ending import program_stack

_FRAMES = find("_dynamo.eval_frame")


class StanceCounter:
    def __init__(self, shielded: Callable[[str], contextlib.AbstractContextManager[None]]) -> None:
        self._shielded = shielded
        self._calls: Counter[tuple[str, Stack]] = Counter()
        self._misses: list[tuple[tuple[str, Stack], Callable[[], int]]] = []
        """What counts for the stance that is in force."""
        self._counting = contextlib.ExitStack()
        self._set_at: dict[int, tuple[object, Stack]] = {}
        """Where the latest stances were set. Leaving a block restores an earlier one, from another line."""

    @contextlib.contextmanager
    def tracking(self) -> Iterator[None]:
        with self._counting, patches.observed(getattr(_FRAMES, "_set_stance", None), self._changing):
            self._count_under(getattr(_FRAMES, "_stance", None), ())
            yield

    def sent_to_eager(self) -> list[events.SentToEager]:
        return [events.SentToEager(name, calls, number) for (name, calls), number in self._so_far().items()]

    def _so_far(self) -> Counter[tuple[str, Stack]]:
        return self._calls + Counter({key: misses() for key, misses in self._misses})

    def _changing(self, stance: Any) -> None:
        with self._shielded("a change of stance"):
            own = program_stack()
            self._set_at = dict(list(self._set_at.items())[-8:])
            _, own = self._set_at.setdefault(id(stance), (stance, own))
            self._count_under(stance, own)

    def _count_under(self, stance: Any, set_at: Stack) -> None:
        self._counting.close()
        self._calls, self._misses = self._so_far(), []
        key = getattr(stance, "stance", ""), set_at

        def on_entry(choose: Callable[..., Any], callback: object) -> Any:
            if callable(callback):
                self._calls[key] += 1
            return choose(callback)

        if key[0] == "force_eager":
            self._counting.enter_context(patches.around(_FRAMES, "_callback_from_stance", on_entry))
        elif key[0] == "eager_on_recompile":
            self._misses.append((key, self._counting.enter_context(lookups.counting_misses())))
