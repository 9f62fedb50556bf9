"""Says what code may do besides computing a value. It looks into the functions that the code calls."""

from __future__ import annotations

import ast
import enum
import functools

from torchglass.analysis import operations, scopes
from torchglass.analysis.names import bound_by, fact_of, function_name, qualified
from torchglass.analysis.sites import Site
from torchglass.analysis.syntax import FUNCTIONS, Function, calls_in, dotted, nodes_of

_DEEPEST = 4
_LOGGING = ("builtins.print", "warnings.warn", "_warnings.warn", "pprint.pprint", "wandb.log")
_CHECKS = ("torch._check", "torch._assert", "torch._assert_async")
_LEVELS = ("debug", "info", "warning", "warn", "error", "critical", "exception", "log", "warning_once", "info_once")
_METHODS_OF_LOGGERS = (*_LEVELS, "add_scalar", "add_scalars", "add_histogram", "set_postfix", "set_description")
_LOGGERS = ("logging.Logger", "logging.LoggerAdapter", "torch.utils.tensorboard.writer.SummaryWriter", "tqdm.std.tqdm")
_MAKING_LOGGERS = ("getLogger", "get_logger", "SummaryWriter", "tqdm")
_FILLING_AT_RANDOM = ("uniform_", "normal_", "bernoulli_", "random_", "exponential_", "geometric_", "cauchy_")
_UNMOVABLE = (ast.NamedExpr, ast.Yield, ast.YieldFrom, ast.Await, ast.Starred)
_PLAIN_DECORATORS = (
    *("builtins.staticmethod", "builtins.classmethod", "functools.cache", "functools.lru_cache"),
    *("torch.no_grad", "torch.jit.script", "torch.jit.script_if_tracing", "torch.jit.unused", "torch.jit.ignore"),
)
"""These add no effect to a function. Any other decorator may."""
_HARMLESS = ("min", "max", "sum", "any", "all", "zip", "enumerate", "list", "tuple", "sorted", "hasattr", "getattr")
"""Built-in functions that at most exhaust an iterator."""


class Effect(enum.Flag):
    NONE = 0
    LOGS = enum.auto()
    RAISES = enum.auto()
    """It has a `raise` or an `assert`. Any operation may raise."""
    STORES = enum.auto()
    """It changes an attribute, a global, or a container or a tensor that it did not make itself."""
    DRAWS = enum.auto()
    UNKNOWN = enum.auto()
    """It calls something whose source is not known, and which may do anything."""


def of(site: Site, *nodes: ast.AST, depth: int = 0) -> Effect:
    """Return the effects of code that stands in the site's function. A tensor that the code makes is its own."""
    found = Effect.NONE
    raised = {each for node in nodes for part in ast.walk(node) if isinstance(part, ast.Raise) for each in [part.exc]}
    for node in (each for root in nodes for each in ast.walk(root)):
        match node:
            case ast.Raise() | ast.Assert():
                found |= Effect.RAISES
            case ast.Attribute(ctx=ast.Store() | ast.Del()) | ast.Global() | ast.Nonlocal():
                found |= Effect.STORES
            case ast.With() | ast.Import() | ast.ImportFrom() | ast.Yield() | ast.YieldFrom() | ast.Await():
                found |= Effect.UNKNOWN
            case _ if operations.writes(node) and not (isinstance(node, ast.Call) and _definition(site, node)):
                is_random = isinstance(node, ast.Call) and function_name(node) in _FILLING_AT_RANDOM
                found |= Effect.DRAWS if is_random else Effect.NONE
                is_own = _is_fresh(_written(node), nodes) and not _updates_an_item(node, nodes)
                found |= Effect.NONE if is_own else Effect.STORES
            case ast.Call() if node not in raised:
                found |= _of_call(site, node, depth)
    return found


def _of_call(site: Site, call: ast.Call, depth: int) -> Effect:
    origin, name = qualified(call.func), function_name(call)
    calls_back = any(each.arg == "key" and not isinstance(each.value, ast.Lambda) for each in call.keywords)
    if operations.is_known(call) or (origin.startswith("builtins.") and name in _HARMLESS and not calls_back):
        return Effect.NONE
    if origin in _CHECKS:
        return Effect.RAISES
    if _is_a_logger(site, call):
        return Effect.LOGS
    if origin.startswith(("random.", "numpy.random.")) or (origin.startswith("torch.") and name in operations.RANDOM):
        return Effect.DRAWS
    if depth < _DEEPEST and (called := _definition(site, call)) and isinstance(called.statement, FUNCTIONS):
        decorators = (qualified(getattr(each, "func", each)) for each in called.statement.decorator_list)
        is_wrapped = not all(each in _PLAIN_DECORATORS for each in decorators)
        return of(called, *called.statement.body, depth=depth + 1) | (Effect.UNKNOWN if is_wrapped else Effect.NONE)
    return Effect.UNKNOWN


