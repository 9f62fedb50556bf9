"""Says where a variable is bound, what it holds, and what else can see it."""

from __future__ import annotations

import ast
import itertools

from torchglass.analysis import NotApplicable
from torchglass.analysis.names import bound_by, function_name, qualified
from torchglass.analysis.sites import Site
from torchglass.analysis.syntax import FUNCTIONS, Function, calls_in, nodes_of

_SCOPES = (*FUNCTIONS, ast.ClassDef, ast.Lambda)
_READING_VARIABLES = ("builtins.locals", "builtins.eval", "builtins.exec", "inspect.currentframe", "sys._getframe")


def function_of(site: Site) -> Function:
    """Return the function whose variables the statement assigns, if its syntax shows all that happens to them."""
    scope = next((each for each in reversed(site.path[:-1]) if isinstance(each, _SCOPES)), None)
    if not isinstance(scope, FUNCTIONS):
        raise NotApplicable("it assigns a variable outside a function")
    for call in calls_in(scope):
        name = qualified(call.func)
        if name in _READING_VARIABLES or (name in ("builtins.vars", "builtins.dir") and not call.args):
            raise NotApplicable(f"its function reads its own variables with {function_name(call)}()")
    return scope


def bindings(name: str, *roots: ast.AST) -> list[ast.AST]:
    return [node for root in roots for node in ast.walk(root) if bound_by(node) == name]


def assigned_in(*roots: ast.AST) -> set[str]:
    return {name for root in roots for node in ast.walk(root) if (name := bound_by(node))}


def values_of(name: str, root: ast.AST) -> list[ast.expr] | None:
    """Return what is assigned to a variable, if plain assignments are all that bind it."""
    values = {}
    for node in ast.walk(root):
        match node:
            case ast.Assign([ast.Name(own) as target], value) | ast.AnnAssign(ast.Name(own) as target, _, value):
                if own == name and value:
                    values[target] = value
    return list(values.values()) if values and len(values) == len(bindings(name, root)) else None


def only_value(name: str, root: ast.AST) -> ast.expr | None:
    """Return what is assigned to a variable, if one plain assignment is all that binds it."""
    values = values_of(name, root)
    return values[0] if values and len(values) == 1 else None


def is_bound_before(site: Site, name: str) -> bool:
    """Say whether a variable has a value whenever the statement is reached."""
    assert site.function
    path = site.path[site.path.index(site.function) :]
    if any(isinstance(node, ast.Delete) and bindings(name, node) for node in ast.walk(site.function)):
        return False
    blocks = (
        (getattr(outer, field, []), inner) for outer, inner in itertools.pairwise(path) for field in ("body", "orelse")
    )
    earlier = [each for block, inner in blocks if inner in block for each in block[: block.index(inner)]]
    loops = [
        outer.target for outer, inner in itertools.pairwise(path) if isinstance(outer, ast.For) and inner in outer.body
    ]
    return bool(bindings(name, site.function.args, *loops)) or always_binds(earlier, name)


def always_binds(statements: list[ast.stmt], name: str) -> bool:
    """Say whether a variable has a value on every path that gets past the statements."""
    for statement in statements:
        match statement:
            case ast.Assign(targets) if bindings(name, *targets):
                return True
            case ast.AnnAssign(target, _, ast.expr()) if bindings(name, target):
                return True
            case ast.If(_, body, orelse) if always_binds(body, name) and always_binds(orelse, name):
                return True
            case ast.Raise() | ast.Return():
                return True
    return False


def may_read_first(statements: list[ast.stmt], name: str) -> bool:
    """Say whether the statements may read the value that a variable had before them."""
    for statement in statements:
        match statement:
            case ast.If(test, body, orelse):
                is_read = _reads(test, name) or may_read_first(body, name) or may_read_first(orelse, name)
            case ast.For(target, over, body, []):
                is_read = _reads(over, name) or (not bindings(name, target) and may_read_first(body, name))
            case ast.FunctionDef() if statement.name == name:
                return False
            case ast.FunctionDef() if bindings(name, statement):
                is_read = _reads(statement.args, name)
            case _:
                is_read = _reads(statement, name)
        if is_read or always_binds([statement], name):
            return is_read
    return False


