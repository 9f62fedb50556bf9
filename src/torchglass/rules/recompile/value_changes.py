"""A Python value that Dynamo took as a constant, such as a number, a string or a flag, differs between calls.

A number that only feeds arithmetic can be a tensor. One that decides a branch cannot: the `if` would break the graph.
A tensor computes in its own dtype, so `2 ** step` overflows in int64, and `0.999 ** step` has the precision of float32.
`dtype=torch.float64` gives it the precision of a Python float.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from torchglass.analysis import NotApplicable, operations, uses
from torchglass.analysis.names import bound_by
from torchglass.analysis.operations import operation
from torchglass.analysis.sites import Site
from torchglass.analysis.syntax import brief, calls_in, last_name, literal_number
from torchglass.analysis.uses import Role, Use
from torchglass.formats.files import package_of
from torchglass.rules import settings
from torchglass.rules.advice import Advice, Edits
from torchglass.rules.context import Context
from torchglass.rules.edits import Anchor, Edit, Replace, Wrap, edit_at
from torchglass.rules.recompile import Recompiles, float_arguments
from torchglass.rules.settings import Setting

EXAMPLE = """
 import torch

 class Scale(torch.nn.Module):
     def forward(self, x):
         return x / self.step  # reported

 model = Scale()
 model.compile(backend="eager")
 for step in (1, 2, 4):
-    model.step = step
+    model.step = torch.tensor(step)
     print(model(torch.ones(2)))
