"""What is known about the options of training frameworks, and finding the calls that take them."""

from __future__ import annotations

import ast
import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

from torchglass.rules.edits import Anchor, Edit, Pass
from torchglass.tuning import source


class Framework(NamedTuple):
    off: dict[str, str]
    """The keywords that make it compile, each with the value that does not."""
    bfloat16: str
    on: str | None = None
    """What compiles the whole model. Accelerate's own option would change the keys of `state_dict()`."""


_LIGHTNING = Framework({}, 'precision="bf16-mixed"')
_FRAMEWORKS = {
    "transformers.training_args.TrainingArguments": Framework(
        {"torch_compile": "False", "torch_compile_backend": "None", "torch_compile_mode": "None"},
        "bf16=True",
        "torch_compile=True",
    ),
    "accelerate.accelerator.Accelerator": Framework(
        {"dynamo_backend": '"no"', "dynamo_plugin": "None"}, 'mixed_precision="bf16"'
    ),
    "lightning.pytorch.trainer.trainer.Trainer": _LIGHTNING,
    "pytorch_lightning.trainer.trainer.Trainer": _LIGHTNING,
}


class Use(NamedTuple):
    file: str
    call: ast.Call
    framework: Framework

    def passing(self, *keywords: str) -> Edit:
        return Edit(self.file, tuple(Pass(Anchor.of(self.call), each) for each in keywords), ", ".join(keywords))

    def without_compile(self) -> Edit | None:
        off = self.framework.off
        given = [f"{each.arg}={off[each.arg]}" for each in self.call.keywords if each.arg in off]
        return self.passing(*given) if given else None


@functools.cache
def use() -> Use | None:
    """Return the call that sets up a framework, if the program has just one and spells its keywords out."""
    found = list(_uses())
    return found[0] if len(found) == 1 and all(each.arg for each in found[0].call.keywords) else None


def _uses() -> Iterator[Use]:
    scopes = source.users_scopes()
    for file, call in source.calls_in(list(scopes)):
        if isinstance(kind := _value_of(call.func, scopes[file]), type):
            names = (f"{base.__module__}.{base.__qualname__}" for base in kind.__mro__)
            yield from (Use(file, call, _FRAMEWORKS[name]) for name in names if name in _FRAMEWORKS)


def _value_of(node: ast.expr, scope: dict[str, Any]) -> object:
    if isinstance(node, ast.Attribute):
        return getattr(_value_of(node.value, scope), "__dict__", {}).get(node.attr)
    return scope.get(node.id) if isinstance(node, ast.Name) else None
