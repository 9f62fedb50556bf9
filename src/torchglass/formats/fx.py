"""Parses FX's printed graphs, as `print_readable` and `code` give them.

It reads line by line, which is far quicker than `ast` and also works on damaged text.
"""

from __future__ import annotations

import collections
import functools
import re
import textwrap
from collections.abc import Iterator
from typing import NamedTuple

from torchglass.formats import fx_wrapping

RELEASES = r";  (?:\w+ = )+None$"
"""The pattern of the end of a line, where FX frees the values that the line used last."""
FILE_COMMENT = re.compile(r" File: (.+?):(\d{1,9})(?: in (\S+))?, code: ?(.*)")

_CLASS = re.compile(r"class (\S+?)\(")
_UNNAMED_CLASS = re.compile(r"^(\s*class )<(\w+)>", re.MULTILINE)
_ADDRESS = re.compile(r"\s*# graph id: \d+\s*$")
_PARAMETER = re.compile(r'(\w+)(?: ?: (?:"([^"]*)"|(?:[\w.]|\[[^\]]*\])+))?(?: = [^,]*)?')
_ASSIGNMENT = re.compile(r'(\w+)(?: ?: (?:"([^"]*)"|[^="]+?))? = (.*)')
_ASSIGNED = re.compile(r'^ +(\w+)(?:: "[^"]*")? = ', re.MULTILINE)
_DECLARATION = re.compile(r'\b(\w+): "([^"]*)"')
_UNPACKING = re.compile(r"([\w, ]+?),? = fx_pytree\.")
_RELEASES = re.compile(RELEASES)
_NAME = re.compile(r"""'[^']*'|"[^"]*"|(?<![\w.])([^\W\d]\w*)\b(?! = )""")
_CALL = re.compile(r"(\w+)((?:\.\w+)*)(\(|\[|$)")
_GETATTR = re.compile(r'getattr\((self[\w.]*), "(\w+)"\)')  # FX's spelling of `self.layers.0`.
_OPERATOR = re.compile(r"(?:^| )(\*\*|//|<<|>>|[=!<>]=|[-+*/%@&|^<>~])(=?)( ?)")
_PATH = re.compile(r" ([\w.\[\]]+\.\w+)")
_TENSOR = re.compile(r"(\w+)(\[[^\]]*\])")
_OPERATORS = {
    "+": "add",
    "-": "sub",
    "*": "mul",
    "/": "truediv",
    "//": "floordiv",
    "%": "mod",
    "**": "pow",
    "@": "matmul",
    "==": "eq",
    "!=": "ne",
    "<": "lt",
    "<=": "le",
    ">": "gt",
    ">=": "ge",
    "&": "and",
    "|": "or",
    "^": "xor",
    "~": "invert",
    "<<": "lshift",
    ">>": "rshift",
}

_Line = tuple[int, str]


class FileComment(NamedTuple):
    """The `# File:` comment that comes before the nodes of one line of the program."""

    file: str
    line: int
    function: str
    """Empty in a release that does not print it."""
    code: str
    printed_on: int
    """The number of the comment's own line. It tells apart the rounds of a loop."""


class PrintedNode(NamedTuple):
    name: str
    op: str
    """FX's word for it, such as "placeholder" or "call_function"; or "unknown" if its line was not understood."""
    target: str
    """For a parameter or a buffer in a dump's file, its path, such as `self.layers[0].weight`."""
    annotation: str | None
    operands: str
    """The text in which its inputs are named."""
    origin: FileComment | None
    line: int
    """Counted from 1. Of a wrapped statement, it is the first."""
    text: str

    @property
    def type(self) -> tuple[str | None, str | None]:
        """A tensor's dtype and shape, such as "f32" and "[4, s0]". Any other value has its annotation and None."""
        tensor = _TENSOR.match(self.annotation or "")
        return (tensor[1], tensor[2]) if tensor else (self.annotation, None)


