"""Reads the nodes out of FX's printed text, line by line: that is far quicker than `ast`, and survives damage."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from torchglass.dump.events import Place
from torchglass.report.nodes import Node

ORIGIN = re.compile(r" File: (.+?):(\d{1,9}) in (\S+), code: ?(.*)")
"""In the comment that precedes the nodes of one line of the program."""

_CLASS = re.compile(r"class (\S+?)\(")
_PARAMETER = re.compile(r'(\w+)(?: ?: (?:"([^"]*)"|(?:[\w.]|\[[^\]]*\])+))?(?: = [^,]*)?')
_ASSIGNMENT = re.compile(r'(\w+)(?: ?: (?:"([^"]*)"|[^="]+?))? = (.*)')
_DECLARATION = re.compile(r'\b(\w+): "([^"]*)"')
_UNPACKING = re.compile(r"([\w, ]+?),? = fx_pytree\.")
_RELEASES = re.compile(r"(?:\w+ = )+None$")
_NAME = re.compile(r"""'[^']*'|"[^"]*"|(?<![\w.])([^\W\d]\w*)\b(?! = )""")
_CALL = re.compile(r"(\w+)((?:\.\w+)*)(\(|\[|$)")
_OPERATOR = re.compile(r"(?:^| )(\*\*|//|<<|>>|[=!<>]=|[-+*/%@&|^<>~])(=?)( ?)")
_TENSOR = re.compile(r"(\w+)(\[[^\]]*\])")
_OPERATORS: dict[str, str] = dict(
    re.findall(
        r"(\S+) (\w+)",
        "+ add  - sub  * mul  / truediv  // floordiv  % mod  ** pow  @ matmul  == eq  != ne  < lt  <= le  > gt  >= ge  "
        "& and  | or  ^ xor  ~ invert  << lshift  >> rshift",
    )
)

_Line = tuple[int, str]


@dataclass
class _Scope:
    """One graph of a text: the outermost, or a subgraph."""

    path: tuple[str, ...]
    indent: int
    lines: list[_Line] = field(default_factory=list)


def nodes_in(text: str) -> tuple[Node, ...]:
    scopes = _scopes(text)
    nodes: list[Node] = []
    outputs: dict[tuple[str, ...], str] = {}
    for scope in reversed(scopes):  # A subgraph is printed after the graph that uses it.
        found = _Reader(scope.path, outputs).read(iter(scope.lines))
        if found and scope.path:
            outputs[scope.path] = found[-1].name
        nodes += found
    return tuple(nodes)


def _scopes(text: str) -> list[_Scope]:
    scopes = [_Scope((), -1)]
    enclosing: list[_Scope] = []
    for number, line in enumerate(text.split("\n"), 1):
        row = line.strip()
        if row.startswith("class ") and (match := _CLASS.match(row)):
            indent = line.index("c")
            enclosing = [scope for scope in enclosing if scope.indent < indent]
            name = (match[1],) if enclosing or len(scopes) > 1 else ()
            enclosing.append(_Scope((*(enclosing[-1].path if enclosing else ()), *name), indent))
            scopes.append(enclosing[-1])
        elif row:
            scopes[-1].lines.append((number, row))
    return scopes


