"""Asks a rule for one of its edits at a line, without running the program."""

import ast
import time

from torchglass.dump import events
from torchglass.dump.facts import TENSOR, Value
from torchglass.dump.history import History
from torchglass.fixing.files import Files, text_of
from torchglass.formats.breaks import parse_break_reason
from torchglass.formats.guarded_values import GuardedValue
from torchglass.formats.stacks import Place
from torchglass.report.edit_diffs import edited_text
from torchglass.rules.context import Context
from torchglass.rules.graph_break import Break
from torchglass.rules.recompile import Change, Recompiles


def context_at(file, line, data=None, torch_version="2.13.0"):
    """Make the record of a function that was compiled at a line, of the file or of another version of it."""
    place = Place(str(file), line)
    record = [
        events.Start("run", 1, 0.0, versions={"torch": torch_version}),
        events.SourceText(str(file), text_of(data or file.read_bytes())),
        events.Function(0, place),
        events.Wrapped(0, Place(str(file), 0), (place,)),
        events.CompileStarted(0, "0/0", 0, None, "eager", 0.0, wrapper=0),
    ]
    return Context(History(record, whole=True)), place


def edit_for(file, line, rewrite, data=None, callers=(), tensors=(), **options):
    """`callers` are the lines through which the program came to the line, and `tensors` were seen to be tensors."""
    context, place = context_at(file, line, data, **options)
    compile, site = context.history.compiles[0], context.site(place)
    for node in ast.walk(site.function) if tensors else ():
        if isinstance(node, ast.Name) and node.id in tensors:
            node.fact = Value(TENSOR, requires_grad=True)
    if ".recompile." in rewrite.__module__:
        change = Change(compile, None, None, (), (), False, {}, {}, {})
        found = Recompiles(
            GuardedValue("self.n"), [change], "f", context.compile_call(compile), site, is_attribute=True
        )
    else:
        stack = (*(Place(str(file), each) for each in callers), place)
        found = Break(parse_break_reason("Data-dependent branching"), site, stack, compile)
    return next(rewrite(found, context), None)


def rewritten(file, rewrite, **options):
    """Return the first edit for the line marked `# here`, and the file's bytes with it."""
    (line,) = (number for number, text in enumerate(file.read_bytes().splitlines(), 1) if b"# here" in text)
    edit = edit_for(file, line, rewrite, **options)
    data = edit and Files(time.time() + 1).edited([edit])[edit.file]
    if edit and (shown := edited_text(edit)):
        assert ast.dump(ast.parse(shown)) == ast.dump(ast.parse(data)), "the report's diff is not the patch"
    return edit, data
