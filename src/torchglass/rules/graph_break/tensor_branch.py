"""A condition tests a tensor's value, which Dynamo does not know while it traces.

`torch.where` computes both sides, so each must be safe for every input, and so must its gradient. `torch.cond` runs
only one, but its sides must be functions without side effects that return tensors of one shape.
"""

from __future__ import annotations

import ast
import copy
import itertools
import textwrap
from collections.abc import Iterable, Iterator

from torchglass.analysis import (
    NotApplicable,
    branches,
    conditions,
    effects,
    gradients,
    linear,
    operations,
    paths,
    scopes,
    selections,
)
from torchglass.analysis.branches import Branch
from torchglass.analysis.effects import Effect
from torchglass.analysis.names import function_name, qualified
from torchglass.analysis.operations import operation
from torchglass.analysis.paths import RESULT, End, Fork
from torchglass.analysis.sites import Site
from torchglass.analysis.syntax import FUNCTIONS, calls_in, dotted, method, nodes_of
from torchglass.formats.breaks import BreakType
from torchglass.rules import settings
from torchglass.rules.advice import Advice, Edits
from torchglass.rules.context import Context
from torchglass.rules.data_values import made_at
from torchglass.rules.edits import Anchor, Edit, Remove, Replace, Unguard, edit_at
from torchglass.rules.graph_break import Break, logging_call, twins

EXAMPLE = """
 import torch

 @torch.compile(backend="eager")
 def step(x):
     x = x + 1
-    if x.sum() > 0:  # reported
-        return x.sin()
-    return x.cos()
+    return torch.where(x.sum() > 0, x.sin(), x.cos())

 print(step(torch.ones(4)))
"""
LOOKALIKES = ({"x.sum() > 0": "x.shape[0] > 0"},)

_STEPS = ("step", "backward", "zero_grad", "save")
_COPY = "a path that passed a tensor on now passes a copy"
_WHERE = "every side runs, so one that cannot take an input raises"
_NUMBERS = "a Python number or a NumPy array comes out as a tensor, or raises"
_PROMOTION = "an integer or boolean tensor gets the widest dtype of the sides on every path, such as float32"
_COND = "every side is traced, so sides that differ in dtype or cannot take an input raise"
_MASKED = "the result has the dtype and shape of the masked work on every path, and a mask that does not fit raises"
_GRADIENT = "if you train it later, a value that had no gradient on a path gets a zero gradient"
_OPERATORS = (
    "write &, | and ~ in place of `and`, `or`, `not` and chained comparisons, which ask for a tensor's value. "
    "Each operand must have the dtype bool"
)


def advise(found: Break, context: Context) -> Advice | None:
    if not found.is_a(BreakType.BRANCH):
        return None
    is_a_number = found.is_of_a_number
    meaning = "it branches on " + ("a number that comes from a tensor" if is_a_number else "the value of a tensor")
    related = ((made_at(found.compile) if is_a_number else None, "makes that number"),)
    edits = Edits.of(
        twins.edits(found.site),
        logging_call.skip_when_compiled(found, context),
        drop_the_test(found, context),
        drop_the_shortcut(found, context),
        to_number(found, context),
        to_selection(found, context),
    )
    if not edits.found:
        edits = Edits.of(to_functions(found, context), edits.again())
    fix = _by_hand(found.site)
    if is_a_number:
        fix = f"if the outcome is always the same, say so with torch._check(condition) before it. Otherwise keep the number a tensor, and {fix}"
    return Advice(fix, meaning, edits=edits, related=related)


