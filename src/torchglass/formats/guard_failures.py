"""Parses Dynamo's account of why a call could not use an earlier variant."""

from __future__ import annotations

import enum
import re
from typing import Any, NamedTuple

from torchglass.formats import compile_ids
from torchglass.formats.guard_trees import split_comment
from torchglass.formats.guards import OtherGuard, parse_guard
from torchglass.formats.stacks import Stack, parse_stack

ZERO_OR_ONE = "0/1 specialization"
_LABELLED = re.compile(rf"(?:({compile_ids.PATTERN}):(?: |$))?(.*)", re.DOTALL)


class Message(enum.Enum):
    """The sentences that Dynamo writes in place of a guard. Their groups are the fields of `GuardFailure`."""

    TENSOR = (
        r"tensor '(?P<source>.*)' (?P<quality>[\w ]+) mismatch(?: at index (?P<index>\d{1,4}))?\. "
        r"expected (?P<old>.*?), actual (?P<new>.*?)(?:\. .*)?$"
    )
    REQUIRES_GRAD = r"tensor '(?P<source>.*)' requires_grad mismatch\. expected requires_grad=(?P<old>\d)"
    GLOBAL_STATE = r"GLOBAL_STATE changed: *(?P<quality>.*)|___check_global_state\(\)$"
    MODES = r"___check_torch_function_mode_stack"
    NOT_A_TENSOR = r"expected type of '(?P<source>.*?)' to be (?:.* but found <class '(?P<new>.*)'>)?"
    LENGTH = r"len\((?P<source>.*)\) != (?P<old>\d+)$"
    MISSING = r"(?:KeyError on|IndexError on|getattr failed on source) (?P<source>.*)"
    UNREACHABLE = r"\w+GuardAccessor: .* on (?P<source>\S+)$"
    FREED = r"Cache line invalidated because (?P<source>.*) got deallocated"
    DUPLICATE_TENSORS = r"Duplicate tensors? found:?(?P<source>.*)"
    DTENSOR = r"_+dtensor_spec_\d+|___check_metadata_\w+\((?P<source>.*)\)"
    BACKEND = r"BACKEND_MATCH(?:.*Cached backend: (?P<old>.*?)\. New backend: (?P<new>.*?)\. If )?"
    NO_REASON = r"$"


class GuardFailure(NamedTuple):
    """What Dynamo does not state is empty."""

    variant: str
    """The compile id of the variant that was turned down."""
    text: str
    """The message or, if `message` is None, the guard that failed."""
    remark: str
    stack: Stack
    message: Message | None = None
    source: str = ""
    quality: str = ""
    """What differs: of a tensor, such as "dtype"; or the parts of the global state, with spaces between them."""
    dimension: int | None = None
    old: str = ""
    new: str = ""

    @property
    def is_of_equal_sizes(self) -> bool:
        """Whether two sizes shared a symbol because they were equal in the first call."""
        return "duck sizing" in self.remark

    @property
    def is_of_zero_or_one(self) -> bool:
        return ZERO_OR_ONE in self.remark

    @property
    def is_of_a_parameter(self) -> bool:
        return "on a parameter" in self.text

    @property
    def is_understood(self) -> bool:
        return bool(self.message) or not isinstance(guard := parse_guard(self.text), OtherGuard) or guard.is_understood


def parse_guard_failure(reason: str) -> GuardFailure:
    variant, text = _LABELLED.findall(reason.strip())[0]
    first, _, rest = text.partition("\n")
    failure = GuardFailure(variant, *split_comment(first), parse_stack(rest))
    for message in Message:
        if match := re.match(message.value, failure.text):
            fields: dict[str, Any] = match.groupdict("")
            index = fields.pop("index", "")
            return failure._replace(message=message, dimension=int(index) if index else None, **fields)
    return failure
