"""Describes where a compile failed, and the exception that ended a program if it came through the compiler."""

from __future__ import annotations

import dataclasses
import re
import sys
import traceback

from torchglass.dump import events
from torchglass.dump.source_files import source_line
from torchglass.dynamo import stack
from torchglass.dynamo.private import is_the_programs
from torchglass.dynamo.resume_lines import true_stack
from torchglass.formats.files import is_standard, is_torch
from torchglass.formats.global_names import PREFIX
from torchglass.formats.stacks import Place, Stack, absolute

_COMPILER = re.compile(r"[/\\](_dynamo|_functorch|_inductor|_?export|_subclasses|fx)[/\\]|^<eval_with_key>")
_LONGEST_MESSAGE = 20_000


def raised_event(error: BaseException | None) -> events.Raised | None:
    if not isinstance(error, Exception):
        return None
    frames = [(frame.f_code, line) for frame, line in traceback.walk_tb(error.__traceback__)]
    is_the_compilers = any(is_torch(code.co_filename) and _COMPILER.search(code.co_filename) for code, _ in frames)
    if not (is_the_compilers or any(type(each) is str and PREFIX in each for each in error.args)):
        return None
    places = (Place(absolute(c.co_filename), n, c.co_name, source_line(c.co_filename, n)) for c, n in frames[-200:])
    # The program's own exception, or its objects among the arguments, would run its code to be printed.
    is_inert = not is_the_programs(error) and not any(map(is_the_programs, error.args))
    message = str(error) if is_inert else " ".join(each for each in error.args if type(each) is str)
    return events.Raised(type(error).__name__, message[:_LONGEST_MESSAGE], tuple(places))


def being_traced() -> Stack:
    """Return the calls that Dynamo was tracing when it met the exception that is on its way out."""
    error = sys.exc_info()[1]
    calls = (vars(error).get("real_stack") or ()) if error else ()
    return true_stack(
        tuple(Place(absolute(call.filename), call.lineno or 0, call.name, call.line or "") for call in calls)
    )


def program_stack() -> Stack:
    calls = (place for place in stack.places() if not is_standard(place.file))
    return tuple(dataclasses.replace(call, code=source_line(call.file, call.line)) for call in calls)
