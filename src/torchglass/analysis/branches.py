"""Takes a branch apart: its two sides, the variables that it leaves behind, and what else could notice a rewrite."""

from __future__ import annotations

import ast
import textwrap
from typing import NamedTuple

from torchglass.analysis import NotApplicable, effects, gradients, operations, scopes, syntax
from torchglass.analysis.names import fact_of, function_name
from torchglass.analysis.sites import Site
from torchglass.analysis.syntax import names_in

_DEFERRED = (ast.FunctionDef, ast.Lambda)
_NEVER_TENSORS = ("builtins.str", "enum.Enum", "torch.dtype", "torch.device", "torch.Size")
"""A variable that held one of these is taken to hold no tensor in other calls. One that held None may."""
_GRADIENT_MODES = ("no_grad", "inference_mode", "set_grad_enabled")


class Branch(NamedTuple):
    site: Site
    statements: list[ast.stmt]
    """The `if` and, where it returns early, the rest of its block. For a conditional expression, an `if` like it."""

    @classmethod
    def at(cls, site: Site) -> Branch | None:
        match statement := site.statement if site.function else None:
            case ast.Assign(value=chosen) | ast.AnnAssign(value=chosen) | ast.Return(chosen) if isinstance(
                chosen, ast.IfExp
            ):
                test, then, otherwise = chosen.test, chosen.body, chosen.orelse
                arms = (type(statement)(**{**vars(statement), "value": value}) for value in (then, otherwise))
                return cls(site, [ast.copy_location(ast.If(test, [next(arms)], [next(arms)]), statement)])
            case ast.If() if any(isinstance(node, ast.Return) for node in syntax.nodes_of(statement)):
                return cls(site, [statement, *([] if always_returns([statement]) else site.statements_after)])
            case ast.If():
                return cls(site, [statement])
        return None

    @property
    def head(self) -> ast.If:
        assert isinstance(self.statements[0], ast.If)
        return self.statements[0]

    @property
    def sides(self) -> tuple[list[ast.stmt], list[ast.stmt]]:
        then, otherwise = (
            side if always_returns(side) else [*side, *self.statements[1:]]
            for side in (self.head.body, self.head.orelse)
        )
        return then, otherwise

    @property
    def replaced(self) -> list[ast.stmt]:
        """The statements of the file that a rewrite takes the place of."""
        assert self.site.statement
        return [self.site.statement, *self.statements[1:]]

    def live(self, assigned: list[str]) -> list[str]:
        """List those of the variables that may be read after the branch."""
        assert self.site.function and self.site.statement
        inside = {*ast.walk(self.site.statement)}
        outside = [node for node in ast.walk(self.site.function) if node not in inside]
        read = {node.id for node in outside if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Store)}
        read |= names_in(*(node.target for node in outside if isinstance(node, ast.AugAssign)))
        if self.site.is_in_a_loop:
            read |= {node.id for node in inside if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)}
        if not (names := [name for name in assigned if name in read]):
            raise NotApplicable("it computes nothing that is used")
        for name in names:
            if not (scopes.always_binds([self.head], name) or scopes.is_bound_before(self.site, name)):
                raise NotApplicable(f"{name} may have no value on one path")
        return names

    def require_unobserved(self, assigned: set[str], returns: bool, calls_unknown: bool) -> None:
        """Refuse a branch whose assignments other code can see. A rewrite drops them, or makes them only at its end."""
        function = scopes.function_of(self.site)
        if outer := assigned & scopes.declared_outside(function):
            raise NotApplicable(f"it assigns {min(outer)}, which is not a variable of its function alone")
        if (seen := assigned & scopes.captured(function)) and (returns or calls_unknown):
            raise NotApplicable(f"it assigns {min(seen)}, which an inner function can read")
        if any(hasattr(each, "handlers") for each in self.site.path):
            raise NotApplicable("it is in a `try` block, which may depend on what a side raises")

    def require_unnoticed_copies(self) -> None:
        """Refuse a branch where a copy of a tensor that one side passes on would act otherwise than the tensor."""
        function = self.site.function
        assert function
        managers = (item.context_expr for each in self.site.path if isinstance(each, ast.With) for item in each.items)
        if any(function_name(call) in _GRADIENT_MODES for call in syntax.calls_in(*managers)):
            raise NotApplicable("gradients may be off there, so a copy would lose the gradient of what is passed on")
        inner = (node for each in function.body for node in ast.walk(each) if isinstance(node, _DEFERRED))
        deferred = {node for each in inner for node in ast.walk(each)}
        nodes = (node for node in ast.walk(function) if isinstance(node, ast.stmt | ast.expr))
        end = self.statements[-1].end_lineno or 0
        later = (node for node in nodes if self.site.is_in_a_loop or node.lineno > end or node in deferred)
        if any(map(operations.writes, later)):
            raise NotApplicable("a later write in place could reach a tensor that one side passes on")

    def without_gradient(self, one_sided: set[str], common: set[str]) -> set[str]:
        """Return those of the values that would get a zero gradient on a path where they had none.

        That is harmless for a value that can have no gradient, and for one that is computed from the common ones alone,
        by operations through which zero stays zero.
        """
        function = self.site.function
        assert function
        nodes = {syntax.dotted(node): node for each in self.statements for node in ast.walk(each)}
        written = effects.written_in(function)
        calls = syntax.calls_in(*self.statements)
        closed = {syntax.dotted(each.func) for each in calls if effects.reads_only_its_arguments(self.site, each)}

        def matters(name: str, depth: int = 0, is_zero: bool = True) -> bool:
            seen = fact_of(nodes[name]) if name in nodes else None
            if name in closed or getattr(nodes.get(name), "attr", "") in ("dtype", "device"):
                return False
            if seen and (
                seen.is_number or seen.is_a(*_NEVER_TENSORS) or seen.dtype.startswith(("bool", "int", "uint"))
            ):
                return False
            if depth > 4 or (value := scopes.only_value(name, function)) is None:
                return True
            if name in written or "requires_grad" in (each.arg for each in getattr(value, "keywords", ())):
                return True
            fixed = {each for each in common if len(scopes.bindings(each, function)) <= 1}
            fixed = fixed if is_zero and gradients.keeps_zero(value) else set()
            return any(matters(each, depth + 1, bool(fixed)) for each in gradients.sources(value) - fixed)

        def owner(name: str) -> str:  # `torch.cond` takes the whole tensor in order to read a size of it.
            return name.removesuffix(".shape")

        unclear = (each.values for each in one_sided if isinstance(each, gradients.Unclear))
        named = {each for each in one_sided if not isinstance(each, gradients.Unclear)}.union(*unclear)
        return set(filter(matters, set(map(owner, named)) - common - self._feeding(common)))

    def _feeding(self, values: set[str]) -> set[str]:
        """Return the variables that get a gradient whenever these do, since these were computed from them."""
        block, fed, rebound = self.site.block, set[str](), set[str]()
        for statement in reversed(block[: block.index(self.replaced[0])]):
            if any(map(operations.writes, ast.walk(statement))):
                break
            values = gradients.reaching([statement], values, 0)
            rebound |= scopes.assigned_in(statement)
            fed |= set(filter(str.isidentifier, values)) - rebound
        return fed

    def _reached_later(self) -> set[str]:
        """Return what the function's result is sure to depend on after the branch, if that is all that it gives."""
        rest = self.site.statements_after
        match rest[-1:]:
            case [ast.Return(ast.expr() as result)] if operations.operation(result) or isinstance(result, ast.BinOp):
                returns = [node for each in rest for node in ast.walk(each) if isinstance(node, ast.Return)]
                is_all = len(returns) == 1 and effects.of(self.site, *rest) in effects.Effect.RAISES
                return gradients.reaching(rest, set(), 0) if is_all and not self.site.is_in_a_loop else set()
        return set()

    def needing_no_gradient(self, names: set[str]) -> set[str]:
        """Return those of the values that were seen to be tensors without a gradient, and exist before the branch."""
        facts = {syntax.dotted(node): fact_of(node) for each in self.statements for node in ast.walk(each)}
        return {
            name
            for name in names
            if (seen := facts.get(name)) and seen.is_tensor and not seen.requires_grad
            if scopes.is_bound_before(self.site, name.partition(".")[0])
        }

    def one_sided(self, sources: list[set[str]]) -> set[str]:
        """Return the values that have a gradient on only some sides, given what it reaches on each."""
        common = set.intersection(*sources)
        return self.without_gradient(set.union(*sources) - common, common)

    def zeroed_by_cond(self, sides: tuple[list[ast.stmt], ...], names: list[str], count: int) -> set[str]:
        """Return what may get a zero gradient in place of none. The sides have `count` results, or leave `names`."""
        columns = [[gradients.reaching(side, {*names[n : n + 1]}, n) for side in sides] for n in range(count)]
        if names and (later := self._reached_later()).issuperset(names):  # Either all get a gradient, or none.
            columns = [[gradients.reaching(side, later, 0) for side in sides]]
        reached = {name for column in columns for sources in column for name in sources}
        read = {name for side in sides for name in gradients.read_first_in(side)}
        # `read` has all that an unclear part takes from before the branch.
        clear = [[{each for each in side if not isinstance(each, gradients.Unclear)} for side in x] for x in columns]
        everywhere = set.intersection(*(sources for column in clear for sources in column)) if clear else set()
        return self.without_gradient(read - reached, everywhere).union(*map(self.one_sided, clear))


