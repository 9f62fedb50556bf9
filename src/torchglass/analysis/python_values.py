"""Recognises sizes and other Python numbers, and spells in Python what a program computes from them in tensors."""

from __future__ import annotations

import ast

from torchglass.analysis import aliases, scopes
from torchglass.analysis.names import fact_of, function_name, module, qualified
from torchglass.analysis.operations import operands, operation
from torchglass.analysis.sites import Site
from torchglass.analysis.syntax import literal_number, method, names_in

_KEEPING_WHOLE = (ast.Add, ast.Sub, ast.Mult, ast.FloorDiv, ast.Mod)


def is_a_shape(node: ast.expr) -> bool:
    match node:
        case ast.Subscript(shape, ast.Slice()):
            return is_a_shape(shape)
        case ast.BinOp(left, ast.Add(), right):
            return is_a_shape(left) and is_a_shape(right)
        case ast.Attribute(_, "shape") | ast.Call(ast.Attribute(_, "size"), [], []):
            return True
    return bool((seen := fact_of(node)) and seen.is_a("torch.Size"))


def type_of_number(node: ast.expr) -> type | None:
    """Return `int` or `float`, if an expression is a Python number by its syntax and by what its variables held."""
    if (number := literal_number(node)) is not None:
        return type(number)
    match node:
        case ast.UnaryOp(ast.USub(), inner):
            return type_of_number(inner)
        case ast.BinOp(left, operator, right) if isinstance(operator, (*_KEEPING_WHOLE, ast.Div)):
            return _widest(type_of_number(left), type_of_number(right), float if isinstance(operator, ast.Div) else int)
        case ast.Subscript(shape, index) if is_a_shape(shape) and not isinstance(index, ast.Slice):
            return int
        case ast.Call() if operation(node) in ("numel", "dim", "len") or (operation(node) == "size" and node.args):
            return int
        case ast.Call(function, [_, _, *_], []) if qualified(function) in ("builtins.min", "builtins.max"):
            return _widest(*map(type_of_number, node.args))
        case ast.Call(function, [ast.Constant()], []) if qualified(function) == "builtins.float":
            return float
        case ast.Call(function, [only], []) if qualified(function).startswith("math.") and type_of_number(only):
            return float if function_name(node) in ("sqrt", "log", "log2", "log10", "exp", "sin", "cos") else None
        case ast.Name() | ast.Attribute() if (seen := fact_of(node)) and not seen.is_a(
            "builtins.bool", "torch.SymBool"
        ):
            return None if not seen.is_number else float if seen.is_a("builtins.float", "torch.SymFloat") else int
    return None


def _widest(*types: type | None) -> type | None:
    return None if None in types else float if float in types else int


class WithoutTensors:
    """Spells `.tolist()` and `.item()` of tensors that a function builds from whole numbers, such as its sizes."""

    def __init__(self, site: Site) -> None:
        self._site, self._function = site, scopes.function_of(site)

    def twin(self, call: ast.Call) -> ast.expr | None:
        match operation(call), operands(call):
            case "tolist", [tensor] if (items := self._items(tensor)) is not None:
                return _listed(items)
            case "item", [ast.Call(_, _, []) as reduction] if len(operands(reduction)) == 1:
                name, items = operation(reduction), self._items(operands(reduction)[0])
                if items is not None and name in ("prod", "sum", "max", "min"):
                    whole = items[0].value if len(items) == 1 and isinstance(items[0], ast.Starred) else _listed(items)
                    return method(module("math"), name, whole) if name == "prod" else _call(name, whole)
        return None

    def _items(self, node: ast.expr) -> list[ast.expr] | None:
        """Return the items of a list display that has the elements of a vector."""
        if isinstance(node, ast.Name):
            return self._items(value) if (value := self._value_of(node)) else None
        if not isinstance(node, ast.Call) or node.keywords:
            return None
        match operation(node), operands(node):
            case "arange", bounds if _are_whole(bounds):
                return [_unpacked(_call("range", *bounds))]
            case "tensor", [ast.List(numbers) | ast.Tuple(numbers)] if _are_whole(numbers):
                return list(numbers)
            case "tensor", [ast.Call(_, bounds) as given] if operation(given) == "range" and _are_whole(bounds):
                return [_unpacked(given)]
            case "tensor", [shape] if is_a_shape(shape):
                return [_unpacked(shape)]
            case "cat", [ast.List(vectors) | ast.Tuple(vectors)]:
                parts = [part for each in vectors if (part := self._items(each)) is not None]
                return [item for part in parts for item in part] if len(parts) == len(vectors) else None
            case "argsort", [vector] if (items := self._items(vector)) is not None:
                values = ast.unparse(_listed(items))
                order = f"[index for _, index in sorted((value, index) for index, value in enumerate({values}))]"
                return [_unpacked(ast.parse(order, mode="eval").body)]
        return None

    def _value_of(self, read: ast.Name) -> ast.expr | None:
        """Return what a variable was given, if that expression would give the same here."""
        site, function = self._site.at(read), self._function
        value = scopes.only_value(read.id, function)
        if value is None or site.function is not function or site.is_in_a_loop or self._site.at(value).is_in_a_loop:
            return None
        if not scopes.is_bound_before(site, read.id) or read.id in scopes.captured(function):
            return None
        if self._reads_an_attribute(value) and self._site.at(value).statements_after[:1] != [site.statement]:
            return None  # Any statement in between could change that.
        names = {read.id, *names_in(value)}
        rebound = (each for name in names_in(value) for each in scopes.bindings(name, function))
        if names & scopes.declared_outside(function) or any(vars(each)["lineno"] >= value.lineno for each in rebound):
            return None
        return value if all(aliases.is_used_up(site, each) for each in site.reads(read.id)) else None

    def _reads_an_attribute(self, value: ast.expr) -> bool:
        """Leave out methods, modules and a tensor's shape."""
        found = (each for each in ast.walk(value) if isinstance(each, ast.Attribute) and not qualified(each))
        return any(
            each.attr != "shape" and getattr(self._site.parents[each], "func", None) is not each for each in found
        )


def _are_whole(nodes: list[ast.expr]) -> bool:
    return all(type_of_number(each) is int for each in nodes)


def _call(name: str, *arguments: ast.expr) -> ast.Call:
    return ast.Call(ast.Name(name, ast.Load()), list(arguments), [])


def _unpacked(sequence: ast.expr) -> ast.expr:
    return ast.Starred(sequence, ast.Load())


def _listed(items: list[ast.expr]) -> ast.expr:
    match items:
        case [ast.Starred(ast.ListComp() as made)]:
            return made
    return ast.List(items, ast.Load())
