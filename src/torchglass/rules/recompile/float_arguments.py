"""Passes a float that changes from call to call, such as a temperature or a decay, as a tensor without dimensions."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from torchglass.analysis import NotApplicable, effects, operations, scopes
from torchglass.analysis.names import function_name, is_receiver, qualified
from torchglass.analysis.program import arguments_of
from torchglass.analysis.sites import Site
from torchglass.analysis.syntax import FUNCTIONS, Function, dotted
from torchglass.rules.context import Context
from torchglass.rules.edits import Anchor, Edit, Replace, Wrap, edit_at
from torchglass.rules.recompile import Recompiles

_ARITHMETIC = (ast.Add, ast.Sub, ast.Mult, ast.Div)
_TAKING_EITHER = ("mul", "div", "add", "sub", "lerp", "clamp", "clamp_min", "clamp_max", "clip", "masked_fill")
"""After their first operand, these compute the same with such a tensor as with a number. So do their forms in place."""
_SCALING = ("add", "sub")
"""Their `alpha` is only a number."""


def edits(found: Recompiles, context: Context) -> Iterator[Edit]:
    function, name = context.history.function_of(found.compile), found.value.name
    definition = context.program.function_at(function.place) if function and name.isidentifier() else None
    callers = {context.call_of(each.compile) for each in found.changes}
    if definition is None or not isinstance(definition.statement, FUNCTIONS) or len(callers) > 1:
        return
    wrapper = context.history.wrappers.get(found.compile.started.wrapper if found.compile.started else None)
    compiled = context.program.function_at(wrapper.function) if wrapper else None
    if compiled is None or compiled.function is not definition.statement:
        return  # The program's call is of another function, which calls this one.
    caller = context.site(callers.pop())
    callees = _names_of_the_compiled(found, context, definition)
    calls = [each for each in caller.nodes if isinstance(each, ast.Call) and dotted(each.func) in callees]
    if len(calls) != 1 or (given := arguments_of(calls[0], definition).get(name)) is None:
        return
    scope = scopes.function_of(definition.at(definition.statement.body[0]))
    if len(scopes.bindings(name, scope)) > 1 or name in scopes.captured(scope):
        raise NotApplicable(f"{found.function} assigns {name}, or an inner function reads it")
    needed = (change for each in _reads(scope, name) for change in _changes_for(definition, each, name, {name}))
    changes = list(dict.fromkeys(needed))
    if changes and caller.module is not definition.module:
        raise NotApplicable(f"{found.function} and its call are in different files, and both would have to change")
    wrap = Wrap(Anchor.of(given), "torch.scalar_tensor(dtype=torch.float64)")
    caveats = (
        f"{name} becomes a tensor, and so does a number that is computed from it",
        "with an integer tensor or one without dimensions, the result is float64",
        "a division by zero gives infinity, and no longer raises",
    )
    yield edit_at(caller, f"pass {name} as a tensor", wrap, *changes, caveats=caveats)


def _names_of_the_compiled(found: Recompiles, context: Context, definition: Site) -> set[str]:
    """Return what the program calls the result of its `torch.compile`."""
    match statement := context.site(found.call.line).statement:
        case ast.Assign(targets, ast.Call(_, [compiled, *_])) if dotted(compiled):  # A `partial` moves the arguments.
            return set(map(dotted, targets)) - {""}
        case ast.Expr(ast.Call(ast.Attribute(module, "compile"))):
            return {dotted(module)} - {""}
        case ast.FunctionDef(name) if statement is definition.statement:
            return {name}
    return set()


def _reads(scope: ast.AST, name: str) -> list[ast.Name]:
    names = (node for node in ast.walk(scope) if isinstance(node, ast.Name) and node.id == name)
    return [each for each in names if isinstance(each.ctx, ast.Load)]


def _changes_for(site: Site, number: ast.expr, name: str, numbers: set[str]) -> list[Replace]:
    """Follow what may be a Python number until it meets a tensor. `numbers` are the variables on the way."""
    user = site.parents[number]
    keyword, user = (user.arg, site.parents[user]) if isinstance(user, ast.keyword) else (None, user)
    match user:
        case ast.UnaryOp(ast.USub()):
            return _changes_for(site, user, name, numbers)
        case ast.BinOp(left, operator, right) if isinstance(operator, _ARITHMETIC):
            other = right if left is number else left
            return [] if _is_a_tensor(other) else _changes_for(site, user, name, numbers)
        case ast.Assign([ast.Name(variable)]) if _is_local(scope := scopes.function_of(site.at(user)), variable):
            reads = [] if variable in numbers else _reads(scope, variable)
            return [change for each in reads for change in _changes_for(site, each, name, {*numbers, variable})]
        case ast.Return() | ast.FormattedValue(format_spec=ast.expr()):
            return []
        case ast.Call() if user.func is not number and _is_of_tensors(user):
            called, given = function_name(user), operations.operands(user)
            operation = called.removesuffix("_")
            if keyword == "alpha" and operation in _SCALING and len(given) == 2 and not effects.of(site, number):
                others = [each for each in user.keywords if each.value is not number]
                scaled = ast.Call(user.func, [*user.args[:-1], ast.BinOp(given[1], ast.Mult(), number)], others)
                return [Replace(Anchor.of(user), ast.unparse(scaled))]
            # A set has `add` too, and a factory would take its dtype from a tensor.
            is_known = operations.operation(user) not in ("", "as_tensor", *operations.FACTORIES)
            if number is given[0]:
                is_fine = is_known and operations.is_of_a_module(user)  # Only a tensor can stand there.
            else:
                is_fine = keyword != "alpha" and operation in _TAKING_EITHER and (is_known or operation != called)
            # `clamp` takes no number beside a tensor.
            if is_fine and (
                operation not in ("clamp", "clip") or number is given[0] or len(given) + len(user.keywords) == 2
            ):
                return []
        case ast.Attribute() if not hasattr(float, user.attr):  # A float has no such method, so it was a tensor.
            return []
    raise NotApplicable(f"line {number.lineno} needs {name} as a number")


def _is_local(scope: Function, variable: str) -> bool:
    """Say whether its plain reads in the function are all that can see a variable."""
    is_updated = any(isinstance(each, ast.AugAssign) and dotted(each.target) == variable for each in ast.walk(scope))
    return not is_updated and variable not in scopes.captured(scope) | scopes.declared_outside(scope)


def _is_of_tensors(call: ast.Call) -> bool:
    is_a_method = isinstance(call.func, ast.Attribute) and not is_receiver(call.func.value)
    is_of_math = operations.is_of_a_module(call) and not qualified(call.func).startswith("torch.")
    return is_a_method and not is_of_math and bool(operations.operands(call))


def _is_a_tensor(node: ast.expr) -> bool:
    """Say whether the source shows it. A variable could hold a number too."""
    if not (operation := operations.operation(node)):
        return False
    is_of_python = operation in (*operations.OF_PYTHON, *operations.READING_NUMBERS)
    return isinstance(node, ast.Call) and _is_of_tensors(node) and not is_of_python