def _by_hand(site: Site) -> str:
    has_logic = any(isinstance(node, ast.BoolOp | ast.Not) or len(getattr(node, "ops", ())) > 1 for node in site.nodes)
    if not isinstance(site.statement, ast.If) and not any(isinstance(node, ast.IfExp) for node in site.nodes):
        if has_logic:
            return _OPERATORS
        if site.calls(*(f"builtins.{name}" for name in ("max", "min", "any", "all", "sorted"))):
            return "use torch.maximum, torch.minimum or a reduction in place of Python's own, which compares values"
        return "compute this with tensor operations, so that Python needs no tensor's value"
    sides = [*getattr(site.statement, "body", ()), *getattr(site.statement, "orelse", ())]
    if sides and effects.only_logs(site, sides):
        return "return the condition as a tensor, and test and log it outside the compiled function"
    if any(isinstance(node, ast.Return | ast.Continue | ast.Break) for each in sides for node in ast.walk(each)):
        sides += site.statements_after
    steps = any(function_name(call) in _STEPS for call in calls_in(*sides))
    if steps or effects.of(site, *sides) & (Effect.STORES | Effect.RAISES | Effect.LOGS):
        return "take this decision outside the compiled function: a side of it has an effect that a graph cannot hold"
    return (
        "take this decision outside the compiled function, or accept the break. torch.cond or torch.where can hold it "
        "only if both sides give tensors of one shape and dtype, and torch.where only if both, and their gradients, "
        "are valid for every input"
    )


def drop_the_test(found: Break, context: Context) -> Iterator[Edit]:
    """Rewrite `if mask.any(): x = x.masked_fill(mask, 0)`, which does nothing for a mask that selects nothing."""
    site = found.site
    match statement := site.statement:
        case ast.If(test, [ast.Assign([ast.Name(name)], value)], []):
            uniform = selections.uniform_mask(site, test, holds=False)
        case _:
            return
    if uniform and dotted(selections.with_uniform_mask(value, *uniform)) == name and not effects.of(site, value):
        Branch(site, [statement]).require_no_later_write()
        change = Unguard(Anchor.of(statement), Anchor.of(test))
        yield edit_at(site, "drop the test, which the masked work makes by itself", change, caveats=[_COPY, _MASKED])


def drop_the_shortcut(found: Break, context: Context) -> Iterator[Edit]:
    """Remove `if mask.all(): return x`, where the code after it gives the same for such a mask."""
    site, rest = found.site, found.site.statements_after
    match statement := site.statement:
        case ast.If(test, [ast.Return(ast.expr() as quick)], []):
            uniform = selections.uniform_mask(site, test, holds=True)
        case _:
            return
    is_straight = branches.always_returns(rest) and not any(isinstance(each, ast.If) for each in rest)
    if not (uniform and is_straight) or effects.of(site, *rest):
        return
    *_, end = paths.ends(paths.follow([statement, *rest]))
    ours, theirs = _outputs(end, [RESULT]), quick.elts if isinstance(quick, ast.Tuple) else [quick]
    pairs = list(zip(ours, theirs, strict=False))
    same = [ast.dump(selections.with_uniform_mask(one, *uniform)) == ast.dump(other) for one, other in pairs]
    masks = [ast.dump(one) == ast.dump(uniform[0]) and ast.unparse(other) == "None" for one, other in pairs]
    if len(ours) == len(theirs) and all(map(max, same, masks)):
        caveats = _COPY, _MASKED, "it returns the mask where it returned None" if any(masks) else ""
        yield edit_at(
            site, "drop the shortcut, which the code after it covers", Remove(Anchor.of(statement)), caveats=caveats
        )


def to_number(found: Break, context: Context) -> Iterator[Edit]:
    """Rewrite a chain of early returns of flags or of whole numbers, as in a function that validates."""
    site = found.site
    if (branch := Branch.at(site)) is None:
        return
    returned = [node.value for each in branch.statements for node in ast.walk(each) if isinstance(node, ast.Return)]
    kinds = {type(each.value) if isinstance(each, ast.Constant) else None for each in returned}
    if not (kinds in ({bool}, {int}) and branches.always_returns(branch.statements)):
        return
    ends = list(paths.ends(fork := paths.follow(branch.statements)))
    branch.require_unobserved({name for end in ends for name in end.values}, returns=True, calls_unknown=False)
    if not all(conditions.can_always_run(test) for end in ends for test in end.tests[1:]):
        raise NotApplicable("one of its tests may protect the next")
    if not all(paths.keeps_its_operations(end, []) for end in ends):
        raise NotApplicable("an operation in it would be dropped, repeated or moved")
    capture = settings.CAPTURE_NUMBERS
    change = Replace(Anchor.of(*branch.replaced), f"return {_where(fork, [RESULT], 0, is_first=True)}.item()")
    changes = change, *settings.declarations(site, capture)
    caveats = "every test runs, so one that cannot take an input raises", capture.caveat
    yield edit_at(site, f"choose with torch.where, and {capture}", *changes, caveats=caveats)


