"""Rewrites a branch on a tensor with each side as a function, whose statements stay as they are."""

from __future__ import annotations

import ast
import textwrap
from collections.abc import Iterable, Iterator, Mapping

from torchglass.analysis import NotApplicable, aliases, branches, choices, conditions, effects, gradients, scopes
from torchglass.analysis.branches import Branch
from torchglass.analysis.effects import Effect
from torchglass.analysis.names import fact_of
from torchglass.analysis.sites import Site
from torchglass.rules.context import Context
from torchglass.rules.edits import Anchor, Edit, Replace, edit_at
from torchglass.rules.graph_break import Break, logging_call, zero_gradients

COPY = "a path that passed a tensor on now passes a copy"
NUMBERS = "a Python number or a NumPy array comes out as a tensor, or raises"
COND = "every side is traced, so sides that differ in dtype or cannot take an input raise"
_BOTH = "both sides run, so one that cannot take an input raises, and so do sides that differ in shape or dtype"


def to_functions(found: Break, context: Context) -> Iterator[Edit]:
    """Choose with `torch.cond`, which runs one side."""
    if not _is_an_if(found.site):
        return
    sides = _Sides(found.site, context)
    test = sides.branch.head.test
    condition = test if found.is_of_a_number else conditions.as_tensor(test)
    call = f"torch.cond({ast.unparse(condition)}, {', '.join(sides.titles)})"
    lines = [*copies_of_views(sides.branch, sides.both), *sides.functions({}), sides.giving(call)]
    yield sides.edit("choose with torch.cond", lines, COND)


def to_both_sides(found: Break, context: Context) -> Iterator[Edit]:
    """Run both sides, and choose with `torch.where`. That is often faster than `torch.cond`, which waits for its test.

    The side that is not taken may have a gradient that is NaN. So it gets detached tensors, through a `torch.where`
    that passes no gradient back.
    """
    site = found.site
    if not _is_an_if(site) or found.is_of_a_number:
        return
    sides = _Sides(site, context)
    if not effects.takes_any_values(site, *sides.both):
        raise NotApplicable("its test may protect a side from values that it cannot take")
    read = {name for side in sides.statements for name in gradients.read_first_in(side)}
    tensors = sides.branch.without_gradient(read, set())
    if not tensors <= _seen_tensors(site, sides.both):
        raise NotApplicable(f"{min(tensors - _seen_tensors(site, sides.both))} cannot be kept from a gradient")
    holds, pairs = (scopes.unused_name(site, name) for name in ("holds", "pairs"))
    first, second = (f"{title}()" if sides.count > 1 else f"[{title}()]" for title in sides.titles)
    chosen = f"torch.where({holds}, *{pairs}[0])"
    if sides.count > 1:
        chosen = f"tuple(torch.where({holds}, *pair) for pair in {pairs})"
    orders = f"torch.where({holds}, {{0}}, {{0}}.detach())", f"torch.where({holds}, {{0}}.detach(), {{0}})"
    lines = [
        f"{holds} = {ast.unparse(conditions.as_tensor(sides.branch.head.test))}",
        *sides.functions(dict.fromkeys(tensors, orders)),
        f"{pairs} = [*zip({first}, {second})]",
        f"torch._check(all(a.shape == b.shape and a.dtype == b.dtype for a, b in {pairs}))",
        sides.giving(chosen),
    ]
    yield sides.edit("run both sides, and choose with torch.where", lines, _BOTH)


def _is_an_if(site: Site) -> bool:
    return site.function is not None and isinstance(site.statement, ast.If)