def reads_only_its_arguments(site: Site, call: ast.Call, depth: int = 0) -> bool:
    """Say whether a function can reach no tensor, such as a weight, that it is not given."""
    if qualified(call.func).startswith("builtins.") and function_name(call) in _HARMLESS:
        return True
    called = _definition(site, call) if isinstance(call.func, ast.Name) and depth < _DEEPEST else None
    if called is None or not isinstance(function := called.statement, FUNCTIONS) or function.decorator_list:
        return False
    inner = {each.func: each for each in calls_in(*function.body)}
    own = scopes.assigned_in(function) - scopes.declared_outside(function) - {function.name}
    defaults = (*function.args.defaults, *filter(None, function.args.kw_defaults))
    inside = (node for each in function.body for node in ast.walk(each) if getattr(node, "id", None) not in own)
    # A default is read outside, even if it has a parameter's name, as in `weight=weight`.
    outer = [
        node for node in (*inside, *(x for each in defaults for x in ast.walk(each))) if isinstance(node, ast.Name)
    ]
    return not any(isinstance(node, ast.Import | ast.ImportFrom) for node in ast.walk(function)) and all(
        qualified(each).partition(".")[0] in ("torch", "math", "builtins")
        or (each in inner and reads_only_its_arguments(called, inner[each], depth + 1))
        for each in outer
    )


def takes_any_values(site: Site, *nodes: ast.AST, depth: int = 0) -> bool:
    """Say whether code only computes, and raises for no value of a tensor's elements. A test may protect other code."""
    raised = {
        part for node in nodes for each in ast.walk(node) if isinstance(each, ast.Raise) for part in ast.walk(each)
    }
    for node in (each for root in nodes for each in ast.walk(root) if each not in raised):
        match node:
            case ast.FloorDiv() | ast.Mod() | ast.While() | ast.Assert():
                return False
            case ast.Subscript(_, index) if not operations.is_constant(index):
                return False
            case ast.Call() if name := operations.operation(node):
                if name in operations.REJECTING_SOME_VALUES:
                    return False
            case ast.Call() if function_name(node) not in operations.IN_PLACE:
                called = _definition(site, node) if depth < _DEEPEST else None
                if not (called and isinstance(called.statement, FUNCTIONS) and not called.statement.decorator_list):
                    return False
                if not takes_any_values(called, *called.statement.body, depth=depth + 1):
                    return False
    return True


def _definition(site: Site, call: ast.Call) -> Site | None:
    """Find a plain function, or a method that the facts name. A module's hooks, or a subclass, could do anything."""
    seen = fact_of(call.func)
    is_plain = bool(seen.name) if seen else isinstance(call.func, ast.Name) or bool(qualified(call.func))
    return site.program.definition(site.module, call) if site.module and is_plain else None


def _written(node: ast.AST) -> ast.expr | None:
    match node:
        case ast.AugAssign(ast.Subscript(owner)) | ast.AugAssign(owner) | ast.Subscript(owner):
            return owner
        case ast.Call(ast.Attribute(owner), _, keywords) if not any(each.arg == "out" for each in keywords):
            return None if operations.is_of_a_module(node) or (function_name(node)[-1] != "_" and keywords) else owner
    return None


def written_in(root: ast.AST) -> set[str]:
    """Return the variables and attributes that code visibly changes in place."""
    return {dotted(owner) for node in ast.walk(root) if operations.writes(node) and (owner := _written(node))}


def _updates_an_item(node: ast.AST, code: tuple[ast.AST, ...]) -> bool:
    """Find `parts[0] += 1` for a list or a dict. That changes the tensor in it, which is not new because they are."""
    match node:
        case ast.AugAssign(ast.Subscript(ast.Name(name))):
            values = (value for root in code for value in scopes.values_of(name, root) or ())
            return any(isinstance(getattr(each, "left", each), ast.List | ast.Dict | ast.ListComp) for each in values)
    return False


