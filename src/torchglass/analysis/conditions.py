"""Says whether a test is of a tensor, and turns it into one boolean tensor without dimensions."""

from __future__ import annotations

import ast
import functools

from torchglass.analysis import NotApplicable, effects, operations, scopes
from torchglass.analysis.names import fact_of, function_name, module, qualified
from torchglass.analysis.operations import operands, operation
from torchglass.analysis.syntax import calls_in, literal_number, method

_REAL = ("max", "min", "amax", "amin", "any", "all", "norm", "std", "var", "count_nonzero", "abs")
"""Their results are never complex."""
_NOT_OF_TENSORS = (ast.Is, ast.IsNot, ast.In, ast.NotIn)
_FITS_EVERY_DTYPE = range(128)
_FITS_A_DOUBLE = 2**53


def is_about_a_tensor(test: ast.AST) -> bool:
    """Say whether a test is seen to read a tensor's elements. Its shape or its dtype does not count."""
    match test:
        case ast.Attribute(_, name) if name in operations.PROPERTIES:
            return False
        case ast.Compare(_, operators) if all(isinstance(each, ast.Is | ast.IsNot) for each in operators):
            return False
        case ast.Name() | ast.Attribute():
            return bool((seen := fact_of(test)) and seen.is_tensor)
        case ast.Call() if function_name(test) in (*operations.OF_PYTHON, "len", "isinstance", "type", "hasattr"):
            return False
        case ast.Call(function) if isinstance(function, ast.Attribute) or operations.is_of_a_module(test):
            is_of_elements = function_name(test) in (
                *operations.REDUCTIONS,
                *operations.PREDICATES,
                *operations.READING_NUMBERS,
            )
            if is_of_elements and not qualified(function).startswith(("math.", "numpy.")):
                return True
            return any(map(is_about_a_tensor, operands(test)))
    return any(map(is_about_a_tensor, ast.iter_child_nodes(test)))


def is_of_python(test: ast.expr) -> bool:
    """Say whether a test is seen to read no tensor's elements."""
    match test:
        case ast.Constant():
            return True
        case ast.Compare(_, operators) if all(isinstance(each, ast.Is | ast.IsNot) for each in operators):
            return True
        case ast.Attribute(_, name) if name in (*operations.PROPERTIES, "training"):
            return True
        case ast.Name() | ast.Attribute():
            seen = fact_of(test)
            return seen.type.startswith("builtins.") if seen else bool(qualified(test))
        case ast.Call():
            return function_name(test) in (*operations.OF_PYTHON, "len", "isinstance", "hasattr", "is_compiling")
    return all(is_of_python(each) for each in ast.iter_child_nodes(test) if isinstance(each, ast.expr))


def simplified(test: ast.expr) -> ast.expr:
    """Move each `not` inwards, and spell out what gives a Python bool of a tensor."""
    match test:
        case ast.UnaryOp(ast.Not(), inner):
            match inner := simplified(inner):
                case ast.UnaryOp(ast.Not(), negated):
                    return negated
                case ast.BoolOp(logic, parts):
                    other = ast.Or() if isinstance(logic, ast.And) else ast.And()
                    return ast.BoolOp(other, [simplified(ast.UnaryOp(ast.Not(), each)) for each in parts])
            return ast.UnaryOp(ast.Not(), inner)
        case ast.BoolOp(logic, parts):
            return ast.BoolOp(logic, list(map(simplified, parts)))
        case ast.Compare(item, [ast.In() | ast.NotIn() as how], [tensor]) if is_a_search(test):
            found = method(ast.Compare(tensor, [ast.Eq()], [item]), "any")
            return found if isinstance(how, ast.In) else ast.UnaryOp(ast.Not(), found)
        case ast.Call(function, [inner], []) if qualified(function) == "builtins.bool":
            return simplified(inner)
        case ast.Call(_, _, keywords) if operation(test) == "allclose":
            return method(ast.Call(ast.Attribute(module("torch"), "isclose"), operands(test), keywords), "all")
        case ast.Call(_, _, []) if operation(test) == "equal" and len(sides := operands(test)) == 2:
            if not effects.unknown_calls(*sides):
                shapes: list[ast.expr] = [ast.Attribute(each, "shape", ast.Load()) for each in sides]
                same = method(ast.Compare(sides[0], [ast.Eq()], sides[1:]), "all")
                return ast.BoolOp(ast.And(), [ast.Compare(shapes[0], [ast.Eq()], shapes[1:]), same])
    return test


def is_a_search(test: ast.AST) -> bool:
    """Find `0 in x`, where `x` was seen to be a tensor. For a list, the rewritten test raises."""
    match test:
        case ast.Compare(item, [ast.In() | ast.NotIn()], [container]) if literal_number(item) is not None:
            return bool((seen := fact_of(container)) and seen.is_tensor)
    return False


