"""Runs inside the program. It saves each graph with its inputs, the first before the backend can crash on it."""

from __future__ import annotations

import contextlib
import inspect
import itertools
import os
import sys
from collections.abc import Callable, Iterator
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from torch import fx

from torchglass import saving
from torchglass.dynamo import backends
from torchglass.dynamo.interception import CapturedGraph, Compiled, intercepted
from torchglass.dynamo.private import find
from torchglass.reduction import subgraphs
from torchglass.reduction.script import Input, Script
from torchglass.reduction.spelling import definition, statements_of
from torchglass.trials.variation import Variation

if TYPE_CHECKING:
    from torchglass.recording.recorder import Recorder

_CAPTURING = ("capture_scalar_outputs", "capture_dynamic_output_shape_ops")
_MOST_SIZES = 4
_attached = contextlib.ExitStack()


def attach(recorder: Recorder) -> None:
    folder = Path(Variation.of_this_process().folder)
    numbers = itertools.count()

    def on_graph(graph: CapturedGraph, compile: Callable[[], Compiled]) -> Compiled:
        saver = _Saver(folder / f"{os.getpid()}-{next(numbers):05}", graph)
        (suspect := saver.stem.with_suffix(".suspect")).touch()
        compiled = compile()
        suspect.unlink()
        return compiled if graph.is_serialised else saver.watching(compiled)

    _attached.enter_context(intercepted(on_graph))


class _Saver:
    """Writes one graph's scripts, with the inputs of its first call and of a few later ones."""

    def __init__(self, stem: Path, graph: CapturedGraph) -> None:
        self.stem, self._label = stem, graph.label
        self._scripts: list[Script] = []
        self._calls = 0
        self._sizes: dict[object, int] = {}
        with self._apart():
            module = graph.module
            forms = [*([subgraphs.inlined(module)] if subgraphs.can_inline(module.graph) else []), module.graph]
            self._parameters = [[node.name for node in form.nodes if node.op == "placeholder"] for form in forms]
            self._scripts = [_script(graph, form) for form in forms]
            saving.replace(stem.with_suffix(".pt"), lambda stream: torch.save((self._scripts, sys.path), stream))

    def watching(self, compiled: Compiled) -> Compiled:
        def call(*arguments: Any) -> Any:
            self._calls += 1
            sizes = tuple(each.shape if isinstance(each, torch.Tensor) else None for each in arguments)
            if sizes not in self._sizes and len(self._sizes) < _MOST_SIZES:
                self._sizes[sizes] = len(self._sizes)
                if self._calls > 1:
                    self._save(f"sizes{self._sizes[sizes]}", arguments)
            elif self._calls.bit_count() == 1:  # Buffers and weights often start out as zeros, which hide a fault.
                self._save("later", arguments)
            try:
                return compiled(*arguments)
            except Exception:
                self._save("raised", arguments)
                raise

        return call

    def _save(self, which: str, arguments: tuple[Any, ...]) -> None:
        with self._apart():
            scripts = []
            for script, parameters in zip(self._scripts, self._parameters, strict=False):
                given = {name: each for name, each in zip(parameters, arguments, strict=True) if name in script.inputs}
                scripts.append(script.but(inputs=script.inputs | {name: _input(each) for name, each in given.items()}))
            saving.replace(Path(f"{self.stem}.{which}.call"), lambda stream: torch.save((scripts, sys.path), stream))

    @contextlib.contextmanager
    def _apart(self) -> Iterator[None]:
        """Keep the program's modes out of our work, and our failures out of the program."""
        try:
            with torch._C.DisableTorchFunction(), torch.utils._python_dispatch._disable_current_modes():
                yield
        except Exception as error:
            self._scripts = []
            note = f"graph {self._label} cannot be written as a script: {error}"
            self.stem.with_suffix(".txt").write_text(note, "utf-8")


def _script(graph: CapturedGraph, form: fx.Graph) -> Script:
    nodes = list(form.nodes)
    if any(node.op == "call_module" for node in nodes):
        raise ValueError("it calls a module that Dynamo did not inline")
    values = {node.name: _example(node) for node in nodes if node.op == "placeholder"}
    held = {node.name: attrgetter(node.target)(graph.module) for node in nodes if node.op == "get_attr"}
    constants = {name: value for name, value in held.items() if not isinstance(value, fx.GraphModule)}
    used = {each.name for node in nodes for each in node.all_input_nodes}
    inputs = {name: _input(value) for name, value in (values | constants).items() if name in used}
    definitions: dict[str, str] = {}
    statements = tuple(statements_of(form, graph.module, definitions))
    compiler: Any = backends.innermost(graph.backend)
    name, options = backends.name_of(graph.backend), dict(getattr(compiler, "config", {}))
    function = getattr(compiler, "compiler_fn", compiler)
    if name not in torch.compiler.list_backends(()) or (
        inspect.isfunction(function) and not function.__module__.startswith("torch")
    ):
        backend = function.__name__.replace("<lambda>", "backend")
        definitions[backend] = definition(backend, function)
    else:
        backend = f'"{name}"'
    is_dynamic = any(isinstance(node.meta.get("example_value"), torch.SymInt) for node in nodes[: len(values)])
    devices = [device for device in ("cpu", "cuda") if torch.is_autocast_enabled(device)]
    contexts = [f'torch.autocast("{device}", {torch.get_autocast_dtype(device)})' for device in devices]
    dtypes = (getattr(node.meta.get("example_value"), "dtype", None) for node in nodes)
    return Script(
        statements,
        inputs,
        frozenset(each.name for each in nodes[-1].all_input_nodes),
        frozenset(node.name for node in nodes if isinstance(node.meta.get("example_value"), torch.Tensor)),
        backend,
        definitions,
        ("dynamic=True",) * is_dynamic,
        (
            *(f"torch._dynamo.config.{each} = True" for each in _CAPTURING if getattr(torch._dynamo.config, each)),
            *(_inductor_settings(options, definitions) if name == "inductor" else ()),
        ),
        (*contexts, *([] if torch.is_grad_enabled() else ["torch.no_grad()"])),
        torch.is_grad_enabled(),
        0.05 if any(dtype in (torch.float16, torch.bfloat16) for dtype in dtypes) else 0.001,
    )


def _example(placeholder: fx.Node) -> object:
    value = placeholder.meta["grapharg"].example
    return value.node.hint if isinstance(value, torch.SymInt) else value


def _input(value: Any) -> Input:
    if isinstance(value, int | float):
        return Input(value, repr(value))
    if type(value) not in (torch.Tensor, torch.nn.Parameter):
        raise ValueError(f"it takes a {type(value).__name__}")
    return Input(value.detach(), requires_grad=value.requires_grad and torch.is_grad_enabled())


def _inductor_settings(options: dict[str, Any], definitions: dict[str, str]) -> Iterator[str]:
    config = find("_inductor.config")
    changed = {key: getattr(config, key) for key, entry in config._config.items() if _is_set(entry)} | options
    for key, value in changed.items():
        if inspect.isfunction(value):
            definitions[value.__name__] = definition(value.__name__, value)
            yield f"torch._inductor.config.{key} = {value.__name__}"
        elif isinstance(value, bool | int | float | str) and value != config._config[key].default:
            yield f"torch._inductor.config.{key} = {value!r}"


def _is_set(entry: Any) -> bool:
    override = entry.user_override
    unset = find("utils._config_module:_UNSET_SENTINEL")
    return (override.get(unset) if hasattr(override, "reset") else override) is not unset
