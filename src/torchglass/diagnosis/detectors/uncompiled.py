"""Finds what the program asked to have compiled, and then ran without the compiler."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

from torchglass.diagnosis.findings import Finding, finding_for
from torchglass.dump.events import Wrapped
from torchglass.dump.text import count
from torchglass.formats.files import is_library
from torchglass.formats.stacks import nearest_of_user
from torchglass.rules.context import Context
from torchglass.rules.not_compiled import Uncompiled, part_called_directly


def findings(context: Context) -> Iterator[Finding]:
    history = context.history
    used = {event.stack[-1:] for event in history.wrappers.values() if event.was_used}
    has_failed = history.end is None or history.end.error not in (None, "SystemExit")
    compiling = {each.started.wrapper for each in history.compiles.values() if each.started}
    by_line: dict[object, Wrapped] = {}
    for event in history.wrappers.values():
        # A line that wraps many things, of which some are used, has done its job.
        is_unused = not (event.was_used or has_failed or event.stack[-1:] in used)
        is_skipped = event.has_only_torchs_code and bool(event.first_call) and event.id not in compiling
        if event.dispatch_modes or is_skipped or (is_unused and event.stack and not is_library(event.stack[-1].file)):
            by_line.setdefault(event.stack[-1:], event)
    for event in by_line.values():
        place = nearest_of_user(event.first_call if event.dispatch_modes else event.stack)
        advice = context.advise("not_compiled", Uncompiled(event, context.site(place)))
        name = event.function.function
        summary = f"{name} was never compiled: {advice.meaning}"
        yield finding_for(context, advice, place, name, summary, cause=advice.rule, compiles=())
    for event in {
        each.stack[-1:]: each for each in history.wrappers.values() if each.id in compiling and each.stack
    }.values():
        site = context.site(event.stack[-1])
        for direct in (
            itertools.islice(part_called_directly.direct_calls(event, site, context), 1) if site.is_own else ()
        ):
            advice, name = context.advise("not_compiled", Uncompiled(event, site, direct)), event.function.function
            yield finding_for(context, advice, direct.place, name, advice.meaning, cause=advice.rule, compiles=())
    for stance in history.sent_to_eager:
        place = nearest_of_user(stance.stack)
        advice = context.advise("not_compiled", Uncompiled(stance, context.site(place)))
        summary = f"{count(stance.calls, 'call')} of compiled code ran eagerly, {advice.meaning}"
        yield finding_for(context, advice, place, None, summary, cause=stance.stance, compiles=(), count=stance.calls)
