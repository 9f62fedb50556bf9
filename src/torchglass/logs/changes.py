"""Works out from Dynamo's words for a failed guard what changed, from what to what."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from torchglass.dynamo.failures import Failure

_UNSEEN = "unknown (compiled before debug_guard_failures)"
_SINGLETONS = {id(value): repr(value) for value in (None, True, False)}


@dataclass(frozen=True)
class Change:
    what: str
    old: str
    new: str
    source: str = ""
    """The guarded value, as Dynamo names it."""


def changes(guard: str, failure: Failure) -> list[Change]:
    """Empty if the guard is of no kind that we know."""
    for pattern, read in _MESSAGES:
        if match := re.match(pattern, guard):
            return list(read(failure, *match.groups()))
    guard = re.sub(r"(?<=\d\)), type=<.*>$", "", guard)
    try:
        condition = ast.parse(guard, mode="eval").body
    except (SyntaxError, ValueError):
        return []
    return _in_condition(condition, guard, failure)


def _in_condition(condition: ast.expr, guard: str, failure: Failure) -> list[Change]:
    def text(node: ast.expr) -> str:
        return ast.get_source_segment(guard, node) or ""

    sources = list(dict.fromkeys(map(text, _lookups(condition, failure))))
    first = sources[0] if sources else ""
    match condition:
        case ast.Compare(left, [ast.Eq() | ast.Is()], [right]) if not any(_lookups(right, failure)):
            return [Change(text(left), text(right), failure.value(text(left)) or "unknown", first)]
        case ast.Call(ast.Name("___check_obj_id"), [_, ast.Constant(int(address))]) if address in _SINGLETONS:
            return [Change(first, _SINGLETONS[address], failure.value(first) or "unknown", first)]
        case ast.Call(ast.Name("hasattr" | "___dict_contains")):
            return [Change(text(condition), "True", "False", first)]
        case ast.UnaryOp(ast.Not(), ast.Call(ast.Name("hasattr" | "___dict_contains")) as test):
            return [Change(text(test), "False", "True", first)]
    found = [_compared(failure, source) for source in sources]
    # Where no value looks different, as when two names stop being one tensor, the guard says it best.
    return [change for change in found if change.old != change.new] or [Change(text(condition), "True", "False", first)]


def _lookups(node: ast.AST, failure: Failure) -> Iterator[ast.expr]:
    """The program's values in an expression, such as `self.sizes[0]` and `x.size()[1]`."""
    root = node
    while isinstance(root, ast.Attribute | ast.Subscript) or (isinstance(root, ast.Call) and not root.args):
        root = root.func if isinstance(root, ast.Call) else root.value
    if isinstance(node, ast.expr) and isinstance(root, ast.Name):
        if root.id == "G" or root.id in failure.variables:
            yield node
    else:
        for child in node.args if isinstance(node, ast.Call) else ast.iter_child_nodes(node):
            yield from _lookups(child, failure)


def _old(failure: Failure, source: str, known: str = "") -> str:
    return failure.before.values.get(source) or known or ("unknown" if failure.before.state else _UNSEEN)


def _compared(failure: Failure, source: str, known: str = "") -> Change:
    # Dynamo tells functions apart by their code, and may have noted the value under either name.
    function = source.removesuffix(".__code__")
    old = failure.before.values.get(source) or _old(failure, function, known)
    return Change(function, old, failure.value(source) or "unknown", source)


def _tensor(failure: Failure, source: str, quality: str, index: str | None, old: str, new: str) -> Iterator[Change]:
    if index is not None:
        yield Change(f"{source}.{quality}({index})", old, new, source)
    elif quality == "dtype":
        known = re.search(r"torch\.\w+", failure.before.values.get(source, ""))
        now = failure.value(f"{source}.dtype")
        yield Change(f"{source}.dtype", *((known[0], now) if known and now else (old, new)), source)
    else:
        yield Change(f"the {quality} of {source}", old, new, source)


def _requires_grad(failure: Failure, source: str, old: str) -> Iterator[Change]:
    yield Change(f"{source}.requires_grad", str(old == "1"), str(old != "1"), source)


def _freed(failure: Failure, source: str) -> Iterator[Change]:
    change = _compared(failure, source, "an object")
    yield replace(change, old=f"{change.old} (since freed)")


def _global_state(failure: Failure, names: str) -> Iterator[Change]:
    for name in names.split():
        new = failure.state.get(name, "unknown")
        opposite = {"True": "False", "False": "True"}.get(new, "unknown")
        yield Change(name, failure.before.state.get(name, opposite), new)


def _unnamed_global_state(failure: Failure) -> Iterator[Change]:
    before = failure.before.state
    return _global_state(failure, " ".join(name for name in before if before[name] != failure.state.get(name)))


_MESSAGES: tuple[tuple[str, Callable[..., Iterator[Change] | list[Change]]], ...] = (
    (r"tensor '(.*)' ([\w ]+) mismatch(?: at index (\d+))?\. expected (.*?), actual (.*?)(?:\. .*)?$", _tensor),
    (r"tensor '(.*)' requires_grad mismatch\. expected requires_grad=(\d)", _requires_grad),
    (r"GLOBAL_STATE changed: (.*)", _global_state),
    (r"___check_global_state\(\)", _unnamed_global_state),
    (r"expected type of '(.*?)' to be ", lambda failure, source: [_compared(failure, source, "a tensor")]),
    (
        # Not looked up again: a defaultdict would gain the key.
        r"(?:KeyError on|IndexError on|getattr failed on source) (.*)",
        lambda failure, source: [Change(source, _old(failure, source, "present"), "missing", source)],
    ),
    (
        r'Duplicate tensors found: \["([^"]*)(.*)\]',
        lambda _, first, rest: [Change(first + rest.replace('"', ""), "distinct tensors", "the same tensor", first)],
    ),
    (
        r"BACKEND_MATCH.*Cached backend: (.*?)\. New backend: (.*?)\. If ",
        lambda _, old, new: [Change("the backend", old, new)],
    ),
    (r"Cache line invalidated because (.*) got deallocated", _freed),
)