"""
LOOKALIKES = ({"model.step = step": "model.step = torch.ones(step, 2)"},)

_NUMBER = re.compile(r"-?\d[\d.e+-]*")
_AS_A_SYMBOL = Setting("torch._dynamo.config.allow_unspec_int_on_nn_module = True")
_LARGEST = 2**31
"""With steps and operands below this, no program runs long enough to overflow int64."""


def advise(found: Recompiles, context: Context) -> Advice | None:
    name, values = found.value.name, {*found.values}
    if found.value.aspect != "value" and not (found.value.aspect == "type" and "None" in values):
        return None
    if "None" in values:
        if default := _default_for_none(found):
            fix = f"pass what line {default.lineno} makes in place of None: `{brief(default, 'that tensor')}`"
            return Advice(fix)
        return found.unavoidable(context, f"the code differs for None, so one variant each for {name} is expected")
    if values and values <= {"True", "False"}:
        return found.unavoidable(context, f"one variant for each value of {name} is expected, and costs one compile")
    if not all(map(_NUMBER.fullmatch, values)):
        return Advice(
            f"keep the changing part of {name} out of {found.function}, or pass what depends on it as a tensor"
        )
    return _for_a_number(found, context)


def _default_for_none(found: Recompiles) -> ast.expr | None:
    """Find `if state is None: state = torch.zeros(...)`, which is all that the function does about None."""
    site, name = found.reader, found.value.name
    tests = [site.parents[each] for each in site.reads(name) if isinstance(site.parents[each], ast.Compare)]
    match site.parents[tests[0]] if len(tests) == 1 and site.is_own else None:
        case ast.If(ast.Compare(_, [ast.Is()]), [ast.Assign([ast.Name(assigned)], value)], []) if assigned == name:
            return value if operation(value) in operations.FACTORIES else None
    return None


def _for_a_number(found: Recompiles, context: Context) -> Advice:
    # An assert holds for all values that the program gives, so it needs no constant.
    name, found_uses = found.value.name, [each for each in found.uses if not _only_checks(each)]
    roles, is_fixed = {use.role for use in found_uses}, any(change.fixed for change in found.changes)
    is_whole = not any("." in value or "e" in value for value in found.values)
    # One that was compiled again after it had become a symbol gains nothing from being one earlier.
    is_a_symbol_later = not is_fixed and [each for each in found.changes if each.is_dynamic] == found.changes[-1:]
    is_on_a_module = found.owner.is_a("torch.nn.modules.module.Module") if found.owner else found.is_attribute
    is_free = not is_fixed and Role.LOOP_BOUND not in roles and (Role.TEST not in roles or Role.SIZE in roles)
    is_static = context.setting(found.compile, "automatic_dynamic_shapes") is False
    wanted = [_AS_A_SYMBOL] if is_whole and is_free and is_on_a_module else []
    wanted += [settings.ALL_DYNAMIC] if wanted or is_a_symbol_later or (is_free and is_static) else []
    as_symbol = Edits.of(
        settings.declared(context, found.compile, *wanted, why=f"so that {name} is a symbol from the first call")
    )
    if found.reader.place and not found.reader.is_own:
        package = package_of(found.reader.place.file) or "a library"
        fix = (
            f"the line that needs {name} as a constant is in {package}. Keep it the same between calls, "
            "or compile only the modules that do not reach it"
        )
        return Advice(fix, edits=as_symbol, is_reachable=True)
    to_a_tensor = () if is_whole else (factor_to_tensor(found, context), float_arguments.edits(found, context))
    edits = Edits.of(count_in_a_tensor(found, context), as_symbol.found, *to_a_tensor)
    if Role.SIZE in roles and as_symbol.found:  # As a tensor, a size would break the graph.
        return Advice("", edits=as_symbol)
    if test := next((use for use in found_uses if use.role is Role.TEST), None):
        condition = brief(getattr(test.node, "test", test.node), "the condition")
        outside = (
            f"count {name} outside {found.function}"
            if found.is_assigned_inside
            else f"keep {name} out of {found.function}"
        )
        fix = f"{outside}, and pass in only the outcome of `{condition}`, as a bool"
        if roles & {Role.ARITHMETIC, Role.ARGUMENT}:
            fix = f"pass in the outcome of `{condition}` as a bool, and {name} as a tensor for its other uses"
        fix += ". As a tensor it would break the graph at that test"
        return Advice(fix, edits=edits, related=((test.place, "branches on it"),), is_told_first=True)
    if loop := next((use for use in found_uses if use.role is Role.LOOP_BOUND), None):
        fix = "compile the loop's body, and run that loop outside the compiled function"
        return Advice(fix, related=((loop.place, "loops over it"),))
    if Role.SIZE in roles and is_whole:
        return Advice(f"keep {name} in a tensor, and index with that, as with index_select or index_copy_", edits=edits)
    if is_fixed:
        return Advice(
            f"an operator takes {name} only as a constant: keep it in a tensor, and write this with tensor arithmetic",
            edits=edits,
        )
    first = next(iter(found.values), 0)
    return Advice(
        f"keep {name} in a tensor, such as torch.tensor({first}, dtype=torch.float64), and update that in place",
        edits=edits,
    )


def _only_checks(use: Use) -> bool:
    is_a_check = isinstance(use.node, ast.If) and isinstance(use.node.body[-1], ast.Raise)
    return is_a_check or isinstance(use.node, ast.Assert)


def factor_to_tensor(found: Recompiles, context: Context) -> Iterator[Edit]:
    """Keep a float in a float64 tensor, if it is an attribute that is only assigned, printed and computed with."""
    site, name = found.reader, found.last_word
    if not found.is_attribute:
        return
    changes = []
    for mention in _mentions(site, name):
        match user := site.parents[mention]:
            case ast.Assign([store], value) if store is mention:
                changes.append(Wrap(Anchor.of(value), "torch.as_tensor(dtype=torch.float64)"))
            case ast.BinOp(_, ast.Add() | ast.Sub() | ast.Mult() | ast.Div()) if _is_only_computed_with(site, user):
                pass
            case ast.FormattedValue(format_spec=ast.expr()):
                pass
            case _:
                raise NotApplicable(f"line {mention.lineno} needs .{name} as a number")
    caveats = (
        f".{name} becomes a tensor, and so does what is computed from it",
        "with an integer tensor or one without dimensions, the result is float64",
    )
    yield from [edit_at(site, f"keep {name} in a tensor", *changes, caveats=caveats)] if changes else ()


def _is_only_computed_with(site: Site, result: ast.BinOp) -> bool:
    """Refuse a power, a remainder and a comparison, in which a tensor acts otherwise than a Python float."""
    user = site.parents[result]
    if isinstance(user, ast.BinOp):
        return isinstance(user.op, ast.Add | ast.Sub | ast.Mult | ast.Div) and _is_only_computed_with(site, user)
    return all(use.role not in (Role.TEST, Role.SIZE, Role.LOOP_BOUND) for use in uses.of(site.at(result), result))


def count_in_a_tensor(found: Recompiles, context: Context) -> Iterator[Edit]:
    """Count in a tensor, if the counter is only tested. In arithmetic a tensor would overflow, or round to float32."""
    site, name = found.reader, found.last_word
    steps = (
        node
        for node in ast.walk(site.function or ast.Pass())
        if isinstance(node, ast.AugAssign) and _is_whole(node.value)
    )
    if not any(isinstance(each.op, ast.Add | ast.Sub) and _is_store_of(each.target, name) for each in steps):
        return
    changes = [change for mention in _mentions(site, name) for change in _changes_for(site, mention)]
    if any(isinstance(each, Wrap) for each in changes):
        yield edit_at(site, f"count {name} in a tensor", *changes, caveats=[f".{name} becomes a tensor"])


def _mentions(site: Site, attribute: str) -> list[ast.Attribute]:
    """List all that the program does with an attribute, if that is in the site's file."""
    for own in site.program.all_own_modules:
        if attribute in own.words and (
            named := next(
                (each for each in own.nodes if isinstance(each, ast.Constant) and each.value == attribute), None
            )
        ):
            raise NotApplicable(f"line {named.lineno} may reach .{attribute} by its name")
        if own is not site.module and attribute in own.attributes:
            raise NotApplicable(f"another file uses .{attribute}")
    return site.module.attributes.get(attribute, []) if site.module else []


