"""depyf's wrapper for calling compiled code without checking its guards."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from types import CodeType
from typing import Any

from torchglass import dynamo

__all__ = ["TorchCompileWrapperWithCustomDispatcher"]


class TorchCompileWrapperWithCustomDispatcher:
    """A base for classes that choose for themselves which compiled variant of `forward` to run.

    A subclass defines `forward`, passes `torch.compile(self.forward)` to this constructor, and overrides `__call__`
    to choose between `compiled_callable`, which checks guards, and `dispatch_to_code`, which does not.
    """

    def __init__(self, compiled_callable: Callable[..., Any], use_custom_dispatcher: bool = True) -> None:
        dynamo.load()
        from torchglass.dynamo import dispatcher

        self.compiled_callable = compiled_callable
        self.use_custom_dispatcher = use_custom_dispatcher
        """For a subclass's `__call__` to consult."""
        self.original_code_object: CodeType = type(self).forward.__code__
        self.compiled_codes: list[CodeType] = []
        """What Dynamo made of `forward` in calls on this object, oldest first."""
        dispatcher.report_methods_of(TorchCompileWrapperWithCustomDispatcher)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.compiled_callable(*args, **kwargs)

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define forward")

    def bytecode_hook(self, old_code: CodeType, new_code: CodeType) -> CodeType | None:
        """Called when Dynamo has compiled a method of this object. An override may return code to run instead."""
        if old_code is self.original_code_object:
            self.compiled_codes.append(new_code)
        return None

    @contextlib.contextmanager
    def dispatch_to_code(self, index: int) -> Iterator[None]:
        """Inside the block, `forward` runs `compiled_codes[index]` whatever its arguments, for the whole class."""
        try:
            code = self.compiled_codes[index]
        except IndexError:
            raise IndexError(
                f"no compiled code {index}: forward has been compiled {len(self.compiled_codes)} time(s) for this "
                f"{type(self).__name__}; call its compiled_callable first"
            ) from None
        forward = type(self).forward
        forward.__code__ = code
        try:
            yield
        finally:
            forward.__code__ = self.original_code_object
