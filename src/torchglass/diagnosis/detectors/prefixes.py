"""Finds names that miss because of the prefix that a compiled module puts before them."""

from __future__ import annotations

from collections.abc import Iterator

from torchglass.diagnosis.findings import Finding, finding_for
from torchglass.dump.events import NamesTaken
from torchglass.formats.stacks import nearest_of_user
from torchglass.rules.context import Context
from torchglass.rules.mismatch import prefixed_names


def findings(context: Context) -> Iterator[Finding]:
    for event in context.history.of(NamesTaken):
        # Most programs that take such names do no harm with them.
        if advice := prefixed_names.advise(event, context):
            place, advice = nearest_of_user(event.stack), advice._replace(rule="prefixed-names")
            yield finding_for(context, advice, place, None, advice.meaning, cause=event.method, compiles=())
