"""Reads the facts at a graph break from the exception that Dynamo is handling, whose traceback has its frames."""

from __future__ import annotations

import builtins
import dataclasses
import sys
import traceback
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from torchglass.dump.facts import BreakFacts, TracedFrame, Value
from torchglass.dynamo import resume_lines, stack
from torchglass.dynamo.evidence import objects, variables
from torchglass.dynamo.evidence.objects import ABSENT
from torchglass.dynamo.private import find
from torchglass.formats.files import is_standard
from torchglass.formats.resumes import original_name
from torchglass.formats.stacks import Place, absolute

_TRANSLATOR = find("_dynamo.symbolic_convert:InstructionTranslatorBase")
_MOST_FRAMES, _MOST_NAMES, _MOST_OPERANDS, _LONGEST_CHAIN = 24, 120, 8, 4
_Scope = Mapping[str, Any]


def at_break(with_names: bool) -> BreakFacts | None:
    """Return the facts, if a break or an error of Dynamo's is being handled on this thread."""
    errors = list(_chain(_being_reported() or sys.exc_info()[1]))
    steps = max((_steps(error) for error in errors), key=len, default=[])
    if not steps:
        return None
    kinds = (vars(error).get("gb_type") for error in reversed(errors))
    frames = (_frame(translator, scopes, with_names) for translator, scopes in steps[-_MOST_FRAMES:])
    return BreakFacts(next((kind for kind in kinds if kind and type(kind) is str), ""), tuple(frames))


def _being_reported() -> BaseException | None:
    """Find the exception of a branch, which Dynamo reports after it has left the handler."""
    for frame, _ in traceback.walk_stack(sys._getframe()):
        if frame.f_code.co_name == "log_graph_break" and stack.in_dynamo(frame.f_code.co_filename):
            return error if issubclass(type(error := frame.f_locals.get("exc")), BaseException) else None
    return None


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    for _ in range(_LONGEST_CHAIN):
        if error is not None and str(type(error).__module__).startswith("torch."):
            yield error
            error = error.__cause__ or error.__context__


def _steps(error: BaseException) -> list[tuple[Any, list[_Scope]]]:
    """List the translators, outermost first, each with the variables of Dynamo's calls for its present instruction."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    outer = [frame for frame, _ in traceback.walk_stack(frames[0].f_back)][::-1] if frames and frames[0].f_back else []
    steps: list[tuple[Any, list[_Scope]]] = []
    for frame in (*outer, *frames):
        # Never the program's frames: before Python 3.13, reading f_locals keeps their values alive.
        if stack.in_dynamo(frame.f_code.co_filename):
            scope = frame.f_locals
            if frame.f_code.co_name == "step" and type.__subclasscheck__(_TRANSLATOR, type(scope.get("self"))):
                steps.append((scope["self"], []))
            elif steps:
                steps[-1][1].append(scope)
    return steps


def _frame(translator: Any, scopes: Sequence[_Scope], with_names: bool) -> TracedFrame:
    code, instruction = translator.f_code, translator.current_instruction
    file, at = absolute(code.co_filename), getattr(instruction, "positions", None)
    reported = (at and at.lineno) or translator.lineno
    line = resume_lines.true_line(file, code.co_name, reported)
    has_columns = at is not None and None not in tuple(at)
    span = (line, at.col_offset, at.end_lineno + line - reported, at.end_col_offset) if at and has_columns else ()
    callee, operands = _operation(scopes)
    frame = TracedFrame(Place(file, line, original_name(code.co_name)), instruction.opname, span, callee, operands)
    if is_standard(file) or not with_names:
        return frame
    own, outer = _names(translator)
    return dataclasses.replace(frame, names=own, globals=outer)


def _operation(scopes: Sequence[_Scope]) -> tuple[Value | None, tuple[Value, ...]]:
    for scope in scopes:
        callee, arguments = scope.get("fn", scope.get("self")), scope.get("args")
        if variables.is_variable(callee) and type(arguments) in (list, tuple):
            fields, keywords = variables.fields_of(callee), scope.get("kwargs")
            given = [fields.get("obj"), *(arguments or ()), *(keywords.values() if type(keywords) is dict else ())]
            return variables.describe(callee), _described(given)
        if variables.is_variable(scope.get("value")):  # What a jump tests.
            return None, _described([scope["value"]])
    return None, ()


def _described(given: Sequence[object]) -> tuple[Value, ...]:
    operands = [each for each in given if variables.is_variable(each)][:_MOST_OPERANDS]
    return tuple(variables.describe(each) or Value("") for each in operands)


def _names(translator: Any) -> tuple[dict[str, Value], dict[str, Value]]:
    own: dict[str, Value] = {}
    outer: dict[str, Value] = {}
    local = translator.symbolic_locals
    for is_global, root, *attributes in list(dict.fromkeys(_reads(translator.instructions)))[:_MOST_NAMES]:
        if is_global:
            value = objects.item(translator.f_globals, root)
            if value is ABSENT or value is vars(builtins).get(root):
                continue
            found, described = outer, objects.describe(value)
        elif (variable := _contents(local.get(root))) is not None and (known := variables.describe(variable)):
            found, value, described = own, variables.real_value(variable), known
        else:
            continue
        found[name := root] = dataclasses.replace(described, source="")
        for attribute in attributes:
            is_plain = found[name].is_tensor or found[name].name.partition(".")[0] in _SPELLED_OUT
            if value is ABSENT or is_plain or (value := objects.attribute(value, attribute)) is ABSENT:
                break
            found[name := f"{name}.{attribute}"] = objects.describe(value)
    return own, outer


_SPELLED_OUT = ("torch", "numpy", *sys.stdlib_module_names)
"""What is in these modules needs no description, since its name says what it is."""


def _contents(variable: Any) -> Any:
    if not variables.is_variable(variable):
        return None
    fields = variables.fields_of(variable)
    return _contents(fields.get("pre_existing_contents")) if fields.get("class") == "CellVariable" else variable


def _reads(instructions: Sequence[Any]) -> Iterator[tuple[Any, ...]]:
    """Yield each variable that the code loads, with whether it is a global and the attributes that it reads next."""
    chain: list[Any] = []
    for each in instructions:
        if chain and each.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            chain.append(each.argval)
            continue
        if chain:
            yield tuple(chain)
        is_variable = each.opname.startswith(("LOAD_FAST", "LOAD_DEREF", "LOAD_GLOBAL")) and type(each.argval) is str
        chain = [each.opname == "LOAD_GLOBAL", each.argval] if is_variable else []
