"""Parses the text of one guard, and spells it as the Python condition that it amounts to."""

from __future__ import annotations

import ast
import contextlib
import functools
import json
import re
from typing import Any, NamedTuple

from torchglass.formats.sources import LOOKUP, Rewrite, plain, rewritten

_TENSOR = re.compile(
    r"check_tensor\((.*), (\w+), DispatchKeySet\((\w+).*?\), torch\.(\w+), device=(\w+), "
    r"requires_grad=(\w+), size=\[(.*?)\], stride=\[(.*?)\]"
)
_IDENTITY = re.compile(r"___check_(obj|type)_id\((.*), (\d+)\)(?:, type=<\w+ '(.*)'>)?")
_ATTRIBUTE = re.compile(r"(not )?hasattr\((.*), '(\w+)'\)(?: == (True|False))?$")
_KEY = re.compile(r"(not )?___(?:dict|set)_contains\(('[^']*'|[^,]*), (.*)\)$")
_EMPTY = re.compile(rf"not ({LOOKUP})")
_COMPARISON = re.compile(rf"({LOOKUP}) (==|is not|is) (.*)")
_WITH_STRING = re.compile(r"""(.*?)( == ['"].*)""")
_STRING = re.compile(r"""'(?:\\[\\'"nrtxuU]|[^'\\])*'|"(?:\\[\\'"nrtxuU]|[^"\\])*\"""")
_DOUBTFUL = re.compile(r"\b(await|yield|async|lambda|__debug__)\b|:=|\\|\b\d+\.?(and|or|i[fns]|else|for|not)\b")
"""Outside strings, this may parse and yet not compile, or make the parser warn the program's user."""
_HELPERS = (
    Rewrite("aliasing", r"^check_no_aliasing\(((?:[^,()]+, ){4})[^,]+, .*\)$", r"distinct_tensors(\1...)"),
    Rewrite("aliasing", r"^check_no_aliasing\(", "distinct_tensors("),
    Rewrite("___", r"\b___(?=[a-z]+_[a-z_]+\()", ""),
)


class TensorGuard(NamedTuple):
    source: str
    type: str
    dtype: str
    device: str
    requires_grad: str
    sizes: list[str]
    """"None" stands for one that is dynamic, here and in `strides`."""
    strides: list[str]


class IdentityGuard(NamedTuple):
    """The value, or its type, is the very object that it was."""

    source: str
    of_type: bool
    address: str
    type: str
    """Empty in a release that does not print it."""


class MemberGuard(NamedTuple):
    source: str
    member: str
    """The name of an attribute, or a key as Python spells it."""
    is_attribute: bool
    is_present: bool


class GlobalStateGuard(NamedTuple):
    settings: dict[str, Any]


class EmptyGuard(NamedTuple):
    source: str


class ComparisonGuard(NamedTuple):
    source: str
    operator: str
    value: str


class OtherGuard(NamedTuple):
    text: str

    @property
    def is_understood(self) -> bool:
        """Whether it is at least a Python expression, such as a bound on a size, or the one guard that is words."""
        return "top_saved_tensors_hooks ids == " in self.text or as_expression(f"[{self.text}]") is not None


ParsedGuard = TensorGuard | IdentityGuard | MemberGuard | GlobalStateGuard | EmptyGuard | ComparisonGuard | OtherGuard


def parse_guard(text: str) -> ParsedGuard:
    if match := _TENSOR.match(text):
        source, kind, backend, dtype, index, requires_grad, sizes, strides = match.groups()
        device = backend.lower() + ("" if index == "None" else f":{index}")
        return TensorGuard(source, kind, dtype, device, requires_grad, _items(sizes), _items(strides))
    if match := _IDENTITY.match(text):
        return IdentityGuard(match[2], match[1] == "type", match[3], match[4] or "")
    if match := _ATTRIBUTE.match(text):
        return MemberGuard(match[2], match[3], True, bool(match[1]) == (match[4] == "False"))
    if match := _KEY.match(text):
        return MemberGuard(match[3], match[2], False, not match[1])
    if text.startswith("___check_global_state() against "):
        with contextlib.suppress(ValueError, TypeError, RecursionError):
            return GlobalStateGuard(dict(json.loads(text.partition(" against ")[2])))
    if match := _EMPTY.fullmatch(text):
        return EmptyGuard(match[1])
    if match := _COMPARISON.fullmatch(text):
        return ComparisonGuard(*match.groups())
    return OtherGuard(text)


def _items(numbers: str) -> list[str]:
    return numbers.split(", ") if numbers else []


def paraphrase(guard: str) -> str:
    """Reword a guard or its failure, with values named as the program names them."""
    # A string that the value is compared with must stay as it is, whatever it looks like.
    text, string = match.groups() if (match := _WITH_STRING.match(guard)) else (guard, "")
    return rewritten(_reworded(plain(text)), _HELPERS) + string


@functools.lru_cache(2**14)  # The variants of a frame have most of their guards in common.
def readable(guard: str) -> str:
    """Paraphrase a guard for a list in which variants are compared. So the global state keeps all its settings."""
    return rewritten(guard, _HELPERS) if guard.startswith("___check_global_state") else paraphrase(guard)


def _reworded(text: str) -> str:
    match parse_guard(text) if "check_" in text or "_contains(" in text else None:
        case TensorGuard(source, kind, dtype, device, requires_grad, sizes, strides):
            layout = f"size=[{', '.join(sizes)}], stride=[{', '.join(strides)}]"
            return f'tensor_like({source}, {kind}, torch.{dtype}, "{device}", {layout}, {requires_grad=!s})'
        case IdentityGuard(source, of_type=True, type=kind) if kind:
            return f"type({source}) is {kind.rpartition('<locals>.')[2].removeprefix('__main__.')}"
        case IdentityGuard(source, of_type):
            return f"same_{'type' if of_type else 'object'}({source})"
        case MemberGuard(source, key, False, is_present) if key.startswith("'"):
            return f"{key} {'in' if is_present else 'not in'} {source}"
        case GlobalStateGuard({"grad_mode": bool(enabled)}):
            return f"same_global_state(grad_enabled={enabled})"
    return text


def as_expression(text: str) -> ast.expr | None:
    """Return the syntax of a text that is one expression from end to end, and is sure to compile."""
    try:
        if text.isprintable() and not _DOUBTFUL.search(_STRING.sub("''", text)):
            tree = ast.parse(text, mode="eval").body
            return tree if (tree.col_offset, tree.end_col_offset) == (0, len(text.encode())) else None
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        pass
    return None