def to_selection(found: Break, context: Context) -> Iterator[Edit]:
    """Write the branch as one expression, if each of its paths only computes."""
    site = found.site
    if (branch := Branch.at(site)) is None:
        return
    ends = list(paths.ends(fork := paths.follow(branch.statements)))
    returns = RESULT in ends[0].values
    if any((RESULT in end.values) != returns for end in ends):
        raise NotApplicable("only some of its paths return")
    assigned = list(dict.fromkeys(name for end in ends for name in end.values))
    evaluated = [each for end in ends for each in end.evaluated]
    branch.require_unobserved({*assigned}, returns, bool(effects.unknown_calls(*evaluated)))
    names = [RESULT] if returns else branch.live(assigned)
    sides = [_outputs(end, names) for end in ends]
    _require_tensors(sides)
    if not all(map(paths.keeps_its_operations, ends, sides)):
        raise NotApplicable("an operation in it would be dropped, repeated or moved")
    columns = list(zip(*sides, strict=True))
    values = [value for value in evaluated if value not in _written_tests(branch)]
    copies = any(map(operations.may_alias, itertools.chain(*sides, values)))
    if copies and not returns:
        branch.require_no_later_write()
    captures = found.is_of_a_number or any(conditions.needs_its_number(test) for end in ends for test in end.tests)
    is_where = not captures and linear.suits_where(fork, ends, columns)
    zeroed = {name for column in columns for name in _one_sided(branch, [gradients.sources(each) for each in column])}
    zeroed |= set() if is_where else branch.without_gradient(_only_read_inside(ends, sides), set())
    _require_same_gradients(site, context, zeroed, values)

    if is_where:
        value = ", ".join(_where(fork, names, index, is_first=True) for index in range(len(columns)))
    else:
        value = _cond(fork, names, is_first=True, is_of_a_number=found.is_of_a_number)
    text = f"return {value}" if returns else f"{', '.join(names)} = {value}"
    capture = [settings.CAPTURE_NUMBERS] if captures else []
    caveats = (
        _WHERE if is_where else _COND,
        _NUMBERS,
        _PROMOTION if is_where and not all(map(linear.have_one_dtype, columns)) else "",
        _COPY if copies else "",
        _GRADIENT if zeroed else "",
        *(each.caveat for each in capture),
    )
    what = ", and ".join([f"choose with torch.{'where' if is_where else 'cond'}", *map(str, capture)])
    changes = Replace(Anchor.of(*branch.replaced), text), *settings.declarations(site, *capture)
    yield edit_at(site, what, *changes, caveats=caveats, selections=(text,) if is_where else ())


