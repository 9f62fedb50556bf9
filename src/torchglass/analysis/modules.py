"""One file of the program, parsed, with its names resolved."""

from __future__ import annotations

import ast
import functools
from collections import defaultdict
from collections.abc import Iterator, Sequence

from torchglass.analysis import names, syntax
from torchglass.analysis.syntax import FUNCTIONS, Function
from torchglass.dump.facts import TracedFrame, Value
from torchglass.formats.files import is_library


class Module:
    def __init__(self, file: str, text: str, tree: ast.Module, frames: Sequence[TracedFrame] = ()) -> None:
        """`frames` are those of this file that Dynamo was tracing at a break."""
        self.file, self.text, self.tree = file, text, tree
        outer = {name: value for frame in frames for name, value in frame.globals.items()}
        own: defaultdict[ast.AST, dict[str, Value]] = defaultdict(dict)
        for frame in frames:
            around = syntax.statements_around(tree, frame.place.line)
            for function in [each for each in around if isinstance(each, FUNCTIONS)][-1:]:
                own[function] = frame.names | own[function]
        names.resolve(tree, outer, own.__getitem__)

    @property
    def is_own(self) -> bool:
        return not is_library(self.file)

    @functools.cached_property
    def lines(self) -> list[str]:
        return self.text.split("\n")

    @functools.cached_property
    def words(self) -> set[str]:
        return set(syntax.words_of(self.text))

    @functools.cached_property
    def mentioned(self) -> set[object]:
        """The names that the code reads, imports, or has as strings."""
        read = {
            syntax.last_name(node) for node in self.nodes if isinstance(node, ast.Name | ast.Attribute | ast.Constant)
        }
        return read | {node.name for node in self.nodes if isinstance(node, ast.alias)}

    @functools.cached_property
    def parents(self) -> dict[ast.AST, ast.AST]:
        return {child: node for node in self.nodes for child in ast.iter_child_nodes(node)}

    @functools.cached_property
    def nodes(self) -> list[ast.AST]:
        return list(ast.walk(self.tree))

    @functools.cached_property
    def calls(self) -> dict[str, list[ast.Call]]:
        """The calls, by the name of the function that they call, or of a module's `forward`."""
        found = defaultdict(list)
        for call in (node for node in self.nodes if isinstance(node, ast.Call)):
            seen = names.fact_of(call.func)
            defined = [seen.defined_at.function.rpartition(".")[2]] if seen and seen.defined_at else []
            for name in {names.function_name(call), *defined}:
                found[name].append(call)
        return dict(found)

    @functools.cached_property
    def functions(self) -> dict[str, list[Function]]:
        found = defaultdict(list)
        for node in self.nodes:
            if isinstance(node, FUNCTIONS):
                found[node.name].append(node)
        return dict(found)

    @functools.cached_property
    def attributes(self) -> dict[str, list[ast.Attribute]]:
        found = defaultdict(list)
        for node in self.nodes:
            if isinstance(node, ast.Attribute):
                found[node.attr].append(node)
        return dict(found)

    @functools.cached_property
    def top_level(self) -> dict[str, list[ast.AST]]:
        """What binds each global: the file's own statements, and declarations in its functions."""
        found = defaultdict(list)
        for node in syntax.nodes_of(self.tree):
            if name := names.bound_by(node):
                found[name].append(node)
        for node in self.nodes:
            for name in node.names if isinstance(node, ast.Global) else ():
                found[name].append(node)
        return dict(found)

    @functools.cached_property
    def handlers_and_classes(self) -> list[ast.AST]:
        """What decides whether an exception is caught: handlers, calls such as `suppress`, and class definitions."""
        catchers = [call for name in ("suppress", "raises", "assertRaises") for call in self.calls.get(name, ())]
        return [*(node for node in self.nodes if isinstance(node, ast.ExceptHandler | ast.ClassDef)), *catchers]

    def around(self, node: ast.AST) -> Iterator[ast.AST]:
        """Yield the nodes that contain a node, innermost first."""
        while node in self.parents:
            yield (node := self.parents[node])

    def function_around(self, node: ast.AST) -> Function | None:
        return next((each for each in self.around(node) if isinstance(each, FUNCTIONS)), None)
