"""Says which values an expression reads, and which of them its gradient reaches."""

from __future__ import annotations

import ast

from torchglass.analysis import operations
from torchglass.analysis.names import qualified
from torchglass.analysis.syntax import names_in

_WITHOUT_GRADIENT = (
    *(*operations.PREDICATES, *operations.OF_PYTHON, *operations.READING_NUMBERS, *operations.FACTORIES),
    *("detach", "any", "all", "count_nonzero", "nonzero", "len", "int", "long", "bool", "argmax", "argmin", "argsort"),
)
_CASTS = ("to", "type", "type_as")


def values_in(node: ast.AST) -> set[str]:
    """Return the variables and attributes whose values an expression uses, and the unknown functions that it calls."""
    match node:
        case ast.Call(_, _, keywords) if operations.is_known(node):
            parts: list[ast.AST] = [*operations.operands(node), *keywords]
        case ast.Name() | ast.Attribute():
            return set() if qualified(node).startswith(("torch.", "math.")) else {ast.unparse(node)}
        case _:
            parts = list(ast.iter_child_nodes(node))
    return {name for part in parts for name in values_in(part)}


def sources(node: ast.AST) -> set[str]:
    """Return the values that an expression's gradient reaches. A part for which that is unclear is returned whole."""
    if isinstance(node, ast.Constant) or stops(node) or qualified(node).startswith(("torch.", "math.")):
        return set()
    match node:
        case ast.Call(_, _, keywords) if (name := operations.operation(node)) and name not in _CASTS:
            parts: list[ast.AST] = [*operations.operands(node), *keywords]
        case ast.BinOp() | ast.UnaryOp() | ast.List() | ast.Tuple() | ast.keyword():
            parts = [each for each in ast.iter_child_nodes(node) if isinstance(each, ast.expr)]
        case ast.Subscript(owner, ast.Tuple()):  # Any other index may choose from a list of tensors.
            parts = [owner]
        case _:
            return {ast.unparse(node)}
    return {name for part in parts for name in sources(part)}


def read_without_gradient(node: ast.AST) -> set[str]:
    """Return the values that an expression reads through a part that has no gradient, such as `y > 0`."""
    if not stops(node):
        return {name for part in ast.iter_child_nodes(node) for name in read_without_gradient(part)}
    return values_in(node.value if isinstance(node, ast.Attribute) else node)


def stops(node: ast.AST) -> bool:
    """Say whether no gradient passes from a node to its parts."""
    is_a_property = isinstance(node, ast.Attribute) and node.attr in (*operations.PROPERTIES, "data")
    return isinstance(node, ast.Compare) or is_a_property or operations.operation(node) in _WITHOUT_GRADIENT


def reaching(statements: list[ast.stmt], results: list[ast.expr]) -> set[str]:
    """Return the values from before the statements that the gradient of their results can reach."""
    found = {name for each in results for name in _through_calls(each)}
    for statement in reversed(statements):
        steps = [node for node in ast.walk(statement) if isinstance(node, ast.Assign | ast.AugAssign | ast.AnnAssign)]
        for step in sorted(steps, key=lambda each: -each.lineno):
            targets = step.targets if isinstance(step, ast.Assign) else [step.target]
            if step.value and (names := names_in(*targets) & found):
                is_whole = (
                    step is statement and not isinstance(step, ast.AugAssign) and isinstance(targets[0], ast.Name)
                )
                found = (found - names if is_whole else found) | _through_calls(step.value)
    return found


def _through_calls(node: ast.expr) -> set[str]:
    """Take a part whose gradient is unclear to reach all the values in it."""
    unclear = {
        ast.unparse(each): each for each in ast.walk(node) if isinstance(each, ast.Call | ast.Subscript | ast.IfExp)
    }
    return {name for each in sources(node) for name in (values_in(unclear[each]) if each in unclear else [each])}