def to_functions(found: Break, context: Context) -> Iterator[Edit]:
    """Give `torch.cond` each side as a function, with its statements as they are."""
    site = found.site
    if (branch := Branch.at(site)) is None or not isinstance(site.statement, ast.If):
        return
    returns = any(isinstance(node, ast.Return) for each in branch.statements for node in (each, *nodes_of(each)))
    (then, logged), otherwise = branches.without_logs(site, branch.sides[0]), branch.sides[1]
    if (returns and not all(map(branches.always_returns, (then, otherwise)))) or {*then} & {*otherwise}:
        raise NotApplicable("only some of its paths return")
    both = [*then, *otherwise]
    _require_movable(site, branch, both, logged)
    assigned = sorted(scopes.assigned_in(*both))
    branch.require_unobserved({*assigned}, returns, calls_unknown=True)
    names = [] if returns else branch.live(assigned)
    kept: list[ast.expr] = [ast.Name(name, ast.Load()) for name in names]
    results = [[each for node in side for each in _returned(node)] if returns else [kept] for side in (then, otherwise)]
    _require_tensors([each for side in results for each in side])
    if not returns and not all(effects.is_made_by(side, name) for side in (then, otherwise) for name in names):
        branch.require_no_later_write()
    reached = [
        gradients.reaching(side, [each for values in of_side for each in values])
        for side, of_side in zip((then, otherwise), results, strict=True)
    ]
    read = {name for each in both for name in gradients.values_in(each)} - {*assigned} - set.union(*reached)
    zeroed = _one_sided(branch, reached) | branch.without_gradient(read, set())
    _require_same_gradients(site, context, zeroed, both)

    test = ast.unparse(branch.head.test if found.is_of_a_number else conditions.as_tensor(branch.head.test))
    titles = [scopes.unused_name(site, name) for name in ("if_true", "if_false")]
    lines = (
        [
            f"if {logging_call.NOT_COMPILING} and ({ast.unparse(branch.head.test)}):",
            textwrap.indent(branches.text_of(site, logged), "    "),
        ]
        if logged
        else []
    )
    for title, side in zip(titles, (then, otherwise), strict=True):
        defaults = ", ".join(
            f"{name}={name}" for name in sorted(scopes.assigned_in(*side)) if scopes.is_bound_before(site, name)
        )
        lines += [f"def {title}({defaults}):", textwrap.indent(_as_a_body(site, side, names), "    "), ""]
    call = f"torch.cond({test}, {', '.join(titles)})"
    lines.append(f"return {call}" if returns else f"{', '.join(names)} = {call}")
    caveats = _COND, _NUMBERS, _COPY, _GRADIENT if zeroed else "", logging_call.CAVEAT if logged else ""
    change = Replace(Anchor.of(*branch.replaced), "\n".join(lines))
    yield edit_at(site, "choose with torch.cond", change, caveats=caveats)


def _require_movable(site: Site, branch: Branch, statements: list[ast.stmt], logged: list[ast.stmt]) -> None:
    leaving = (ast.Break, ast.Continue, ast.Delete, ast.Raise, ast.Try, ast.Lambda, ast.ClassDef, ast.NamedExpr)
    for statement in statements:
        nodes = list(ast.walk(statement))
        if any(isinstance(node, leaving) or qualified(node) == "builtins.super" for node in nodes):
            raise NotApplicable(f"line {statement.lineno} cannot be moved")
    for side in branch.sides:
        if effects.of(site, *(each for each in side if each not in logged)) & (
            Effect.STORES | Effect.DRAWS | Effect.LOGS
        ):
            raise NotApplicable("a side of it has a side effect")
    if not effects.is_movable(branch.head.test) or (logged and effects.of(site, branch.head.test)):
        raise NotApplicable("its test may have an effect")


def _returned(statement: ast.stmt) -> Iterator[list[ast.expr]]:
    for node in (statement, *(() if isinstance(statement, FUNCTIONS) else nodes_of(statement))):
        if isinstance(node, ast.Return):
            yield list(node.value.elts) if isinstance(node.value, ast.Tuple) else [node.value or ast.Constant(None)]


def _as_a_body(site: Site, side: list[ast.stmt], names: list[str]) -> str:
    """Write a side so that it returns new tensors, which `torch.cond` demands."""

    def new(value: ast.expr) -> ast.expr:
        is_made = isinstance(value, ast.Name) and effects.is_made_by(side, value.id)
        is_unknown = isinstance(value, ast.Call) and not operation(value) and qualified(value.func) != "torch.cond"
        return method(value, "clone") if (operations.may_alias(value) and not is_made) or is_unknown else value

    class Copying(ast.NodeTransformer):
        def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
            return node

        def visit_Return(self, node: ast.Return) -> ast.AST:
            assert node.value
            return ast.Return(
                ast.Tuple(list(map(new, node.value.elts))) if isinstance(node.value, ast.Tuple) else new(node.value)
            )

    pieces = []
    for statement in side:
        changed = Copying().visit(copy.deepcopy(statement))
        is_an_elif = site.module and site.module.lines[statement.lineno - 1].lstrip().startswith("elif")
        pieces.append(
            branches.text_of(site, [statement])
            if ast.dump(changed) == ast.dump(statement) and not is_an_elif
            else ast.unparse(changed)
        )
    returned = ", ".join(ast.unparse(new(ast.Name(name, ast.Load()))) for name in names)
    return "\n".join([*pieces, *([f"return {returned}"] if names else [])])