def always_returns(statements: list[ast.stmt]) -> bool:
    match statements[-1:]:
        case [ast.Return() | ast.Raise()]:
            return True
        case [ast.If(_, body, orelse)]:
            return always_returns(body) and always_returns(orelse)
    return False


def text_of(site: Site, statements: list[ast.stmt]) -> str:
    """Return statements as the file has them, with their comments, and without their indentation."""
    assert site.module
    pieces = []
    for statement in statements:
        first = statement.lineno - 1
        while first and site.module.lines[first - 1].lstrip().startswith("#"):
            first -= 1
        text = textwrap.dedent("\n".join(site.module.lines[first : statement.end_lineno]))
        # A string of several lines would change with the indentation, and a statement may share its line.
        tree = syntax.parse("if 1:\n" + textwrap.indent(text, " " * 17))
        is_same = tree and list(map(ast.dump, getattr(tree.body[0], "body", ()))) == [ast.dump(statement)]
        pieces.append(text if is_same and "\t" not in text else _unparsed(statement))
    return "\n".join(pieces)


def _unparsed(statement: ast.stmt) -> str:
    if any(isinstance(node, (*syntax.FUNCTIONS, ast.ClassDef)) for node in ast.walk(statement)):
        # A docstring would be spelled on several lines.
        raise NotApplicable(f"line {statement.lineno} cannot be moved")
    return ast.unparse(statement)


def without_logs(site: Site, statements: list[ast.stmt]) -> tuple[list[ast.stmt], list[ast.stmt]]:
    """Split off the statements at the start that only log."""
    count = next((n for n, each in enumerate(statements) if not effects.only_logs(site, [each])), len(statements))
    return statements[count:], statements[:count]