def _is_fresh(node: ast.expr | None, code: tuple[ast.AST, ...]) -> bool:
    """Say whether an expression gives something that the code has just made, so that writing to it reaches no more."""
    if isinstance(node, ast.Name):
        block = [each for each in code if isinstance(each, ast.stmt)]
        earlier = [each for each in block if (each.end_lineno or 0) < node.lineno]
        return scopes.always_binds(earlier, node.id) and node.id not in _not_always_new(*block)
    return node is not None and _is_new(node)


@functools.lru_cache(16)
def _not_always_new(*statements: ast.stmt) -> set[str | None]:
    """Return the variables that are bound to anything but a new value, apart from updates such as `x += 1`."""
    nodes = [node for each in statements for node in ast.walk(each)]
    harmless = {each.target for each in nodes if isinstance(each, ast.AugAssign)}
    new = {each.targets[0] for each in nodes if isinstance(each, ast.Assign) and _is_new(each.value)}
    return {bound_by(each) for each in nodes if each not in harmless and each not in new}


def is_made_by(statements: list[ast.stmt], name: str) -> bool:
    """Say whether after the statements a variable is sure to hold something that they have made."""
    returns = any(isinstance(node, ast.Return) for each in statements for node in ast.walk(each))
    may_be_passed_on = returns and scopes.may_read_first(statements, name)
    return not may_be_passed_on and _is_fresh(ast.Name(name, ast.Load(), lineno=10**9), tuple(statements))


def _is_new(node: ast.expr) -> bool:
    is_made = isinstance(node, ast.BinOp | ast.Compare | ast.Constant | ast.List | ast.Dict | ast.ListComp)
    return is_made or (bool(operations.operation(node)) and not operations.may_alias(node))


def _is_a_logger(site: Site, call: ast.Call) -> bool:
    """Tell a logger from `parser.error`, which exits, and from Lightning's `self.log`, which schedulers read."""
    origin, name = qualified(call.func), function_name(call)
    if origin in _LOGGING or (origin.startswith("logging.") and name in _LEVELS):
        return True
    if not isinstance(call.func, ast.Attribute) or name not in _METHODS_OF_LOGGERS or site.module is None:
        return False
    if seen := fact_of(call.func.value):
        return seen.is_a(*_LOGGERS)
    owner = dotted(call.func.value)
    assignments = (node for node in site.module.nodes if isinstance(node, ast.Assign))
    values = [each.value for each in assignments if owner and owner in map(dotted, each.targets)]
    is_made = all(isinstance(each, ast.Call) and function_name(each) in _MAKING_LOGGERS for each in values)
    return bool(values) and is_made and len(scopes.bindings(owner, site.module.tree)) <= len(values)


def logs(site: Site, call: ast.Call) -> bool:
    """Say whether logging is all that a call is for, also where it goes through a helper."""
    return _of_call(site, call, 0) == Effect.LOGS


def only_logs(site: Site, statements: list[ast.stmt]) -> bool:
    """Say whether each statement is a call that logs, with arguments that have no effect."""
    calls = [each.value for each in statements if isinstance(each, ast.Expr) and isinstance(each.value, ast.Call)]
    are_logs = len(calls) == len(statements) and all(logs(site, call) for call in calls)
    return are_logs and of(site, *statements) in Effect.LOGS


def looks_like_logging(call: ast.Call) -> bool:
    """Say whether a call has the name of a logger's method. That decides no edit, only what a value seems to be for."""
    return function_name(call) in _METHODS_OF_LOGGERS and bool(call.args) and not operations.is_of_a_module(call)


def unknown_calls(*nodes: ast.AST) -> list[ast.Call]:
    """List the calls that are not PyTorch's or Python's own pure ones."""
    return [call for call in calls_in(*nodes) if not operations.is_known(call)]


def is_movable(*nodes: ast.AST) -> bool:
    """Say whether expressions assign no variable, suspend no function, and exhaust no iterator by unpacking it."""
    return not any(isinstance(each, _UNMOVABLE) for node in nodes for each in ast.walk(node))


def returns_a_value(function: Function) -> bool:
    returned = (node.value for node in nodes_of(function) if isinstance(node, ast.Return))
    return any(each and not (isinstance(each, ast.Constant) and each.value is None) for each in returned)
