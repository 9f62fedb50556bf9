"""Reads from transformed code what it reads, calls and changes, and where its sections begin."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator

from torchglass.decompiler.sugar.paths import TABLES, Path, assigned_once, path_of, paths_of
from torchglass.decompiler.syntax.trees import walk
from torchglass.decompiler.verify.recompile import ENCLOSING
from torchglass.dump.text import comment
from torchglass.formats import sections

_CALLED = ("__compiled_fn_", "__resume_at_")
_SETTERS = re.compile(r"(object_)?(set|del)attr\w*|__(set|del)attr__")
_MUTATORS = ("append", "extend", "update", "clear", "add", "pop", "insert", "remove", "__setitem__", "__delitem__")
_MOST_NAMED = 8
_SHORT = 4
"""A function with no more statements than this is read at a glance."""


class Outline:
    def __init__(self, text: str, name: str) -> None:
        scopes = list(_definitions(ast.parse(text).body))
        function = next(node for node in scopes if node.name == name)
        self._body = [each for each in function.body if not isinstance(each, ast.Global | ast.Nonlocal)]
        self._paths = paths_of(assigned_once(self._body))
        self._parameters = [node.arg for scope in scopes for node in walk(scope.args) if isinstance(node, ast.arg)]
        self._globals = {name for each in function.body if isinstance(each, ast.Global) for name in each.names}
        self._nodes = [walk(statement) for statement in self._body]
        self._changes = [list(self._changed_by(nodes)) for nodes in self._nodes]
        self._names = [[node.id for node in nodes if type(node) is ast.Name] for nodes in self._nodes]

    def summary(self) -> Iterator[str]:
        used = dict.fromkeys(name for names in self._names for name in names)
        facts = {
            "Reads": [name for name in used if name in self._parameters and not name.startswith("__")],
            "Calls": [name for name in used if name.startswith(_CALLED)],
            "Changes": list(dict.fromkeys(_spelled(path) for paths in self._changes for path in paths)),
        }
        for title, items in facts.items():
            more = f", and {len(items) - _MOST_NAMED} more" if items[_MOST_NAMED:] else ""
            yield from comment(f"{title}: {', '.join(items[:_MOST_NAMED])}{more}.") if items else ()

    def headings(self) -> dict[int, str]:
        """Return the comment for each line at which a section begins."""
        graph, resume = (self._first_to_name(prefix) for prefix in _CALLED)
        if graph is None or len(self._body) <= _SHORT:
            return {}
        rest = (index for index in range(graph + 1, len(self._body)) if not isinstance(self._body[index], ast.Delete))
        starts = {0: sections.GATHER, graph: sections.CALL, next(rest, graph): sections.REBUILD}
        if changing := [index for index in range(graph + 1, resume or len(self._body)) if self._changes[index]]:
            starts[changing[0]] = sections.REPLAY
        starts |= {graph: sections.CALL} | ({resume: sections.GO_ON} if resume and resume > graph else {})
        return {self._body[index].lineno: sections.heading(section) for index, section in starts.items()}

    def _first_to_name(self, prefix: str) -> int | None:
        return next((at for at, names in enumerate(self._names) if any(n.startswith(prefix) for n in names)), None)

    def _changed_by(self, nodes: list[ast.AST]) -> Iterator[Path]:
        """Yield the objects and attributes of the program's that a statement changes. New objects have no path."""
        for node in nodes:
            path: Path = ()
            match node:
                case ast.Name(name, ast.Store()) if name in self._globals:
                    path = (name,)
                case ast.Attribute(ctx=ast.Store() | ast.Del()) | ast.Subscript(ctx=ast.Store() | ast.Del()):
                    path = path_of(node, self._paths) or path_of(node.value, self._paths)
                case ast.Call(function, arguments):
                    path = self._changed_by_call(path_of(function, self._paths), arguments)
            if path and not str(path[0]).startswith(("graph_out_", "___stack", "__nested", "__resume")):
                yield path

    def _changed_by_call(self, callee: Path, arguments: list[ast.expr]) -> Path:
        method = str(callee[-1]) if callee else ""
        first = path_of(arguments[0], self._paths) if arguments else ()
        if _SETTERS.fullmatch(method) and first and isinstance(key := arguments[1:] and arguments[1], ast.Constant):
            return (*first, str(key.value))
        is_unbound = str(callee[-2:-1] and callee[-2]).endswith(("dict", "list", "set", "Dict"))
        return (
            () if method not in _MUTATORS else first if is_unbound and str(callee[0]).startswith("__") else callee[:-1]
        )


def _definitions(body: Iterable[ast.stmt]) -> Iterator[ast.FunctionDef]:
    """Yield the function, after the one that binds its free variables."""
    for node in body:
        if isinstance(node, ast.FunctionDef):
            yield node
            yield from _definitions(node.body) if node.name == ENCLOSING else ()


def _spelled(path: Path) -> str:
    text = str(path[0]).removeprefix("__import_").replace("_dot_", ".")
    for step in path[1:]:
        if step not in TABLES:
            text += f".{step}" if str(step).isidentifier() else f"[{step}]" if str(step).isdigit() else f"[{step!r}]"
    return text
