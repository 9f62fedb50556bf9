"""Notes what each of the program's variables holds whenever Dynamo adds a node to a graph.

It only looks. Using one of Dynamo's lazy variables would add a guard.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import weakref
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any

import torch
from torch import fx

from torchglass.dynamo import patches
from torchglass.dynamo.interception import CapturedGraph, Compiled, intercepted
from torchglass.dynamo.private import compile_context, find
from torchglass.dynamo.resume_lines import true_line
from torchglass.formats.sources import plain
from torchglass.formats.stacks import Place, absolute
from torchglass.interrupts import reraise_if_from_signal
from torchglass.messages import say

_DEEPEST = 3
_SEQUENCES = {"ListVariable": list, "TupleVariable": tuple, "SizeVariable": torch.Size}

NodeKey = tuple[tuple[str, ...], str]
"""The path of a subgraph, and the name of a node in it."""


@dataclass(eq=False)
class Computed:
    """The value of a node."""

    source: str | None
    key: NodeKey | None = None
    """It is known once the graph is whole, and stays None for a node that Dynamo dropped."""


@dataclass(frozen=True)
class Fetched:
    """An object that was there when the frame began, by Dynamo's expression for it."""

    source: str


@dataclass(frozen=True)
class Constant:
    value: object


@dataclass(frozen=True)
class Built:
    """A container. A dictionary's items are pairs."""

    kind: Callable[[Any], object]
    items: tuple[Binding, ...]


Binding = Computed | Fetched | Constant | Built | None
"""None is for an object that exists only for the compiler."""


@dataclass(frozen=True, eq=False)
class Scope:
    """One call of a function of the program's, at one line."""

    place: Place
    visit: tuple[int, int]
    """It tells this time at the line from the others: the call's number, and how often it has jumped back."""
    module: str
    names: Mapping[str, Binding]
    declared: frozenset[str]
    globals: Mapping[str, Any]


@dataclass(frozen=True)
class Moment:
    scopes: tuple[Scope, ...]
    """Outermost first."""
    pending: Mapping[tuple[str, str | None], Binding]
    """The changes that Dynamo makes only after the graph: by an object's source, to an attribute or to all of it."""


@dataclass(eq=False)
class Trace:
    """What was noted during one compile."""

    moments: dict[NodeKey, Moment] = field(default_factory=dict)
    """Just before each node, in order."""
    last: Moment | None = None
    """Where tracing stopped."""
    written: list[str] = field(default_factory=list)
    """The sources of the inputs that the graph writes to."""
    outputs: dict[NodeKey, Callable[[], object]] = field(default_factory=dict)
    """Weak references to what the graph's latest call returned."""


@contextlib.contextmanager
def _harmless() -> Iterator[None]:
    """A release of Dynamo that keeps its variables in another way costs the names, and not the compile."""
    try:
        yield
    except Exception as error:
        reraise_if_from_signal(error)
        _say_once(f"some of your variables will not be available, due to a bug in torchglass: {error!r}")


_say_once = functools.cache(say)


class ScopeTracer:
    def __init__(self, traces: dict[str, Trace]) -> None:
        """Each compile's trace is put into `traces`, under its id."""
        self._traces = traces
        self._notes: _Notes | None = None

    @contextlib.contextmanager
    def tracing(self) -> Iterator[None]:
        graphs, translator = find("_dynamo.output_graph"), find("_dynamo.symbolic_convert:InstructionTranslatorBase")
        with (
            patches.around(graphs.SubgraphTracer, "create_node", self._create_node),
            patches.observed(graphs.OutputGraph.compile_subgraph, self._on_end),
            patches.observed(translator.jump, self._on_jump),
            patches.observed(find("_dynamo.side_effects:SideEffects.mutation"), self._on_mutation),
            intercepted(self._on_graph),
        ):
            yield

    def _notes_of(self, output: Any) -> _Notes:
        if self._notes is None or self._notes.graph is not output.tracers[0].graph:
            self._notes = _Notes(output.tracers[0].graph)
        return self._notes

    def _create_node(self, create: Callable[..., fx.Node], tracer: Any, *args: Any, **kwargs: Any) -> fx.Node:
        node = create(tracer, *args, **kwargs)
        with _harmless():
            if node.op.startswith("call") or node.op == "output":
                notes, is_end = self._notes_of(tracer.output_graph), node.op == "output" and tracer.parent is None
                notes.moments[node] = notes.last if is_end else notes.now(tracer.output_graph.current_tx)
        return node

    @_harmless()
    def _on_end(self, output: Any, tx: Any, *args: Any, **kwargs: Any) -> None:
        notes = self._notes_of(output)
        self._traces[str(compile_context().compile_id)] = notes.trace
        notes.last = notes.now(tx)
        notes.trace.last = None if kwargs.get("partial_convert") else notes.last

    @_harmless()
    def _on_jump(self, tx: Any, instruction: Any) -> None:
        if tx.indexof[instruction.target] < tx.instruction_pointer:
            notes = self._notes_of(tx.output)
            notes.rounds[notes.number_of(tx)] += 1

    @_harmless()
    def _on_mutation(self, effects: Any, variable: Any) -> None:
        self._notes_of(effects.output_graph_weakref()).changed[id(variable)] = variable

    def _on_graph(self, graph: CapturedGraph, compile: Callable[[], Compiled]) -> Compiled:
        notes, self._notes, returned = self._notes, None, []
        if notes is None:
            return compile()
        with _harmless():
            returned = notes.settle(graph.module)
        trace, compiled = notes.trace, compile()

        def remembering(*args: Any) -> Any:
            outputs = compiled(*args)
            pairs = zip(returned, outputs or (), strict=False)
            trace.outputs = {key: weakref.ref(each) for key, each in pairs if isinstance(each, torch.Tensor)}
            return outputs

        return compiled if graph.is_serialised else remembering


