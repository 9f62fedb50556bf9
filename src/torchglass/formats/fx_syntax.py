"""Reads the functions in a graph's file with Python's own parser, to compare them with what runs and to compile them.

`fx.py` will not do for this: the user may have edited the file into any Python.
The file has FX's readable text: a class for each graph, with shapes as annotations. What runs has neither, and
AOTAutograd may have "boxed" it, so that it takes one list and empties it.
"""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterator, Mapping
from types import CodeType

Path = tuple[str, ...]
_BOXED = "self, args_list"
_SIMPLE = (ast.Assign, ast.AnnAssign, ast.AugAssign, ast.Return)


class Forward:
    """The function of one graph."""

    def __init__(self, node: ast.FunctionDef) -> None:
        self.node = node
        bare = [ast.arg(argument.arg) for argument in node.args.args]
        self.parameters = ast.unparse(ast.arguments(**{**vars(node.args), "args": bare}))
        """The parameters that it would have if it were not boxed."""
        self._boxed = self.parameters == _BOXED
        names = list(filter(None, map(_unboxed_by, node.body))) if self._boxed else []
        self._unboxing = len(names) + 2 if names else 0  # They lie between making an iterator and clearing the list.
        if self._boxed:
            self.parameters = ", ".join(["self", *names])

    @classmethod
    def of(cls, source: str) -> Forward:
        """Parse the source that FX runs."""
        return cls(next(node for node in ast.parse(source).body if isinstance(node, ast.FunctionDef)))

    def fingerprint(self, source: str) -> object:
        """Return a value that is equal for two functions that differ only in annotations, comments and boxing."""
        lines = source.encode().splitlines()
        return self.parameters, [_plain(statement, lines) for statement in self.node.body[self._unboxing :]]

    def called_like(self, running: Forward, filename: str) -> CodeType:
        """Compile this function to replace one with the same parameters. It changes the line numbers in `running`."""
        node = self.node
        if not self._boxed:
            arguments, unboxing = running.node.args, running.node.body[: running._unboxing]
            for part in (part for root in (arguments, *unboxing) for part in ast.walk(root)):
                if hasattr(part, "lineno"):
                    vars(part).update(lineno=node.lineno, end_lineno=node.lineno, col_offset=0, end_col_offset=0)
            node = ast.FunctionDef(**{**vars(node), "args": arguments, "body": [*unboxing, *node.body]})
        module = compile(ast.Module([node], []), filename, "exec", dont_inherit=True)
        return next(code for code in module.co_consts if isinstance(code, CodeType) and code.co_name == node.name)


def forwards(tree: ast.Module) -> dict[Path, Forward]:
    """Return the function of each graph in a file, under the names that lead to it from the outermost."""

    def inside(graph: ast.ClassDef, path: Path) -> Iterator[tuple[Path, Forward]]:
        for node in graph.body:
            if isinstance(node, ast.ClassDef):
                yield from inside(node, (*path, node.name))
            elif isinstance(node, ast.FunctionDef) and node.name == "forward":
                yield path, Forward(node)

    return {path: found for top in tree.body if isinstance(top, ast.ClassDef) for path, found in inside(top, ())}


def computed_by(statement: ast.stmt) -> str:
    """Return the name of the node that a statement computes, or "" if it computes none."""
    match statement:
        case ast.Assign(value=ast.Constant(None)):  # It releases values after their last use.
            return ""
        case ast.Assign([ast.Name(name)]) | ast.AnnAssign(ast.Name(name)):
            return name
    return ""


def count_as_one_line(function: ast.FunctionDef, first_lines: Mapping[int, int], text: str) -> None:
    """Give all parts of a wrapped statement its first line, so that a debugger stops there once, and steps over it.

    `first_lines` has that line for each line of such a statement.
    """
    lines = text.encode().splitlines()
    for statement in function.body:
        if (first := first_lines.get(statement.lineno)) and isinstance(statement, _SIMPLE):
            line = lines[first - 1]
            columns = {"col_offset": len(line) - len(line.lstrip()), "end_col_offset": len(line)}
            for part in ast.walk(statement):
                if hasattr(part, "lineno"):
                    vars(part).update(columns, lineno=first, end_lineno=first)


def release_later(function: ast.FunctionDef, until: Mapping[str, str]) -> None:
    """Have each value in `until` freed no sooner than after the node that it maps to."""
    positions = {computed_by(each): at for at, each in enumerate(function.body)} | {"output": len(function.body)}
    due: defaultdict[int, list[str]] = defaultdict(list)
    for at, statement in enumerate(function.body):
        for name in _released_by(statement):
            due[max(at, positions.get(until.get(name, "?"), at))].append(name)
    body = []
    for at, statement in enumerate(function.body):
        body += [] if _released_by(statement) else [statement]
        if due[at]:
            release = ast.Assign([ast.Name(name, ast.Store()) for name in due[at]], ast.Constant(None))
            body.append(ast.fix_missing_locations(ast.copy_location(release, statement)))
    function.body = body


def _released_by(statement: ast.stmt) -> list[str]:
    match statement:
        case ast.Assign(targets, ast.Constant(None)) if all(isinstance(each, ast.Name) for each in targets):
            return list(map(ast.unparse, targets))
    return []


def _unboxed_by(statement: ast.stmt) -> str | None:
    match statement:
        case ast.Assign([ast.Name(name)], ast.Call(ast.Name("next"), [ast.Name("args_iter")])):
            return name
    return None


def _plain(statement: ast.stmt, lines: list[bytes]) -> object:
    """Describe a statement without its annotation: by its text where it can, which is ten times as fast as a dump."""
    match statement:
        case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, ast.expr() as value):
            if value.lineno != value.end_lineno:
                return name, ast.dump(value)
            return name, lines[value.lineno - 1][value.col_offset : value.end_col_offset]
    return ast.dump(statement)