def _changes_for(site: Site, mention: ast.Attribute) -> list[Wrap | Replace]:
    match statement := site.parents.get(mention):
        case ast.Assign([store], value) if store is mention and _is_whole(value):
            return [Wrap(Anchor.of(value), "torch.tensor()")]
        case ast.AugAssign(store, ast.Add() | ast.Sub() as operator, value) if _is_whole(value):
            if not any(calls_in(store)):
                # `+=` would write in place, to a tensor that a shallow copy of the module shares.
                step = f"{ast.unparse(store)} = {ast.unparse(ast.BinOp(store, operator, value))}"
                return [Replace(Anchor.of(statement), step)]
        case _ if _is_only_tested(site, mention):
            return []
    raise NotApplicable(f"line {mention.lineno} needs .{mention.attr} as a number")


def _is_only_tested(site: Site, value: ast.AST, is_number: bool = True) -> bool:
    """Say whether a value only decides a branch, through operations that are exact in int64."""
    match user := site.parents.get(value):
        case ast.If(test) | ast.IfExp(test) | ast.While(test) | ast.Assert(test):
            return test is value
        case ast.BoolOp() | ast.UnaryOp(ast.Not()):
            return _is_only_tested(site, user, is_number=False)
        case ast.BinOp(left, ast.Add() | ast.Sub() | ast.Mod() | ast.FloorDiv(), right) if is_number:
            return left is value and _is_always_whole(site, right) and _is_only_tested(site, user)
        case ast.Compare(left, operators, others) if is_number:
            is_by_value = not any(isinstance(each, ast.Is | ast.IsNot | ast.In | ast.NotIn) for each in operators)
            is_exact = all(each is value or _is_always_whole(site, each) for each in (left, *others))
            return is_by_value and is_exact and _is_only_tested(site, user, is_number=False)
    return False


def _is_always_whole(site: Site, node: ast.expr) -> bool:
    """Say whether it is a whole number, or a variable or attribute that the program assigns nothing else."""
    if not isinstance(node, ast.Name | ast.Attribute):
        return _is_whole(node)
    name = last_name(node)
    nodes = [each for own in site.program.all_own_modules for each in own.nodes]
    stores = [each for each in nodes if bound_by(each) == name or _is_store_of(each, name)]
    whole = {
        store for each in nodes if isinstance(each, ast.Assign) and _is_whole(each.value) for store in each.targets
    }
    return bool(stores) and whole.issuperset(stores)


def _is_store_of(node: ast.AST, name: object) -> bool:
    return isinstance(node, ast.Attribute) and node.attr == name and not isinstance(node.ctx, ast.Load)


def _is_whole(node: ast.expr) -> bool:
    return isinstance(number := literal_number(node), int) and abs(number) < _LARGEST