class _Sides:
    """The sides of an `if` that can become functions. Raises `NotApplicable`."""

    def __init__(self, site: Site, context: Context) -> None:
        branch = Branch.at(site)
        assert branch
        self.site, self.branch, returns = site, branch, bool(choices.returned_by(branch.statements))
        (then, self._logged), otherwise = branches.without_logs(site, branch.sides[0]), branch.sides[1]
        self.statements = sides = choices.on_own_copies(site, then), choices.on_own_copies(site, otherwise)
        self.both = [*sides[0], *sides[1]]
        if (returns and not all(map(branches.always_returns, sides))) or {*then} & {*otherwise}:
            raise NotApplicable("only some of its paths return")
        if not effects.is_movable(branch.head.test) or (self._logged and effects.of(site, branch.head.test)):
            raise NotApplicable("its test may have an effect")
        assigned = sorted(scopes.assigned_in(*self.both))
        branch.require_unobserved({*assigned}, returns, calls_unknown=True)
        self._names = names = [] if returns else branch.live(assigned)
        results = choices.returned_by(self.both)
        given = [[value] for name in names for value in scopes.values_of(name, branch.head) or ()]
        choices.require_tensors(results if returns else given)
        choices.require_no_numbers(self.both)
        self.count = len(results[0]) if returns else len(names)
        self.titles = [scopes.unused_name(site, name) for name in ("if_true", "if_false")]
        self.functions({})
        shared = [name for name in names if not aliases.is_unshared(site, name)]
        if not all(effects.is_made_by(side, name) for side in sides for name in shared):
            branch.require_unnoticed_copies()
        zeroed = branch.zeroed_by_cond(sides, names, self.count)
        self._precaution = zero_gradients.precaution(branch, context, zeroed)
        require_repeatable(site, context, self.both)

    def functions(self, given: Mapping[str, tuple[str, str]]) -> list[str]:
        """`given` says what each side gets in place of a variable, as a format with the variable's name."""
        written = []
        for number, (title, side) in enumerate(zip(self.titles, self.statements, strict=True)):
            defaults = {name: formats[number].format(name) for name, formats in given.items()}
            written.append(choices.as_function(self.site, title, side, self._names, defaults) + "\n")
        return written

    def giving(self, value: str) -> str:
        return f"{', '.join(self._names)} = {value}" if self._names else f"return {value}"

    def edit(self, what: str, lines: list[str], caveat: str) -> Edit:
        if self._logged:
            logs = textwrap.indent(branches.text_of(self.site, self._logged), "    ")
            lines = [f"if {logging_call.NOT_COMPILING} and ({ast.unparse(self.branch.head.test)}):\n{logs}", *lines]
        caveats = caveat, NUMBERS, COPY, self._precaution.caveat, logging_call.CAVEAT if self._logged else ""
        change = Replace(Anchor.of(*self.branch.replaced), "\n".join([*self._precaution.checks, *lines]))
        return edit_at(self.site, what, change, caveats=caveats)


def copies_of_views(branch: Branch, sides: Iterable[ast.AST]) -> list[str]:
    """Return the statement that copies views of one tensor, since `torch.cond` refuses inputs that share memory."""
    if not (views := aliases.sharing_memory(branch.site, _seen_tensors(branch.site, sides))):
        return []
    try:
        branch.require_unobserved({*views}, returns=True, calls_unknown=True)
        branch.require_unnoticed_copies()
    except NotApplicable:  # They only may share memory, so the trial decides.
        return []
    return [f"{', '.join(views)} = {', '.join(f'{name}.clone()' for name in views)}"]


def _seen_tensors(site: Site, code: Iterable[ast.AST]) -> set[str]:
    """Return the variables of the code that held tensors before the statement."""
    names = (node for each in code for node in ast.walk(each) if isinstance(node, ast.Name))
    tensors = {node.id for node in names if (seen := fact_of(node)) and seen.is_tensor}
    return {name for name in tensors if scopes.is_bound_before(site, name)}


def require_repeatable(site: Site, context: Context, code: Iterable[ast.AST]) -> None:
    if context.takes_gradients and effects.of(site, *code) & (Effect.UNKNOWN | Effect.DRAWS):
        raise NotApplicable("torch.cond runs a side again for its gradient, and a call in it may draw random numbers")