class PrintedGraph:
    """One graph of a text: the outermost, or a subgraph."""

    def __init__(self, path: tuple[str, ...], lines: Iterator[_Line]) -> None:
        self.path = path
        """The names of the subgraphs that lead to it from the outermost."""
        self.nodes: dict[str, PrintedNode] = {}
        self.unparsed: list[int] = []
        """The numbers of the lines that were not understood."""
        self._parameters: set[str] = set()
        self._origin: FileComment | None = None
        for number, text in lines:
            if text.startswith("def "):
                self._read_header(number, text, lines)
                self._read_body(lines)
            elif not text.startswith(("#", "ExportedProgram:")):
                self.unparsed.append(number)

    def full_name(self, name: str) -> str:
        """Return a name for one of its nodes that is unique in the whole text."""
        return ".".join([*self.path, name]) if self.path else name

    def inputs(self, node: PrintedNode) -> list[str]:
        """Return the names of the nodes that a node uses. They are found on demand, since that is the slow part."""
        nodes, names = self.nodes, dict.fromkeys(_NAME.findall(node.operands))
        return [name for name in names if name in nodes and nodes[name].line < node.line]

    def _read_header(self, number: int, text: str, lines: Iterator[_Line]) -> None:
        header = [(number, text.partition("(")[2], "")]
        while not header[-1][1].endswith(":") and (line := next(lines, None)):
            header.append((line[0], *line[1].partition("  #")[::2]))
        for number, text, note in header:
            for parameter in _PARAMETER.finditer(text.partition(") ->")[0]):
                if parameter[1] != "self":
                    self._parameters.add(parameter[1])
                    self._add_input(
                        parameter[1], parameter[2], number, path[1] if (path := _PATH.fullmatch(note)) else None
                    )

    def _read_body(self, lines: Iterator[_Line]) -> None:
        for number, text in lines:
            if text[0] == "#":
                if found := FILE_COMMENT.search(text):
                    self._origin = FileComment(found[1], int(found[2]), found[3] or "", found[4], number)
                elif "No stacktrace" in text:
                    self._origin = None
            elif text.startswith(("return ", "return(")):
                self._read_output(number, text, lines)
            elif text.startswith("Graph signature:"):  # The rest is about an exported program, and is no code.
                collections.deque(lines, maxlen=0)
            else:
                self._read_statement(number, text)

    def _read_output(self, number: int, text: str, lines: Iterator[_Line]) -> None:
        parts = [text.partition("  #")[0]]
        while parts[-1].endswith(("(", "[", ",")) and (line := next(lines, None)):
            parts.append(line[1].partition("  #")[0])
        whole = " ".join(parts)
        self._add(PrintedNode("output", "output", "output", None, whole, None, number, whole))

    def _read_statement(self, number: int, text: str) -> None:
        if " = fx_pytree." in text and (unpacking := _UNPACKING.match(text)):
            self._unpack(unpacking[1].replace(",", " ").split(), number)
        elif assignment := _assignment(text):
            name, op, target, annotation, operands, code = assignment
            if operands in self._parameters and operands in self.nodes:  # `l_x_ = L_x_`
                self._add(self.nodes.pop(operands)._replace(name=name, target=name, line=number, text=text))
                return
            receiver, _, attribute = target.partition(".")
            if receiver in self.nodes and op == "call_function" and attribute.isidentifier():
                op, target = "call_function" if operands == target else "call_method", attribute
            self._add(PrintedNode(name, op, target, annotation, operands, self._origin, number, code))
        elif declarations := _DECLARATION.findall(text):
            for name, annotation in declarations:
                self._add_input(name, annotation, number)
        else:
            self.unparsed.append(number)

    def _unpack(self, names: list[str], number: int) -> None:
        """Replace the parameters, which were containers, with the inputs that are taken out of them."""
        for container in self._parameters.difference(names):
            self.nodes.pop(container, None)
        for name in names:
            if name not in self.nodes:
                self._add_input(name, None, number)

    def _add_input(self, name: str, annotation: str | None, number: int, path: str | None = None) -> None:
        text = f'{name}: "{annotation}"' if annotation else name
        self._add(PrintedNode(name, "placeholder", path or name, annotation, "", None, number, text))

    def _add(self, node: PrintedNode) -> None:
        if node.op == "unknown":
            self.unparsed.append(node.line)
        self.nodes.pop(node.name, None)  # A name that damaged text defines twice goes to its later place.
        self.nodes[node.name] = node