def as_tensor(test: ast.expr) -> ast.expr:
    """Return an expression that is true where the test is, or else raises. It never gives another dtype than bool."""
    match test:
        case ast.UnaryOp(ast.Not(), ast.UnaryOp(ast.Not(), inner)):
            return as_tensor(inner)
        case ast.UnaryOp(ast.Not(), inner):
            return ast.UnaryOp(ast.Invert(), as_tensor(inner))
        case ast.BoolOp(logic, parts):
            if not all(map(is_about_a_tensor, parts)) or not all(map(can_always_run, parts[1:])):
                raise NotApplicable("one part of its condition may protect the next")
            operator = ast.BitAnd() if isinstance(logic, ast.And) else ast.BitOr()
            return functools.reduce(lambda left, right: ast.BinOp(left, operator, right), map(as_tensor, parts))
        case ast.Compare() if is_a_search(test):
            return as_tensor(simplified(test))
        case ast.Compare(_, operators) if any(isinstance(each, _NOT_OF_TENSORS) for each in operators):
            raise NotApplicable("its condition is not a tensor's")
        case ast.Compare(left, operators, values) if len(operators) > 1:
            pairs = zip([left, *values], operators, values, strict=False)
            return as_tensor(ast.BoolOp(ast.And(), [ast.Compare(a, [operator], [b]) for a, operator, b in pairs]))
        case ast.Compare(left, [operator], [right]):
            test = ast.Compare(_without_item(left, right), [operator], [_without_item(right, left)])
        case ast.Call() if (plain := simplified(test)) is not test:
            return as_tensor(plain)
        case _:
            test = _without_item(test, ast.Constant(0))
    if any(
        function_name(call) in (*operations.READING_NUMBERS, "float", "int") and _gives_a_number(call)
        for call in calls_in(test)
    ):
        raise NotApplicable("its condition computes with a Python number")
    if _has_no_dimension(test) and is_about_a_tensor(test):
        return test if is_boolean(test) else method(test, "bool")
    if not operation(test):  # Where the run had a tensor, another caller may pass a Python value.
        as_bool = [] if is_boolean(test) else [ast.keyword("dtype", ast.Attribute(module("torch"), "bool"))]
        test = ast.Call(ast.Attribute(module("torch"), "as_tensor"), [test], as_bool)
    elif not is_boolean(test):
        test = method(test, "bool")
    return method(test, "reshape", ast.Tuple([], ast.Load()))


def _gives_a_number(call: ast.Call) -> bool:
    is_a_builtin = qualified(call.func).startswith("builtins.")
    return is_about_a_tensor(call) if is_a_builtin else function_name(call) in operations.READING_NUMBERS


def needs_its_number(test: ast.expr) -> bool:
    """Say whether it compares the result of `.item()` in a way that a tensor may not do exactly."""
    match test:
        case ast.Compare(left, [operator], [right]) if not isinstance(operator, _NOT_OF_TENSORS):
            sides = _without_item(left, right), _without_item(right, left)
            return any(function_name(call) == "item" for call in calls_in(*sides))
    return False


def is_boolean(node: ast.expr, scope: ast.AST | None = None, depth: int = 0) -> bool:
    """Say whether a tensor's dtype is bool. That of `x.any()` is uint8 if `x` has it, and `~` then never gives 0.

    With a `scope`, variables count by what is assigned to them there.
    """
    match node:
        case ast.Compare():
            return True
        case ast.UnaryOp(ast.Invert(), inner):
            return is_boolean(inner, scope, depth)
        case ast.BinOp(left, ast.BitAnd() | ast.BitOr() | ast.BitXor() | ast.Mult(), right):
            return is_boolean(left, scope, depth) and is_boolean(right, scope, depth)
        case ast.Call() if operation(node) in ("any", "all") and operands(node):
            return is_boolean(operands(node)[0], scope, depth)
        case ast.Name(name) if scope and depth < 8 and (values := scopes.values_of(name, scope)):
            return all(is_boolean(each, scope, depth + 1) for each in values)
    return operation(node) in (*operations.PREDICATES, "bool")


def can_always_run(test: ast.expr) -> bool:
    """Say whether a test is harmless where the original would not have come to it: no index, and no unknown call."""
    indices = (node.slice for node in ast.walk(test) if isinstance(node, ast.Subscript))
    is_risky = any(isinstance(node, ast.FloorDiv | ast.Mod) for node in ast.walk(test))
    return not is_risky and all(map(operations.is_constant, indices)) and not effects.unknown_calls(test)


def _without_item(node: ast.expr, other: ast.expr) -> ast.expr:
    """Drop `.item()` where the comparison stays exact. A tensor first converts the other side to its own dtype."""
    match node:
        case ast.Call(ast.Attribute(owner, "item"), []) if (number := literal_number(other)) is not None:
            if number in _FITS_EVERY_DTYPE:
                return owner
            if abs(number) < _FITS_A_DOUBLE and operation(owner) in _REAL:
                return method(owner, "double")
    return node


def _has_no_dimension(node: ast.AST) -> bool:
    match node:
        case ast.Constant() | ast.operator() | ast.cmpop() | ast.unaryop():
            return True
        case ast.BinOp() | ast.Compare() | ast.UnaryOp():
            return all(map(_has_no_dimension, ast.iter_child_nodes(node)))
        case ast.Call(ast.Attribute(owner, name), []) if name in operations.UNARY:
            return _has_no_dimension(owner)
    return operations.is_whole_reduction(node)