def is_dead_after(site: Site, work: list[ast.stmt], name: str) -> bool:
    """Say whether no later code can read what the statements in `work`, at the site, leave in a variable."""
    function = function_of(site)
    if name in declared_outside(function) | captured(function):
        return False
    if any(isinstance(node, ast.Delete) and bindings(name, node) for node in ast.walk(function)):
        return False
    # Each stretch is judged alone, since a `break` or a `continue` can skip an assignment in an earlier one.
    stretches: list[list[ast.stmt]] = []
    for outer, inner in itertools.pairwise(site.path[site.path.index(function) :]):
        stretches.append([each for each in site.at(inner).statements_after if each not in work])
        stretches += [[outer]] if not isinstance(outer, (*FUNCTIONS, ast.If, ast.With)) else []
    return not any(may_read_first(each, name) for each in stretches)


def _reads(node: ast.AST, name: str) -> bool:
    match node:
        case ast.Name(own, ast.Load()) | ast.AugAssign(ast.Name(own)) if own == name:
            return True
        case ast.ListComp(_, [first, *_]) | ast.GeneratorExp(_, [first, *_]) if bindings(name, first.target):
            return _reads(first.iter, name)
    return any(_reads(each, name) for each in ast.iter_child_nodes(node))


def declared_outside(function: Function) -> set[str]:
    """Return the names that the function, or one inside it, declares `global` or `nonlocal`."""
    return {name for node in ast.walk(function) if isinstance(node, ast.Global | ast.Nonlocal) for name in node.names}


def captured(function: Function) -> set[str]:
    """Return the names that inner functions and generators mention. They may read those at any later time."""
    sides = [side for call in calls_in(function) if qualified(call.func) == "torch.cond" for side in call.args]
    at_once = {*sides, *(each.id for each in sides if isinstance(each, ast.Name))}
    inner = (node for node in ast.walk(function) if isinstance(node, (*_SCOPES, ast.GeneratorExp)))
    closures = (each for each in inner if each is not function and getattr(each, "name", each) not in at_once)
    return {node.id for each in closures for node in ast.walk(each) if isinstance(node, ast.Name)}


def unused_name(site: Site, wanted: str, skip: int = 0) -> str:
    """Return a name that nothing in the site's file has. Edits that skip different numbers of them never share one."""
    assert site.module
    candidates = itertools.chain([wanted], (f"{wanted}_{number}" for number in itertools.count(2)))
    return next(itertools.islice((name for name in candidates if name not in site.module.words), skip, None))


def _global_bindings(site: Site, name: str, at_top: bool) -> list[ast.AST]:
    """Leave out what a plain import above the site replaces, such as `torch = None`."""
    assert site.module
    above = [] if at_top or not site.path else site.module.tree.body[: site.module.tree.body.index(site.path[0])]
    imports = [each.lineno for each in above if isinstance(each, ast.Import) and bindings(name, each)]
    found = site.module.top_level.get(name, [])
    return [
        each for each in found if isinstance(each, ast.Global) or getattr(each, "lineno", 0) >= max(imports, default=0)
    ]


def is_shadowed(site: Site, name: str, at_top: bool = False) -> bool:
    """Say whether the name of a module or of a built-in function may mean something else at the site."""
    assert site.module and site.place
    around = [] if at_top else [each for each in site.path[:-1] if isinstance(each, _SCOPES)]
    visible = [each for each in around if each is around[-1] or not isinstance(each, ast.ClassDef)]
    for scope in (None, *visible):
        found = (
            [node for node in nodes_of(scope) if bound_by(node) == name]
            if scope
            else _global_bindings(site, name, at_top)
        )
        if not all(
            isinstance(site.parents.get(node), ast.Import) and not getattr(node, "asname", "") for node in found
        ):
            return True
        # An import in a function makes the name local, so it has no value until that import has run.
        if scope and found:
            earlier = (each for each in scope.body if isinstance(each, ast.Import) and each.lineno < site.place.line)
            if not bindings(name, *earlier):
                return True
    return False
