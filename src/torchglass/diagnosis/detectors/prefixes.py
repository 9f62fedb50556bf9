"""Finds names that miss because of the prefix that a compiled module puts before them."""

from __future__ import annotations

from collections.abc import Iterator

from torchglass.diagnosis.findings import Finding, finding_for
from torchglass.dump.events import NamesTaken
from torchglass.formats.global_names import PREFIX
from torchglass.formats.stacks import nearest_of_user
from torchglass.rules.context import Context
from torchglass.rules.mismatch import prefixed_names


def findings(context: Context) -> Iterator[Finding]:
    raised = context.history.raised
    has_refused = (
        raised and PREFIX in raised.message and any(each.function == "load_state_dict" for each in raised.stack)
    )
    refused = [NamesTaken("load_state_dict", raised.stack)] if raised and has_refused else []
    for event in (*context.history.of(NamesTaken), *refused):
        # Most programs that take such names do no harm with them.
        if advice := prefixed_names.advise(event, context):
            place, advice = nearest_of_user(event.stack), advice._replace(rule="prefixed-names")
            yield finding_for(context, advice, place, None, advice.meaning, cause=event.method, compiles=())
