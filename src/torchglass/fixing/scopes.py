"""Says where a name is bound, and what else can see a variable."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from torchglass.diagnosis.sites import Site
from torchglass.diagnosis.syntax import FUNCTIONS, last_name
from torchglass.fixing.edits import NotApplicable

Function = ast.FunctionDef | ast.AsyncFunctionDef

_SCOPES = (*FUNCTIONS, ast.ClassDef, ast.Lambda)
_READING_VARIABLES = ("locals", "eval", "exec", "currentframe", "_getframe")


def function_of(site: Site) -> Function:
    """Return the function whose variables the statement assigns, if its syntax shows all that happens to them."""
    scope = next((each for each in reversed(site.path[:-1]) if isinstance(each, _SCOPES)), None)
    if not isinstance(scope, FUNCTIONS):
        raise NotApplicable("it assigns a variable outside a function")
    for call in (node for node in ast.walk(scope) if isinstance(node, ast.Call)):
        name = last_name(call.func)
        is_method = name == "eval" and isinstance(call.func, ast.Attribute)
        if (name in _READING_VARIABLES and not is_method) or (name in ("vars", "dir") and not call.args):
            raise NotApplicable(f"its function reads its own variables with {name}()")
    return scope


def bound_by(node: ast.AST) -> str | None:
    """Return the name that a node assigns, defines, imports or deletes."""
    match node:
        case ast.Name(name, ast.Store() | ast.Del()) | ast.arg(name):
            return name
        case ast.alias(name, alias):
            return alias or name.partition(".")[0]
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            return node.name
        case ast.ExceptHandler(name=name) | ast.MatchAs(name=name) | ast.MatchStar(name) | ast.MatchMapping(rest=name):
            return name
    return None


def bindings(name: str, *roots: ast.AST) -> list[ast.AST]:
    return [node for root in roots for node in ast.walk(root) if bound_by(node) == name]


def only_value(name: str, root: ast.AST) -> ast.expr | None:
    """Return what is assigned to a variable, if one plain assignment is all that binds it."""
    found = bindings(name, root)
    assignments = (node for node in ast.walk(root) if isinstance(node, ast.Assign))
    return next((each.value for each in assignments if each.targets == found), None)


def declared_outside(function: Function) -> set[str]:
    """Return the names that the function, or one inside it, declares `global` or `nonlocal`."""
    return {name for node in ast.walk(function) if isinstance(node, ast.Global | ast.Nonlocal) for name in node.names}


def captured(function: Function) -> set[str]:
    """Return the names that inner functions and generators mention. They may read those at any later time."""
    calls = (node for node in ast.walk(function) if isinstance(node, ast.Call))
    called_at_once = {side for call in calls if ast.unparse(call.func) == "torch.cond" for side in call.args}
    inner = (node for node in ast.walk(function) if isinstance(node, (*_SCOPES, ast.GeneratorExp)))
    closures = (node for node in inner if node is not function and node not in called_at_once)
    return {node.id for each in closures for node in ast.walk(each) if isinstance(node, ast.Name)}


def is_shadowed(site: Site, name: str, at_top: bool = False) -> bool:
    """Say whether the name of a module or of a built-in function may mean something else at the site."""
    assert site.tree and site.place
    if any(isinstance(node, ast.Global) and name in node.names for node in ast.walk(site.tree)):
        return True
    around = [] if at_top else [each for each in site.path[:-1] if isinstance(each, _SCOPES)]
    visible = [each for each in around if each is around[-1] or not isinstance(each, ast.ClassDef)]
    for scope in (site.tree, *visible):
        nodes = list(_nodes_of(scope))
        imports = [each for node in nodes if isinstance(node, ast.Import) for each in node.names if not each.asname]
        found = [node for node in nodes if bound_by(node) == name]
        if any(node not in imports for node in found):
            return True
        # An import in a function makes the name local, so it has no value until that import has run.
        earlier = (each for each in scope.body if isinstance(each, ast.Import) and each.lineno < site.place.line)
        if found and scope is not site.tree and not bindings(name, *earlier):
            return True
    return False


def _nodes_of(scope: ast.AST) -> Iterator[ast.AST]:
    """Yield the nodes of a scope, without the insides of its functions and classes."""
    for child in ast.iter_child_nodes(scope):
        yield child
        if not isinstance(child, (*FUNCTIONS, ast.ClassDef)):
            yield from _nodes_of(child)


def statements_after(site: Site) -> list[ast.stmt]:
    """Return the rest of the statement's block."""
    owners = ast.walk(site.path[-2]) if len(site.path) > 1 else ()
    blocks = (value for owner in owners for _, value in ast.iter_fields(owner) if isinstance(value, list))
    return next((block[block.index(site.statement) + 1 :] for block in blocks if site.statement in block), [])