class _Notes:
    """The state of one attempt at a compile."""

    def __init__(self, graph: fx.Graph) -> None:
        self.graph = graph
        self.trace = Trace()
        self.moments: dict[fx.Node, Moment | None] = {}
        self.last: Moment | None = None
        self.rounds: Counter[int] = Counter()
        self.changed: dict[int, Any] = {}
        self._computed: dict[fx.Node, Computed] = {}
        self._numbers: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()
        self._count = itertools.count()

    def number_of(self, tx: Any) -> int:
        return self._numbers.setdefault(tx, next(self._count))

    def now(self, tx: Any) -> Moment:
        calls = [tx]
        while getattr(calls[0], "parent", None):
            calls.insert(0, calls[0].parent)
        scopes: list[Scope] = []
        for call in calls:
            scopes.append(self._scope(call, scopes[-1].module if scopes else ""))
        return Moment(tuple(scopes), dict(self._pending(tx.output.side_effects)))

    def settle(self, module: fx.GraphModule) -> list[NodeKey]:
        """Put names in the place of nodes, now that Dynamo has chosen them. Returns those of the outputs."""
        parts = ((tuple(filter(None, path.split("."))), each) for path, each in module.named_modules())
        keys = {
            node: (path, node.name)
            for path, each in parts
            if isinstance(each, fx.GraphModule)
            for node in each.graph.nodes
        }
        for node, computed in self._computed.items():
            computed.key = keys.get(node)
        self.trace.moments = {keys[node]: each for node, each in self.moments.items() if each and node in keys}
        for node in module.graph.find_nodes(op="placeholder"):
            if getattr(node.meta.get("example_value"), "_version", 0):
                self.trace.written += filter(None, [_source(node.meta.get("grapharg"))])
        (output,) = module.graph.find_nodes(op="output")
        return [keys.get(node, ((), "")) for node in output.args[0]]

    def _scope(self, tx: Any, module: str) -> Scope:
        code, effects = tx.f_code, tx.output.side_effects
        names = {name: self._variable(value, effects) for name, value in tx.symbolic_locals.items()}
        own = tx.symbolic_locals.get("self")
        if isinstance(binding := names.get("self"), Fetched) and _is_module(own):
            module = plain(binding.source).replace("._orig_mod", "").partition(".")[2]
        declared = frozenset((*code.co_varnames, *code.co_cellvars, *code.co_freevars))
        for owner, stored in effects.store_attr_mutations.items():
            if _holds_globals(owner, tx):
                names |= {name: self._binding(value) for name, value in stored.items() if name not in declared}
        number = self.number_of(tx)
        place = Place(absolute(code.co_filename), true_line(code.co_filename, code.co_name, tx.lineno), code.co_name)
        return Scope(place, (number, self.rounds[number]), module, names, declared, tx.f_globals)

    def _variable(self, value: Any, effects: Any) -> Binding:
        if type(value).__name__ == "CellVariable":
            value = effects.store_attr_mutations.get(value, {}).get("cell_contents", value.pre_existing_contents)
        return self._binding(value)

    def _pending(self, effects: Any) -> Iterator[tuple[tuple[str, str | None], Binding]]:
        for owner, attributes in effects.store_attr_mutations.items():
            if source := _source(owner):
                yield from (((source, name), self._binding(value)) for name, value in attributes.items())
        for variable in self.changed.values():
            if source := _source(variable):
                yield (source, None), self._contents(variable, _DEEPEST)

    def _binding(self, value: Any, depth: int = _DEEPEST) -> Binding:
        if "_cache" in getattr(value, "__dict__", {}) and value.is_realized():
            value = value.unwrap()
        state, source = getattr(value, "__dict__", {}), _source(value)
        if isinstance(proxy := state.get("proxy"), fx.Proxy):
            return self._computed.setdefault(proxy.node, Computed(source if proxy.node.op == "placeholder" else None))
        if type(value).__name__ == "ConstantVariable":
            return Constant(value.value)
        return Fetched(source) if source else self._contents(value, depth)

    def _contents(self, value: Any, depth: int) -> Binding:
        kind = type(value).__name__
        if depth and kind in _SEQUENCES:
            return Built(_SEQUENCES[kind], tuple(self._binding(item, depth - 1) for item in value.items))
        if depth and kind == "ConstDictVariable":
            pairs = (
                (self._binding(key.vt, depth - 1), self._binding(item, depth - 1)) for key, item in value.items.items()
            )
            return Built(dict, tuple(Built(tuple, pair) for pair in pairs))
        return None


def _source(variable: Any) -> str | None:
    name = getattr(getattr(variable, "__dict__", {}).get("source"), "name", None)
    return name() if callable(name) else name  # It is a method in some releases.


def _holds_globals(variable: Any, tx: Any) -> bool:
    """Dynamo keeps a changed global on a marker of its own, or, for another file, on the module."""
    if type(variable).__name__ == "NewGlobalVariable":
        return bool(tx.f_globals is tx.output.root_tx.f_globals)
    module = vars(variable).get("value")
    return type(module) is ModuleType and vars(module) is tx.f_globals


def _is_module(variable: Any) -> bool:
    cache = vars(variable).get("_cache")
    value = vars(cache.vt if cache and cache.vt else cache or variable).get("value")
    return issubclass(type(value), torch.nn.Module)
