"""A line of the program: its statement, what encloses that, and the expression at which Dynamo stood."""

from __future__ import annotations

import ast
import functools
from typing import TYPE_CHECKING

from torchglass.analysis import names
from torchglass.analysis.modules import Module
from torchglass.analysis.syntax import FUNCTIONS, LOOPS, Function, last_name, span_of, spans, statements_around
from torchglass.formats.files import is_library, is_standard
from torchglass.formats.stacks import Place

if TYPE_CHECKING:
    from torchglass.analysis.program import Program


class Site:
    def __init__(
        self,
        program: Program,
        place: Place | None,
        module: Module | None,
        span: tuple[int, ...] = (),
        is_whole: bool = True,
    ) -> None:
        self.program, self.place, self.module, self._span = program, place, module, span
        self.is_whole = is_whole and module is not None
        """Whether its file is known. In a log, the line's own text may be all."""
        path = statements_around(module.tree, place.line) if module and place else []
        if len(span) == 4:
            path = [each for each in path if _contains(each, span)] or path
        # In `if a: b` the test comes first, and so it is the likelier of the two to matter.
        while (
            not span and len(path) > 1 and isinstance(path[-2], (ast.If, *LOOPS)) and path[-2].lineno == path[-1].lineno
        ):
            path.pop()
        self.path: list[ast.stmt] = path
        """The statements around the line, outermost first."""

    def at(self, node: ast.stmt | ast.expr) -> Site:
        """Return the site of another node of the same file."""
        assert self.module
        return Site(self.program, Place(self.module.file, node.lineno), self.module, span_of(node), self.is_whole)

    @property
    def is_own(self) -> bool:
        return self.place is not None and not is_library(self.place.file)

    @property
    def is_patchable(self) -> bool:
        """Whether the record has its file, which is the user's or a library's other than PyTorch and Python's own."""
        return self.place is not None and self.program.is_recorded(self.place.file) and not is_standard(self.place.file)

    @property
    def parents(self) -> dict[ast.AST, ast.AST]:
        return self.module.parents if self.module else {}

    @property
    def statement(self) -> ast.stmt | None:
        return self.path[-1] if self.path else None

    @property
    def function(self) -> Function | None:
        return next((node for node in reversed(self.path) if isinstance(node, FUNCTIONS)), None)

    @functools.cached_property
    def nodes(self) -> list[ast.AST]:
        """The parts of the statement, without the statements inside it."""
        parts = ast.iter_child_nodes(self.statement) if self.statement else ()
        own = (part for part in parts if not isinstance(part, ast.stmt | ast.ExceptHandler))
        return [node for part in own for node in ast.walk(part)]

    @functools.cached_property
    def node(self) -> ast.expr | None:
        """The expression that the facts point to. Python gives a method's call on several lines a later start."""
        ending = (each for each in self.nodes if isinstance(each, ast.expr) and span_of(each)[2:] == self._span[2:])
        return max((each for each in ending if _contains(each, self._span)), key=span_of, default=None)

    def calls(self, *called: str) -> list[ast.Call]:
        """List the statement's calls of these, the likeliest cause of a break first.

        A name with a dot is a qualified one, such as "builtins.print". Any other is that of a function or a method.
        """
        calls = (node for node in self.nodes if isinstance(node, ast.Call))
        found = (each for each in calls if names.qualified(each.func) in called or names.function_name(each) in called)
        return sorted(
            found, key=lambda call: (call is not self.node, not (self.place and spans(call, self.place.line)))
        )

    def reads(self, name: str) -> list[ast.expr]:
        """List where the line's function reads a variable, an attribute or a key of this name."""
        root = self.function or next(iter(self.path), ast.Pass())
        found: list[ast.expr] = []
        for node in ast.walk(root):
            match node:
                case ast.Name(ctx=ast.Load()) | ast.Attribute(ctx=ast.Load()) if last_name(node) == name:
                    found.append(node)
                case ast.Subscript(_, ast.Constant(key), ast.Load()) if key == name:
                    found.append(node)
        return found

    @property
    def block(self) -> list[ast.stmt]:
        """The statements among which the statement stands."""
        owner = self.parents.get(self.statement) if self.statement else None
        blocks = (value for _, value in ast.iter_fields(owner) if isinstance(value, list)) if owner else ()
        return next((block for block in blocks if self.statement in block), [])

    @property
    def statements_after(self) -> list[ast.stmt]:
        block = self.block
        return block[block.index(self.statement) + 1 :] if self.statement and block else []

    @property
    def is_in_a_loop(self) -> bool:
        start = self.path.index(self.function) if self.function else 0
        return any(isinstance(each, LOOPS) for each in self.path[start:])

    @property
    def obstacle_to_resuming(self) -> str | None:
        """What Dynamo cannot resume inside of, if the line is in one."""
        for node in reversed([each for each in self.path if self.place and spans(each, self.place.line)]):
            if isinstance(node, FUNCTIONS):
                is_a_generator = any(isinstance(each, ast.Yield | ast.YieldFrom) for each in ast.walk(node))
                return "a generator" if is_a_generator else None
            if isinstance(node, (*LOOPS, ast.Try)):
                return "a `try` block" if isinstance(node, ast.Try) else "a loop"
        return None

    def column(self, name: str) -> int | None:
        """Return where a name stands on the line, if it does so once; otherwise where the line's code begins."""
        if not (self.module and self.place and self.program.is_recorded(self.place.file)):
            return None
        if not (line := "".join(self.module.lines[self.place.line - 1 : self.place.line])).strip():
            return None
        name = name.rpartition(".")[2]
        statements = [each for each in self.path if each.lineno == self.place.line] or self.path[-1:]
        nodes = (node for each in statements for node in ast.walk(each) if isinstance(node, ast.Name | ast.Attribute))
        ends = {node.end_col_offset for node in nodes if node.end_lineno == self.place.line and last_name(node) == name}
        if len(ends) == 1:  # `ast` counts bytes.
            return len(line.encode()[: ends.pop()].decode(errors="replace")) - len(name) + 1
        return len(line) - len(line.lstrip()) + 1


def _contains(node: ast.stmt | ast.expr, span: tuple[int, ...]) -> bool:
    own = span_of(node)
    return own[:2] <= span[:2] and span[2:] <= own[2:]
