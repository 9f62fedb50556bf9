"""Runs inside the program. It saves each graph with its inputs, the first before the backend can crash on it."""

from __future__ import annotations

import contextlib
import itertools
import os
import pickle
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from torch import fx

from torchglass import saving, tensors
from torchglass.dynamo.interception import CapturedGraph, Compiled, intercepted
from torchglass.reduction import settings, subgraphs
from torchglass.reduction.definitions import Definitions
from torchglass.reduction.spelling import spell
from torchglass.reduction.store import GraphCall, InputStore
from torchglass.reproduction.graphs import GraphCopy
from torchglass.reproduction.inputs import Input
from torchglass.reproduction.operations import Name
from torchglass.reproduction.script import Script
from torchglass.reproduction.state import outside_modes
from torchglass.trials.variation import Variation

if TYPE_CHECKING:
    from torchglass.recording.recorder import Recorder

_MOST_SIZES = 4
_CALLS = 3
"""Under CUDA graphs, the first call warms up, the second records, and only the third replays."""
_RESERVED = frozenset(("outputs", "saved", "seed", "losses"))
"""The local names of a script's `run`."""
_attached = contextlib.ExitStack()


def attach(recorder: Recorder) -> None:
    _attached.enter_context(saving_graphs(Path(Variation.of_this_process().folder)))


def saving_graphs(folder: Path) -> contextlib.AbstractContextManager[None]:
    numbers, uses = itertools.count(), Counter[Path]()

    def on_graph(graph: CapturedGraph, compile: Callable[[], Compiled]) -> Compiled:
        store = InputStore(folder / f"{os.getpid()}.tensors")
        saver = _Saver(folder / f"{os.getpid()}-{next(numbers):05}", graph, store, uses)
        saver.suspect.touch()
        compiled = compile()
        saver.suspect.unlink()
        return compiled if graph.is_serialised else saver.watching(compiled)

    return intercepted(on_graph)


class _Saver:
    """Writes one graph's scripts, with the inputs of its first call and of a few later ones."""

    def __init__(self, stem: Path, graph: CapturedGraph, store: InputStore, uses: Counter[Path]) -> None:
        self.suspect = stem.with_suffix(".suspect")
        """This file says that the graph's compile or one of its calls did not return."""
        self._stem, self._label, self._store, self._uses = stem, graph.label, store, uses
        self._definitions = Definitions()
        self._forms: list[Script] = []
        self._files: dict[str, set[Path]] = {}
        self._calls = 0
        self._sizes: dict[object, int] = {}
        try:
            with outside_modes():
                self._graph = GraphCopy(graph)
                module = self._graph.module
                self._parameters = [node.name for node in module.graph.find_nodes(op="placeholder")]
                forms = [*([subgraphs.inlined(module)] if subgraphs.can_inline(module.graph) else []), module.graph]
                self._forms = [self._script(graph, form) for form in forms]
                examples = [_example(node) for node in graph.module.graph.find_nodes(op="placeholder")]
                self._forms = self._save("first", examples)
        except Exception as error:
            self._forms = []
            stem.with_suffix(".txt").write_text(f"graph {graph.label} cannot be written as a script: {error}", "utf-8")

    def watching(self, compiled: Compiled) -> Compiled:
        def call(*arguments: Any) -> Any:
            self._calls += 1
            with outside_modes():
                sizes = tuple(str(each.shape) if isinstance(each, torch.Tensor) else None for each in arguments)
            if sizes not in self._sizes and len(self._sizes) < _MOST_SIZES:
                self._sizes[sizes] = len(self._sizes)
                if self._calls > 1:
                    self._save_if_possible(f"sizes{self._sizes[sizes]}", arguments)
            elif self._calls.bit_count() == 1:  # Buffers and weights often start out as zeros, which hide a fault.
                self._save_if_possible("later", arguments)
            try:
                return compiled(*arguments)
            except Exception:
                self.suspect.touch()
                self._save_if_possible("raised", arguments)
                raise

        return call if self._forms else compiled

    def _save_if_possible(self, which: str, arguments: Sequence[Any]) -> None:
        """After an error of CUDA's, nothing can be read from the device. The calls that were saved earlier remain."""
        with contextlib.suppress(Exception), outside_modes():
            if not tensors.is_capturing():
                self._save(which, arguments)

    def _save(self, which: str, arguments: Sequence[Any]) -> list[Script]:
        first, inputs = self._forms[-1], dict[str, Input]()
        for name, value in zip(self._parameters, [*arguments, *self._graph.held.values()], strict=True):
            # A call that is saved for its sizes does as well with the first weights.
            is_weight = which.startswith("sizes") and isinstance(value, torch.nn.Parameter)
            is_known = is_weight and value.shape == getattr(first.inputs.get(name), "shape", None)
            if (name in first.used or name in first.outputs) and not is_known:
                inputs |= self._store.inputs(name, value, self._definitions)
        shared = {"definitions": dict(self._definitions.table), "global_names": frozenset(self._definitions.names)}
        scripts = [script.with_inputs(inputs).but(**shared) for script in self._forms]
        call = GraphCall(self._label, [_without_clashes(each) for each in scripts], self._store.folder, list(sys.path))
        saving.replace(Path(f"{self._stem}.{which}.call"), pickle.dumps(call))
        self._keep(which, {each.digest for script in scripts for each in script.stored.values()})
        return scripts

    def _keep(self, which: str, digests: set[str]) -> None:
        """Remove the values that only an earlier call of this kind needed."""
        earlier, self._files[which] = self._files.get(which, set()), {self._store.folder / each for each in digests}
        self._uses.update(self._files[which])
        self._uses.subtract(earlier)
        self._store.remove(file.name for file in earlier if not self._uses[file])

    def _script(self, graph: CapturedGraph, form: fx.Graph) -> Script:
        definitions, copy = self._definitions, self._graph
        operations, result = spell(form, copy.module, definitions)
        script = Script(
            operations,
            {},
            tuple(each.name for each in result if isinstance(each, Name)),
            settings.backend_of(graph.backend, definitions),
            devices=copy.devices,
            arguments=tuple(settings.arguments_of(graph.backend, copy)),
            settings=tuple(settings.settings_of(graph, definitions)),
            contexts=tuple(settings.contexts_of(copy)),
            has_backward=torch.is_grad_enabled(),
            calls=_CALLS,
        )
        own = (node.name for node in form.find_nodes(op="placeholder"))  # A copy of a graph may number them anew.
        return script.renamed(dict(zip(own, self._parameters, strict=True)))


def _example(placeholder: fx.Node) -> object:
    value = placeholder.meta["grapharg"].example
    return value.node.hint if isinstance(value, torch.SymInt | torch.SymFloat | torch.SymBool) else value


def _without_clashes(script: Script) -> Script:
    names = {*script.inputs, *(each.name for each in script.operations)} & (script.global_names | _RESERVED)
    return script.renamed({name: script.unused_name(name) for name in names})
