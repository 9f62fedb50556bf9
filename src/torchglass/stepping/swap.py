"""Puts the dump's files in place of the code that runs, keeps up with edits, and takes them away again."""

from __future__ import annotations

import bdb
import contextlib
import threading
from collections.abc import Iterator
from types import CodeType
from typing import ClassVar

from torchglass.dump.edits import idle_edits
from torchglass.dump.reader import DumpError
from torchglass.dynamo import cache, cudagraphs
from torchglass.dynamo.functions import root_of
from torchglass.interrupts import reraise_if_from_signal
from torchglass.messages import say
from torchglass.recording.sources import RECORDED
from torchglass.stepping import entry_hooks, prompt
from torchglass.stepping.swapped_file import SwappedFile
from torchglass.stepping.traced_scopes import Trace
from torchglass.stepping.variants import Variant

_BYPASSED = "CUDA graphs are off while you debug, so that the kernels' files run."
_REPLAYED = (
    "if the program uses CUDA graphs, breakpoints and edits in the kernels' files have no effect on this release of "
    'PyTorch. To use them, compile without mode="reduce-overhead".'
)


class Swap:
    """Swaps the dump's files in. A process has one at most, since two would undo each other's work."""

    current: ClassVar[Swap | None] = None

    def __init__(self, *, for_good: bool) -> None:
        self.variants: dict[int, Variant] = {}
        """By the id of the code in Dynamo's cache."""
        self.by_file: dict[str, tuple[Variant, SwappedFile]] = {}
        """For the files that run."""
        self.traces: dict[str, Trace] = {}
        """What is known of the variables of the compile that is under way, by its id."""
        self._for_good = for_good
        self._overrides: dict[int, entry_hooks.CacheOverride] = {}
        self._cached: list[CodeType] = []
        self._backend: object = None
        self._said: dict[object, object] = {}
        self._lock = threading.RLock()
        self._loading = False
        self._cudagraphs: contextlib.ExitStack | None = None

    @classmethod
    @contextlib.contextmanager
    def open(cls, *, for_good: bool = False) -> Iterator[Swap]:
        """A swap that is `for_good` gives Dynamo the source of each new frame to cache, so its first call runs it."""
        if cls.current:
            yield cls.current
            return
        swap = cls.current = cls(for_good=for_good)
        try:
            with entry_hooks.watched(swap), prompt.shielded():
                for original in cache.compiled_frames():
                    for entry in cache.entries(original):
                        with swap._shielded():
                            swap.variants[id(entry.code)] = swap._variant(original, entry)
                swap.entering()
                yield swap
        finally:
            cls.current = None
            swap._close()

    @property
    def swapped_files(self) -> list[SwappedFile]:
        return [swapped for variant in list(self.variants.values()) for swapped in variant.swapped_files]

    @contextlib.contextmanager
    def _shielded(self) -> Iterator[None]:
        with self._lock:
            try:
                yield
            except bdb.BdbQuit:
                raise
            except Exception as error:
                reraise_if_from_signal(error)
                self._say_once(type(error), f"some files take no breakpoints, due to a bug in torchglass: {error!r}")

    def _say_once(self, subject: object, message: str) -> None:
        if self._said.get(subject) != message:
            self._said[subject] = message
            say(message)

    def _variant(self, original: CodeType, entry: cache.Entry) -> Variant:
        if id(original) not in self._overrides:
            self._overrides[id(original)] = entry_hooks.override_of(original)
        return Variant(
            entry, self._overrides[id(original)], RECORDED.get(entry.code), self.traces.pop(entry.label or "", None)
        )

    def frame_compiled(self, original: CodeType, entry: cache.Entry) -> CodeType:
        with self._shielded():
            variant = self._variant(original, entry)
            self._follow_edits([variant])
            code = variant.code if self._for_good else variant.own_code
            if variant.file:
                RECORDED.setdefault(code, variant.file)
            else:
                name = root_of(original).co_name
                self._say_once(name, f"{name} compiled a variant that no recording saw, so that one has no files.")
            self._cached.append(code)  # So that its id stays its own.
            self.variants[id(code)] = variant
            return code
        return entry.code

    def backward_compiled(self, label: str) -> None:
        with self._shielded():
            variants = [variant for variant in self.variants.values() if variant.entry.label == label]
            for variant in variants:
                variant.find_artifacts()
            self._follow_edits(variants)

    def entering(self) -> None:
        with self._shielded():
            self._follow_edits(list(self.variants.values()))
            self._arrange()

    def switching(self, backend: object) -> None:
        with self._shielded():
            self._backend = backend
            self._arrange()

    def has_swapped(self, code: CodeType) -> bool:
        return code.co_filename in self.by_file

    def _arrange(self) -> None:
        def code_for(entry: cache.Entry) -> CodeType:
            return variant.code if (variant := self.variants.get(id(entry.code))) else entry.code

        for override in list(self._overrides.values()):
            override.arrange(self._backend, code_for)

    def _follow_edits(self, variants: list[Variant]) -> None:
        if self._loading:  # An edited file runs code of its own as it loads.
            return
        self._loading = True
        try:
            self._bypass_cudagraphs()
            for variant in variants:
                for swapped in variant.swapped_files:
                    if swapped.has_changed():
                        swapped.reload()
                        if swapped.revision:
                            self.by_file[str(swapped.path)] = variant, swapped
                        self._report(swapped)
        finally:
            self._loading = False

    def _bypass_cudagraphs(self) -> None:
        """The replay of a CUDA graph runs no Python, so it would pass every breakpoint and ignore every edit."""
        if self._cudagraphs is None and cudagraphs.may_be_in_use():
            self._cudagraphs = contextlib.ExitStack()
            self._cudagraphs.enter_context(cudagraphs.bypassed(lambda: self._say_once(_BYPASSED, _BYPASSED)))
            if not cudagraphs.can_be_bypassed():
                say(_REPLAYED)

    def _report(self, swapped: SwappedFile) -> None:
        edit = swapped.revision.text if swapped.revision and swapped.revision.edited else None
        state = swapped.refusal or edit
        if self._said.get(swapped.path) != state:
            self._said[swapped.path] = state
            if swapped.refusal:
                say(f"{swapped.path} takes no breakpoints: {swapped.refusal}. The original code runs in its place.")
            else:
                say(f"{swapped.path} runs {'with your edits' if edit else 'as it was generated'}.")

    def report_idle_edits(self) -> None:
        """An edit that does nothing must not do so in silence."""
        paths = {swapped.path for swapped in self.swapped_files}
        for folder in sorted({path.parent for path in paths}):
            with contextlib.suppress(DumpError, OSError):
                for path, reason in idle_edits(folder, paths).items():
                    self._say_once(path, f"{path} has your edits. {reason}")

    def _close(self) -> None:
        with self._lock:
            if self._cudagraphs:
                self._cudagraphs.close()
            for override in self._overrides.values():
                override.clear()
            for swapped in reversed(self.swapped_files):
                swapped.close()
        self.report_idle_edits()
