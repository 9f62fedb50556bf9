"""Gives the program's own names their present values, at a stop in generated code."""

from __future__ import annotations

import ast
import builtins
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from torchglass.dynamo.private import find
from torchglass.stepping.traced_scopes import Binding, Built, Computed, Constant, Fetched, Moment, Scope

_TABLES = ("_parameters", "_buffers", "_modules")


class UserNames:
    """The variables of one call of the program's. A generated line may stand for several moments of it.

    A variable that has no value here raises a `NameError` that says why.
    """

    HANDLE = "__torchglass_names__"
    """The global through which a rewritten command reaches this object."""

    def __init__(
        self,
        views: Sequence[tuple[Moment, Scope]],
        value_of: Callable[[Computed], object],
        sources: Mapping[str, object] | None,
        written: Sequence[str],
        is_after_graph: bool,
    ) -> None:
        """`sources` has Dynamo's `L` and `G`, if the frame is still running. The graph writes to `written` late."""
        # Once the changes are being made, a path may no longer lead to what it did.
        self._paths_hold = not (is_after_graph and views[0][0].pending)
        self.scope = views[0][1]
        self._views = views
        self._value_of = value_of
        self._sources = sources
        self._written = written

    def rewritten(self, command: str) -> str:
        """Return Python that evaluates the command with these variables. Any other name is the generated code's."""
        try:
            tree = ast.parse(command.strip())
        except SyntaxError:
            return command
        own = {node.arg for node in ast.walk(tree) if isinstance(node, ast.arg)}
        own |= {
            name.id
            for node in ast.walk(tree)
            if isinstance(node, ast.comprehension)
            for name in ast.walk(node.target)
            if isinstance(name, ast.Name)
        }
        return ast.unparse(_Rewriter(lambda name: name not in own and self._is_the_users(name)).visit(tree))

    def _is_the_users(self, name: str) -> bool:
        is_global = name in self.scope.globals and not (name.startswith("__") or hasattr(builtins, name))
        return name in self.scope.declared or name in self.scope.names or is_global

    def variable(self, name: str) -> object:
        if name not in self.scope.declared and name not in self.scope.names:
            return self.present(self.scope.globals[name], name)
        if all(name not in scope.names for _, scope in self._views):
            raise NameError(f"{name} has no value here: it is not assigned yet, or Dynamo has dropped it")
        return self._resolved([scope.names.get(name) for _, scope in self._views], name)

    def attribute(self, owner: object, name: str) -> object:
        if changes := self._changes(owner, name):
            return self._resolved(changes, name)
        state = getattr(owner, "__dict__", None)
        for table in [state, *map(state.get, _TABLES)] if type(state) is dict else ():
            if table is not None and any(items := [_item(each, name) for each in self._changes(table, None)]):
                return self._resolved(items, name)
        return self.present(getattr(owner, name), name)

    def present(self, value: Any, name: str = "this") -> Any:
        """Return an object as the program would see it now, with the changes that Dynamo has put off."""
        if any(self._is(source, value) for source in self._written):
            raise NameError(f"the graph writes to {name}, and at this stage may not have yet. Use --stage captured")
        return self._resolved(changes, name) if (changes := self._changes(value, None)) else value

    def _changes(self, owner: object, attribute: str | None) -> list[Binding]:
        found = [
            [new for (source, name), new in moment.pending.items() if name == attribute and self._is(source, owner)]
            for moment, _ in self._views
        ]
        return [each[-1] if each else None for each in found] if any(found) else []

    def _is(self, source: str, value: object) -> bool:
        try:
            return self._fetched(source, "") is value
        except NameError:
            return False

    def _resolved(self, bindings: Sequence[Binding], name: str) -> Any:
        if any(binding != bindings[0] for binding in bindings):
            raise NameError(f"{name} has several values within this generated line. Use --stage captured")
        match binding := bindings[0]:
            case Constant(value):
                return value
            case Built(kind, items):
                return kind([self._resolved([item], f"an item of {name}") for item in items])
            case Fetched(source):
                if not (self._paths_hold or re.fullmatch(r"L\['\w+'\]", source)):
                    raise NameError(f"the value of {name} is gone: the frame is changing the objects that led to it")
                return self.present(self._fetched(source, name), name)
            case Computed(source=str() as source) if self._sources is not None and self._paths_hold:
                return self.present(self._fetched(source, name), name)
            case Computed():
                try:
                    return self._value_of(binding)
                except LookupError as reason:
                    raise NameError(f"the value of {name} is gone: {reason.args[0]}") from None
        raise NameError(f"{name} was made or changed inside the compiled code, and exists only for the compiler")

    def _fetched(self, source: str, name: str) -> object:
        try:
            return eval(source, {**find("_dynamo.guards:_get_closure_vars")(), **(self._sources or {})})
        except Exception:
            raise NameError(f"the value of {name} is gone: the frame no longer holds it") from None


def _item(table: Binding, key: str) -> Binding:
    pairs = (each.items for each in getattr(table, "items", ()))
    return next((value for name, value in pairs if name == Constant(key)), None)


class _Rewriter(ast.NodeTransformer):
    def __init__(self, is_the_users: Callable[[str], bool]) -> None:
        self._is_the_users = is_the_users

    def visit_Name(self, node: ast.Name) -> ast.expr:
        is_read = isinstance(node.ctx, ast.Load) and self._is_the_users(node.id)
        return _call("variable", ast.Constant(node.id)) if is_read else node

    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        self.generic_visit(node)
        return _call("attribute", node.value, ast.Constant(node.attr)) if isinstance(node.ctx, ast.Load) else node

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        self.generic_visit(node)
        return _call("present", node) if isinstance(node.ctx, ast.Load) else node


def _call(method: str, *arguments: ast.expr) -> ast.Call:
    return ast.Call(ast.Attribute(ast.Name(UserNames.HANDLE, ast.Load()), method, ast.Load()), list(arguments), [])
