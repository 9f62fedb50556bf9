"""A callable that `torch.compile` made, with what it takes to compile the same function in another way."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import torch

from torchglass.dynamo import backends, wrappers
from torchglass.dynamo.private import find
from torchglass.formats.stacks import Place, Stack
from torchglass.trials.checking import Draws
from torchglass.trials.saved_call import Candidate, differentiable


class CompiledFunction:
    def __init__(
        self,
        place: Place,
        context: Any,
        target: Callable[..., Any],
        wrapper: Callable[..., Any],
        stack: Stack = (),
    ) -> None:
        """`context` is Dynamo's own object, if the whole of `wrapper` is compiled. `target` is the plain function.

        `stack` has the calls that led to `torch.compile`, where those were seen.
        """
        self.place, self.context, self.target, self.wrapper = place, context, target, wrapper
        self.stack = stack
        self._draws = Draws()
        self._differentiated: set[str] = set()

    @property
    def differentiated(self) -> set[str] | None:
        """Name the results from which the program's backward has been seen to start, or return None for all."""
        return set(self._differentiated) or None

    def watch_backward(self, result: object) -> None:
        def note(name: str, gradient: object) -> None:
            if gradient is not None:
                self._differentiated.add(name)

        for name, tensor in differentiable(result).items() if not self._differentiated else ():
            if tensor.grad_fn:
                tensor.register_hook(functools.partial(note, name))  # type: ignore[no-untyped-call]

    @property
    def backend(self) -> Any:
        return backends.innermost(self.context.callback)

    def with_options(self, options: dict[str, Any]) -> CompiledFunction:
        """Compile the same function with further keywords."""
        wrapper = torch.compile(self.target, **{**self._options(), **options})
        changed = CompiledFunction(self.place, wrappers.context_of(wrapper), self.target, wrapper, self.stack)
        changed._differentiated = self._differentiated
        return changed

    def _options(self) -> dict[str, Any]:
        """Return keywords with which `torch.compile` makes the same again."""
        backend, own = (
            self.backend,
            {"fullgraph": wrappers.is_fullgraph(self.context), "dynamic": self.context._dynamic},
        )
        if isinstance(backend, torch._TorchCompileInductorWrapper):
            return {**own, "options": dict(backend.config) or None}
        return {**own, "backend": getattr(backend, "compiler_fn", backend), **getattr(backend, "kwargs", {})}

    def drawing_like_eager(self, draws: Draws) -> Candidate:
        """Return a variant in which Inductor calls PyTorch's own kernels for random numbers."""
        self._draws = draws
        return Candidate(self._variant, _as_variant)

    @functools.cached_property
    def _variant(self) -> Callable[..., Any]:
        def backend(graph: Any, inputs: Any) -> Callable[..., Any]:
            compiled = self.backend(graph, inputs)

            def watched(*args: Any) -> Any:
                with self._draws:  # Dynamo does not compile under a mode, so it is entered for each graph.
                    return compiled(*args)

            return watched

        return compiled_apart(self.target, backend=backend, dynamic=self.context._dynamic)


@contextlib.contextmanager
def _as_variant() -> Iterator[None]:
    with find("_inductor.config").patch(fallback_random=True):
        yield


def compiled_apart(target: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """Compile a function so that its variants do not count towards the program's recompile limit, where PyTorch can."""
    apart: dict[str, Any] = (
        {"isolate_recompiles": True} if "isolate_recompiles" in (torch.compile.__kwdefaults__ or ()) else {}
    )
    compiled: Callable[..., Any] = torch.compile(target, **options | apart)
    return compiled
