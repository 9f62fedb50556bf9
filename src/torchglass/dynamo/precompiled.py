"""Reports the functions that are compiled ahead of time, or whose compiled code is loaded. No frame hook sees those."""

from __future__ import annotations

import contextlib
import sys
import traceback
from collections.abc import Callable, Iterator

from torchglass.dynamo import patches
from torchglass.dynamo.private import find


@contextlib.contextmanager
def observing(observer: Callable[[object, str], None]) -> Iterator[None]:
    """Give `observer` each such function, with PyTorch's name for the way."""

    def compiles(model: object, *args: object, **kwargs: object) -> None:
        observer(model, "aot_compile")

    def installs(package: object, *args: object, **kwargs: object) -> None:
        observer(getattr(package, "_innermost_fn", None), "caching_precompile")

    def builds(compiled: object) -> None:
        if any(frame.f_code.co_name == "deserialize" for frame, _ in traceback.walk_stack(sys._getframe())):
            observer(getattr(getattr(compiled, "_artifacts", None), "original_code", None), "load_compiled_function")

    with (
        patches.observed(find("_dynamo.aot_compile:aot_compile_fullgraph"), compiles),
        patches.observed(find("_dynamo.package:CompilePackage.install"), installs),
        patches.observed(find("_dynamo.aot_compile:AOTCompiledFunction.__post_init__"), builds),
    ):
        yield
