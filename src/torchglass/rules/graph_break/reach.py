"""Keeps of a rule's advice what the user can reach, where the break is in a library."""

from __future__ import annotations

import ast
import dataclasses
from collections.abc import Iterator

from torchglass.analysis import NotApplicable, conditions, syntax
from torchglass.analysis.sites import Site
from torchglass.formats.files import is_library, is_standard, package_of
from torchglass.formats.stacks import Place, nearest_of_user
from torchglass.rules import libraries
from torchglass.rules.advice import Advice, Edits
from torchglass.rules.context import Context
from torchglass.rules.edits import Anchor, Edit, Pass, edit_at
from torchglass.rules.graph_break import Break


def advice_for(context: Context, found: Break) -> Advice:
    advice = context.advise("graph_break", found)
    user = nearest_of_user(found.stack)
    inside = found.stack[found.stack.index(user) + 1 :] if user and not is_library(user.file) else found.stack
    if advice.is_normal or not (inside or not found.site.is_own):
        return advice
    if option := libraries.option_for(map(libraries.name_of, inside), libraries.IN_FUNCTIONS):
        own = Edits.of(_with_keywords(found, option))
        others = Edits() if found.site.is_own else advice.edits
        edits = Edits.of(own.again(), others.again())
        return advice._replace(
            by_hand=option.advice, meaning=option.meaning, edits=edits, besides="", is_told_first=not own.found
        )
    if found.site.is_own or found.site.place is None or advice.is_reachable:
        return advice
    package = package_of(found.site.place.file) or "a library"
    related = (*advice.related, *_switches(context, inside))
    edits = advice.edits._replace(found=tuple(_for_a_library(each, package) for each in advice.edits.found))
    fix = f"the line is in {package}. Look for an option or a later release of it that avoids this code"
    fix += ", or compile only the modules that do not reach it"
    return advice._replace(by_hand=fix, besides="", edits=edits, related=related)


def _for_a_library(edit: Edit, package: str) -> Edit:
    if not is_library(edit.file):
        return edit
    how = (
        f"`torchglass fix{' --unsafe' if edit.caveat else ''}` tries that in a copy of the function, "
        f"and leaves {package} as it is"
    )
    return dataclasses.replace(edit, steps=(how,), new_code="")


def _with_keywords(found: Break, option: libraries.Option) -> Iterator[Edit]:
    callee, call = found.frame and found.frame.callee, found.site.node
    if callee and isinstance(call, ast.Call) and (keywords := option.keywords.get(callee.type)):
        given = {each.arg for each in call.keywords}
        if None in given or any(isinstance(each, ast.Starred) for each in call.args):
            raise NotApplicable("the call unpacks its arguments")
        missing = [each for each in keywords if each.partition("=")[0] not in given]
        what = f"pass {' and '.join(missing)}, which uses the mask as it is"
        yield from [edit_at(found.site, what, *(Pass(Anchor.of(call), each) for each in missing))] if missing else ()


def _switches(context: Context, calls: tuple[Place, ...]) -> Iterator[tuple[Place, str]]:
    """Find the tests of plain Python values that the library passed on its way to the break. They are its options."""
    sites = (context.site(call) for call in calls if not is_standard(call.file))
    tests = [(site, test) for site in sites for test in _tests_around(site)]
    for site, test in tests[-2:]:
        assert site.place
        yield Place(site.place.file, test.lineno), "leads to the break, depending on an option"


def _tests_around(site: Site) -> Iterator[ast.expr]:
    around = site.path[site.path.index(site.function) : -1] if site.function else []
    for test in (each.test for each in around if isinstance(each, ast.If)):
        is_of_a_shape = any(
            isinstance(node, ast.Call) or syntax.dotted(node).endswith((".shape", ".ndim")) for node in ast.walk(test)
        )
        if conditions.is_of_python(test) and not is_of_a_shape:
            yield test