class _Reader:
    def __init__(self, path: tuple[str, ...], subgraphs: dict[tuple[str, ...], str]) -> None:
        self._path = path
        self._prefix = "".join(f"{part}." for part in path)
        self._subgraphs = subgraphs
        self._nodes: dict[str, Node] = {}
        self._parameters: set[str] = set()
        self._place: Place | None = None

    def read(self, lines: Iterator[_Line]) -> list[Node]:
        if not any(self._header(number, row, lines) for number, row in lines if row.startswith("def ")):
            return []
        for number, row in lines:
            if row[0] == "#":
                if origin := ORIGIN.search(row):
                    self._place = Place(origin[1], int(origin[2]), origin[3], origin[4])
                elif "No stacktrace" in row:
                    self._place = None
            elif row.startswith(("return ", "return(")):
                row = " ".join(line.partition("  #")[0] for line in (row, *(line for _, line in lines)))
                self._place = None
                self._add("output", "output", "output", self._inputs(row), None, number, row)
            else:
                self._statement(number, row)
        return list(self._nodes.values())

    def _header(self, number: int, row: str, lines: Iterator[_Line]) -> bool:
        rows = [(number, row.partition("(")[2])]
        while not rows[-1][1].endswith(":") and (line := next(lines, None)):
            rows.append((line[0], line[1].partition("  #")[0]))
        for number, row in rows:
            for parameter in _PARAMETER.finditer(row.partition(") ->")[0]):
                if parameter[1] != "self":
                    self._parameters.add(parameter[1])
                    self._input(parameter[1], parameter[2], number)
        return True

    def _statement(self, number: int, row: str) -> None:
        first, *rest = row.split(";  ")
        rest = [part for part in rest if not _RELEASES.match(part)]
        if rest and (result := _ASSIGNMENT.match(rest[0])):  # `x += y;  iadd = x`, or `x[0] = y;  setitem = x`
            target = "setitem" if "] = " in first else _operator(first)
            self._add(
                result[1], "call_function", target, self._inputs(first.replace(" = ", ",")), result[2], number, row
            )
        elif unpacking := _UNPACKING.match(first):
            self._unpack(unpacking[1].replace(",", " ").split(), number)
        elif match := _ASSIGNMENT.match(first):
            name, annotation, value = match.groups()
            if value in self._parameters and value in self._nodes:  # `l_x_ = L_x_`
                old = self._nodes.pop(value)
                self._nodes[name] = Node(
                    self._prefix + name, old.op, name, (), old.dtype, old.shape, self._path, None, row, number
                )
            else:
                op, target, inputs = self._value(value)
                self._add(name, op, target, inputs, annotation, number, first)
        else:
            for name, annotation in _DECLARATION.findall(first):
                self._input(name, annotation, number)

    def _unpack(self, names: list[str], number: int) -> None:
        """The parameters were containers, and these are the graph's inputs."""
        for container in self._parameters.difference(names):
            self._nodes.pop(container, None)
        for name in names:
            if name not in self._nodes:
                self._input(name, None, number)

    def _value(self, value: str) -> tuple[str, str, tuple[str, ...]]:
        inputs = self._inputs(value)
        call = _CALL.match(value)
        if call is None or (not call[3] and call[1] != "self" and not call[2]):
            return "call_function", _operator(value), inputs
        root, attributes, bracket = call.groups()
        if root == "self":
            subgraph = self._subgraphs.get((*self._path, attributes[1:]))
            return "call_module" if bracket == "(" else "get_attr", attributes[1:], (subgraph,) if subgraph else inputs
        if bracket == "[":
            return "call_function", "getitem", inputs
        if root in self._nodes and attributes.count(".") == 1:
            return "call_method" if bracket else "call_function", attributes[1:], inputs
        return "call_function", root + attributes, inputs

    def _inputs(self, value: str) -> tuple[str, ...]:
        nodes = self._nodes
        return tuple([nodes[name].name for name in dict.fromkeys(_NAME.findall(value)) if name in nodes])

    def _input(self, name: str, annotation: str | None, number: int) -> None:
        self._add(name, "placeholder", name, (), annotation, number, f'{name}: "{annotation}"' if annotation else name)

    def _add(
        self, name: str, op: str, target: str, inputs: tuple[str, ...], annotation: str | None, number: int, text: str
    ) -> None:
        tensor = _TENSOR.match(annotation) if annotation else None
        dtype, shape = tensor.groups() if tensor else (annotation, None)
        self._nodes.pop(name, None)
        self._nodes[name] = Node(
            self._prefix + name, op, target, inputs, dtype, shape, self._path, self._place, text, number
        )


def _operator(expression: str) -> str:
    for symbol, in_place, is_binary in _OPERATOR.findall(expression):
        if is_binary or symbol != "-":
            return "i" * bool(in_place) + _OPERATORS[symbol]
    return "neg" if expression.startswith("-") else expression[:40]