def _written_tests(branch: Branch) -> list[ast.expr]:
    return [node.test for each in branch.statements for node in ast.walk(each) if isinstance(node, ast.If)]


def _outputs(end: End, names: list[str]) -> list[ast.expr]:
    values = [end.values.get(name, ast.Name(name, ast.Load())) for name in names]
    is_several = names == [RESULT] and isinstance(values[0], ast.Tuple) and len(values[0].elts) > 1
    return list(values[0].elts) if is_several and isinstance(values[0], ast.Tuple) else values


def _require_tensors(sides: list[list[ast.expr]]) -> None:
    if len({len(side) for side in sides}) > 1:
        raise NotApplicable("its sides return different numbers of values")
    for value in itertools.chain(*sides):
        if isinstance(value, ast.List | ast.Dict | ast.Tuple | ast.Starred) or not (
            gradients.values_in(value) or operation(value) in operations.FACTORIES
        ):
            raise NotApplicable("its sides give values that are not tensors")


def _one_sided(branch: Branch, sources: list[set[str]]) -> set[str]:
    common = set.intersection(*sources)
    return branch.without_gradient(set.union(*sources) - common, common)


def _only_read_inside(ends: list[End], sides: list[list[ast.expr]]) -> set[str]:
    """Return what the sides and inner tests read without a gradient. `torch.cond` gives a zero one to all it reads."""
    values = list(itertools.chain(*sides))
    read = {name for value in values for name in gradients.read_without_gradient(value)}
    read |= {name for end in ends for test in end.tests[1:] for name in gradients.values_in(test)}
    return read - {name for value in values for name in gradients.sources(value)}


def _require_same_gradients(site: Site, context: Context, zeroed: set[str], code: Iterable[ast.AST]) -> None:
    if zeroed and context.may_train:
        raise NotApplicable(f"on one of its paths, {min(zeroed)} would get a zero gradient in place of none")
    if context.takes_gradients and effects.of(site, *code) & (Effect.UNKNOWN | Effect.DRAWS):
        raise NotApplicable("torch.cond runs a side again for its gradient, and a call in it may draw random numbers")


def _where(path: Fork | End, names: list[str], index: int, is_first: bool = False) -> str:
    if isinstance(path, End):
        return ast.unparse(_outputs(path, names)[index])
    then, otherwise = (_where(side, names, index) for side in (path.then, path.otherwise))
    if not (is_first or conditions.is_about_a_tensor(path.test)):
        raise NotApplicable("a test inside it may be of a Python value or of a tensor")
    return f"torch.where({ast.unparse(conditions.as_tensor(path.test))}, {then}, {otherwise})"


def _cond(path: Fork | End, names: list[str], is_first: bool = False, is_of_a_number: bool = False) -> str:
    if isinstance(path, End):
        values = [method(each, "clone") if operations.may_alias(each) else each for each in _outputs(path, names)]
        return ast.unparse(values[0] if len(values) == 1 else ast.Tuple(values, ast.Load()))
    then, otherwise = (_cond(side, names) for side in (path.then, path.otherwise))
    if not (is_first or conditions.is_about_a_tensor(path.test)):
        return f"({then} if {ast.unparse(path.test)} else {otherwise})"
    test = path.test if is_of_a_number or conditions.needs_its_number(path.test) else conditions.as_tensor(path.test)
    return f"torch.cond({ast.unparse(test)}, lambda: {then}, lambda: {otherwise})"
