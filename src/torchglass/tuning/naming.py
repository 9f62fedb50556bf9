"""Finds where a statement about a module or an optimizer can go in the program, and what the object is called there."""

from __future__ import annotations

import ast
import keyword
import os
import traceback
from collections import deque
from collections.abc import Callable, Iterator
from types import CodeType, FrameType
from typing import Any, NamedTuple

import torch
from torch import nn

from torchglass.analysis.syntax import statements_around
from torchglass.formats.files import is_torch
from torchglass.rules.edits import Anchor
from torchglass.tensors import walking
from torchglass.tuning import source

_MOST_ATTRIBUTES = 2
"""How far from a variable a path may go through objects that are not modules."""
_MOST_ITEMS = 64
_DECLARES = (ast.Global, ast.Nonlocal)


class Scope(NamedTuple):
    """One of the program's frames, as it was at a call."""

    code: CodeType
    line: int
    variables: dict[str, Any]

    @property
    def file(self) -> str:
        return os.path.realpath(self.code.co_filename)

    def statements(self) -> list[ast.stmt]:
        """List the statements of this frame that were running, outermost first."""
        around = statements_around(source.tree_of(self.code.co_filename), self.line)
        definitions = [n for n, each in enumerate(around) if isinstance(each, (*source.FUNCTIONS, ast.ClassDef))]
        found = around[max(definitions, default=-1) + 1 :]
        return [each for n, each in enumerate(found) if not n or each.lineno != found[n - 1].lineno]


class Name(NamedTuple):
    file: str
    before: Anchor
    expression: str


def scopes_from(frame: FrameType, is_users: Callable[[CodeType], bool]) -> list[Scope]:
    """List the program's frames, outermost first."""
    frames = [each for each, _ in traceback.walk_stack(frame) if is_users(each.f_code)]
    source.running |= {os.path.realpath(each.f_code.co_filename): each.f_globals for each in frames}
    return [
        Scope(each.f_code, each.f_lineno, {k: v for k, v in each.f_locals.items() if not torch.is_tensor(v)})
        for each in reversed(frames)
        if each.f_code.co_name == "<module>" or each.f_code.co_name.isidentifier()
    ]


def caller_of(frame: FrameType, is_users: Callable[[CodeType], bool], is_own_frame: bool) -> Scope | None:
    outer = (each for each, _ in traceback.walk_stack(frame if is_own_frame else frame.f_back))
    caller = next((each for each in outer if not is_torch(each.f_code.co_filename)), None)
    return Scope(caller.f_code, caller.f_lineno, {}) if caller and is_users(caller.f_code) else None


def start_of(scope: Scope) -> ast.stmt | None:
    """Return the outermost loop that was running, or else the innermost statement."""
    statements = scope.statements()
    return next((each for each in statements if isinstance(each, source.LOOPS)), statements[-1] if statements else None)


def name_of(wanted: object, scopes: list[Scope]) -> Name | None:
    """Name an object in the outermost frame that has it, above the loop in which it was used."""
    for scope in scopes:
        found = []
        for variable, value in scope.variables.items():
            if (path := path_to(wanted, value)) is not None and (before := _first_with(variable, scope)):
                depth = scope.statements().index(before)
                found.append(((depth, _is_conditional(variable, scope), len(path)), variable + path, before))
        if found:
            _, expression, before = min(found, key=lambda each: each[0])
            return Name(scope.file, Anchor.of(before), expression)
    return None


def _first_with(variable: str, scope: Scope) -> ast.stmt | None:
    """Return the statement above which a variable has the value that it had at the call."""
    if not variable.isidentifier() or (start := start_of(scope)) is None:
        return None
    declarations = (each for each in ast.walk(source.tree_of(scope.code.co_filename)) if isinstance(each, _DECLARES))
    if any(variable in each.names for each in declarations):  # A function that the statement calls may assign it.
        return None
    statements = scope.statements()
    for statement in statements[statements.index(start) :]:
        if variable not in source.names_in(statement, ast.Store):
            # Inside a loop it must be made anew each time, as for each fold, or it would be compiled again and again.
            is_fine = statement is start or isinstance(statement, source.LOOPS)
            return statement if is_fine or _is_made_in(start, variable) else None
    return None


def _is_made_in(loop: ast.stmt, variable: str) -> bool:
    made = (each for each in ast.walk(loop) if isinstance(each, ast.Assign) and isinstance(each.value, ast.Call))
    return any(variable in source.names_in(each, ast.Store) for each in made)


def _is_conditional(variable: str, scope: Scope) -> bool:
    """Say whether other arguments could give the variable another value, such as a wrapper for several GPUs."""
    around = statements_around(tree := source.tree_of(scope.code.co_filename), scope.line)
    owner = next((each for each in reversed(around) if isinstance(each, source.FUNCTIONS)), tree)
    branches = (each for each in ast.walk(owner) if isinstance(each, ast.If) and each not in around)
    return any(variable in source.names_in(each, ast.Store) for each in branches)


def path_to(wanted: object, start: object) -> str | None:
    """Return the shortest text that leads from one object to another, such as `.layers[0]`."""
    pending, seen = deque([(start, "", _MOST_ATTRIBUTES)]), set[int]()
    while pending:
        value, path, room = pending.popleft()
        if value is wanted:
            return path
        if id(value) in seen:
            continue
        seen.add(id(value))
        if isinstance(value, nn.Module):
            pending += ((child, path + step, room) for step, child in _children(value))
        elif room and (isinstance(wanted, nn.Module) or walking.is_users(type(value)) or type(value) in (list, dict)):
            # A library may make its optimizer only inside the statement, so those are not looked for there.
            pending += ((part, path + step, room - 1) for step, part in _parts(value))
    return None


def is_wrapper(module: object) -> bool:
    return isinstance(module, torch._dynamo.OptimizedModule)


def _children(module: nn.Module) -> Iterator[tuple[str, nn.Module]]:
    if is_wrapper(module):  # It passes attributes on, so these paths hold with the wrapper and without it.
        inner = _children(vars(module)["_modules"]["_orig_mod"])
        yield from ((step, child) for step, child in inner if _is_name(step[1:]))
        return
    for index, (name, child) in enumerate(vars(module).get("_modules", {}).items()):
        if child is None:
            continue
        if name == str(index) and isinstance(module, nn.ModuleList | nn.Sequential):
            yield f"[{index}]", child
        else:
            yield f".{name}" if _is_name(name) else f".get_submodule({name!r})", child


def _parts(value: object) -> Iterator[tuple[str, object]]:
    if not isinstance(value, type) and (contents := walking.contents_of(value)) and len(contents.items) <= _MOST_ITEMS:
        for step, part in contents.labelled():
            is_item = step.startswith("[") and "<" not in step and isinstance(value, list | tuple | dict)
            if is_item or (_is_name(step[1:]) and step[1] != "_"):
                yield step, part


def _is_name(text: str) -> bool:
    return text.isidentifier() and not keyword.iskeyword(text)