def parse_graphs(text: str) -> list[PrintedGraph]:
    """Return the outermost graph and then its subgraphs, in the order in which they are printed."""
    sections: list[tuple[tuple[str, ...], list[_Line]]] = [((), [])]
    enclosing: list[tuple[int, tuple[str, ...]]] = []  # The indent and the path of each class that is open.
    for numbers, line in fx_wrapping.statements(text):
        stripped = line.strip()
        if stripped.startswith("class ") and (found := _CLASS.match(stripped)):
            indent = line.index("c")
            enclosing = [each for each in enclosing if each[0] < indent]
            path = (*(enclosing[-1][1] if enclosing else ()), found[1]) if len(sections) > 1 else ()
            enclosing.append((indent, path))
            sections.append((path, []))
        elif stripped:
            sections[-1][1].append((numbers.start, stripped))
    graphs = (PrintedGraph(path, iter(lines)) for path, lines in sections)
    return [graph for graph in graphs if graph.nodes or graph.unparsed]


def assigned_names(text: str) -> list[str]:
    """List the names that a graph's lines define, without parsing the nodes."""
    return _ASSIGNED.findall(fx_wrapping.unwrapped(text))


def quoted_lines(text: str) -> list[tuple[str, int, str, str]]:
    """Return the file, line, function and code of each distinct `# File:` comment, without parsing the nodes."""
    return [
        (file, int(line), function, code) for file, line, function, code in dict.fromkeys(FILE_COMMENT.findall(text))
    ]


def as_python(text: str) -> str:
    """Make the text valid and repeatable: PyTorch prints `class <lambda>`, and the address of some graphs."""
    if text.lstrip().startswith("ExportedProgram:"):
        graph, heading, rest = text.partition("ExportedProgram:")[2].partition("Graph signature:")
        text = textwrap.dedent(graph).strip() + "\n\n" + textwrap.indent(heading + rest.rstrip(), "# ") + "\n"
    return without_address(_UNNAMED_CLASS.sub(r"\1_\2_", text))


def without_address(text: str) -> str:
    return _ADDRESS.sub("", text) if "# graph id" in text else text


@functools.lru_cache(2**15)  # The stages of a graph have most of their lines in common.
def _assignment(text: str) -> tuple[str, str, str, str | None, str, str] | None:
    """Return the name, op, target, annotation, operands and text of the node that a line defines."""
    first, _, second = _RELEASES.sub("", text).partition(";  ")
    if second and (found := _ASSIGNMENT.match(second)):  # `x += y;  iadd = x`, or `x[0] = y;  setitem = x`
        operation = ("call_function", "setitem") if "] = " in first else _infix_operation(first)
        return found[1], *operation, found[2], first.replace(" = ", ","), text
    found = _ASSIGNMENT.match(first)
    return (found[1], *_operation(found[3]), found[2], found[3], first) if found else None


def _operation(value: str) -> tuple[str, str]:
    while value.startswith("getattr(") and (spelled := _GETATTR.sub(r"\1.\2", value)) != value:
        value = spelled
    call = _CALL.match(value)
    if call is None or not (call[2] or call[3]):
        return _infix_operation(value)
    root, attributes, bracket = call.groups()
    if root == "self":
        return "call_module" if bracket == "(" else "get_attr", attributes[1:]
    return "call_function", "getitem" if bracket == "[" else root + attributes


def _infix_operation(expression: str) -> tuple[str, str]:
    for symbol, in_place, is_binary in _OPERATOR.findall(expression):
        if is_binary or symbol != "-":
            return "call_function", ("i" if in_place else "") + _OPERATORS[symbol]
    return ("call_function", "neg") if expression.startswith("-") else ("unknown", expression[:40])
