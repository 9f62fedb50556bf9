"""List, set and dict displays with stars, and calls with `*` and `**`."""

from __future__ import annotations

import ast
import keyword
from collections import Counter
from collections.abc import Iterable
from typing import Any

from ..nodes import Grow, StarCall, at, defined_temporary, is_temporary, line_of, value_of

_CHUNK = 16
"""The compiler builds a longer dict display in chunks, and merges them."""


def grown(previous: ast.Assign, growth: Grow, uses: Counter[str]) -> ast.stmt | None:
    """`previous`, with the display that it assigns taking in `growth`."""
    display, item = previous.value, growth.items[-1]
    if not is_temporary(growth.container) or defined_temporary(previous) != growth.container.id:
        return None
    if any(is_temporary(part) and part.id == growth.container.id for part in growth.items):
        return None
    if isinstance(display, ast.Name) and uses[growth.container.id] == 1:
        growth.container = display
        return growth
    if growth.kind == "merge" and not isinstance(display, ast.Dict):
        display = previous.value = ast.Dict([None], [display])  # keywords collected before a graph break
    if isinstance(display, ast.List | ast.Set):
        # Three or more constants are compiled as one constant tuple or frozenset.
        whole = None if display.elts else value_of(item)
        if growth.kind in ("append", "add"):
            display.elts.append(item)
        elif isinstance(display, ast.List) and type(whole) is tuple and len(whole) > 2:
            display.elts += map(ast.Constant, whole)
        elif isinstance(display, ast.Set) and type(whole) is frozenset and whole:
            parts = in_set_order(whole)
            display.elts += map(ast.Constant, parts + parts[-1:] * (3 - len(parts)))  # as in `{1, 1.0, True}`
        else:
            display.elts.append(ast.Starred(item, ast.Load()))
    elif isinstance(display, ast.Dict):
        after_star = bool(display.keys) and (display.keys[-1] is None or len(display.keys) >= _CHUNK)
        if growth.kind == "put":
            display.keys.append(growth.items[0])
            display.values.append(item)
        elif after_star and isinstance(item, ast.Dict) and item.keys and None not in item.keys:
            display.keys += item.keys
            display.values += item.values
        else:
            display.keys.append(None)
            display.values.append(item)
    else:
        return None
    uses[growth.container.id] -= 1
    return previous if uses[growth.container.id] else at(line_of(previous), ast.Expr(display))


def in_set_order(items: Iterable[Any]) -> list[Any]:
    """The same order in every process, although the hashes of strings vary."""
    return sorted(items, key=lambda item: (0, item, "") if isinstance(item, int) else (1, 0, repr(item)))


def tuple_display(node: ast.Call) -> ast.expr:
    """`(a, *b)` for `tuple([a, *b])`, which is how it is compiled."""
    match node:
        case ast.Call(callee, [ast.List(items)], []) if value_of(callee) is tuple:
            return ast.Tuple(items, ast.Load())
    return node


def growth_statement(growth: Grow) -> ast.stmt:
    """The method call that does what `growth` does, except that `update` lets a repeated keyword pass."""
    name = {"put": "__setitem__", "merge": "update"}.get(growth.kind, growth.kind)
    method = ast.Attribute(growth.container, name, ast.Load())
    return at(line_of(growth), ast.Expr(ast.Call(method, growth.items, [])))


def starred_call(call: StarCall) -> ast.Call:
    arguments: list[ast.expr] = [ast.Starred(call.args, ast.Load())]
    if type(items := value_of(call.args)) is tuple:
        arguments = [ast.Constant(item) for item in items] if call.kwargs else arguments
    elif isinstance(call.args, ast.Tuple | ast.List):
        stars = sum(isinstance(item, ast.Starred) for item in call.args.elts)
        if not stars or (isinstance(call.args, ast.Tuple) and len(call.args.elts) > 1):
            arguments = call.args.elts
    keywords = [] if call.kwargs is None else [ast.keyword(None, call.kwargs)]
    if isinstance(call.kwargs, ast.Dict) and all(key is None or _is_name(key) for key in call.kwargs.keys):
        names = map(value_of, call.kwargs.keys)
        keywords = [ast.keyword(name, value) for name, value in zip(names, call.kwargs.values, strict=True)]
    return ast.Call(call.func, arguments, keywords)


def _is_name(key: ast.expr) -> bool:
    name = value_of(key)
    return isinstance(name, str) and name.isidentifier() and not keyword.iskeyword(name)
