"""A dump's file as it is now, set against the text that was generated."""

from __future__ import annotations

import ast
import contextlib
import difflib
import functools
import importlib.util
import symtable
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeVar

from torchglass.dump.edits import Generated, Unusable
from torchglass.dump.text import one_line
from torchglass.dump.writer import encode_text

_T = TypeVar("_T")
_DEFINITIONS = (ast.FunctionDef, ast.ClassDef)


class Revision:
    """Reading one raises `Unusable` if the file must not run, and `SyntaxError` if it cannot."""

    def __init__(self, generated: Generated) -> None:
        edit = generated.read_edit()
        self.filename = str(generated.path)
        self.edited = edit is not None
        self._generated = generated.text
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Of escapes in a kernel's text, for instance.
            data = encode_text(generated.text) if edit is None else edit
            self.code = compile(data, self.filename, "exec", dont_inherit=True)
            self.text = importlib.util.decode_source(data)
            self.tree = ast.parse(self.text, self.filename)

    @functools.cached_property
    def additions(self) -> list[ast.stmt]:
        """The new and changed statements outside the generated functions: imports and helpers, or a kernel."""
        if not self.edited:
            return []
        before = ast.parse(self._generated).body
        dumps, names = set(map(ast.dump, before)), {node.name for node in before if isinstance(node, _DEFINITIONS)}
        changed = (node for node in self.tree.body if ast.dump(node) not in dumps)
        # Since torch 2.16 a Triton kernel is a decorated function, which has to be built again.
        return [
            node
            for node in changed
            if not (isinstance(node, _DEFINITIONS) and node.name in names and not node.decorator_list)
        ]

    def define(self, scope: Mapping[str, Any], statements: Sequence[ast.stmt]) -> dict[str, Any]:
        """Run statements on a copy of a scope. Returns the names that the additions among them bind."""
        if not self.additions:
            return {}
        copy = dict(scope)
        try:
            exec(compile(ast.Module(list(statements), []), self.filename, "exec", dont_inherit=True), copy)
        except Exception as error:
            raise Unusable(f"loading it raised {type(error).__name__}: {one_line(str(error), 2000)}") from None
        table = symtable.symtable(ast.unparse(ast.Module(self.additions, [])), self.filename, "exec")
        bound = (symbol.get_name() for symbol in table.get_symbols() if symbol.is_assigned() or symbol.is_imported())
        values = {name: copy[name] for name in bound if name in copy}
        copy.update({**scope, **values})  # For the helpers, whose globals it is.
        return values

    def moved(self, by_line: Mapping[int, _T]) -> dict[int, _T]:
        """Carry what is known about the generated lines over to where the edits have moved them."""
        if not self.edited:
            return dict(by_line)
        matcher = difflib.SequenceMatcher(None, self._generated.split("\n"), self.text.split("\n"), autojunk=False)
        spans = (zip(range(i, j), range(k, m), strict=False) for _, i, j, k, m in matcher.get_opcodes())
        return {new + 1: by_line[old + 1] for span in spans for old, new in span if old + 1 in by_line}


@contextlib.contextmanager
def overlaid(scope: dict[str, Any], values: Mapping[str, Any]) -> Iterator[None]:
    hidden = {name: scope[name] for name in values if name in scope}
    scope.update(values)
    try:
        yield
    finally:
        for name, value in values.items():
            if name in hidden:
                scope[name] = hidden[name]
            elif name in scope and scope[name] is value:
                del scope[name]
