"""Parses the errors with which the compiler and `torch.export` fail."""

from __future__ import annotations

import enum
import re
from typing import NamedTuple

from torchglass.formats.sources import plain, without_addresses
from torchglass.formats.stacks import Stack, parse_stack

_FROM_AN_OPERATOR = re.compile(r"""got (\w+)\((['"])(.*?)\2\)\s*(?:\n|$)""", re.DOTALL)
_FROM_A_BACKEND = re.compile(r"backend='(.*?)' raised:\s*")
_LOWERED = re.compile(r"\n +target: (\w+\.\w+\.\w+)\n(?s:.*)")
_MISFIT = re.compile(r"reduction dim|size|shape|broadcast|dtype|dimension|device|out of (range|bounds)", re.IGNORECASE)
_EXECUTING = re.compile(r"While executing %.*?\[target=(?:[\w.]*\.)?(\w+)\]")


class Fault(enum.Enum):
    """The errors that have a known meaning. The group of each pattern is the `subject`."""

    NO_FAKE = (
        r"no fake impl registered for <CustomOpDef\((.*?)\)>|(\S+): attempted to run this operator with Meta tensors"
        r"|unsupported operator: (\S+)|Operator `(\S+)` does not support running with fake"
    )
    NO_DERIVATIVE = r"derivative for '?([\w:.]+)'? is not implemented"
    NO_AUTOGRAD_FORMULA = r"backward through (\S+) but no autograd formula"
    SAVED_VALUE_CHANGED = r"(?s)modified by an inplace operation(?:.*?output \d+ of ([A-Za-z]+?)(?:Backward\d*)?,)?"
    DOUBLE_BACKWARD = r"does not currently support double backward"
    DONATED_BUFFERS = r"donated buffers which requires create_graph=False"
    SECOND_BACKWARD = r"Trying to backward through the graph a second time"
    DATA_DEPENDENT = r"Could not guard on data-dependent expression (.*?) \(unhinted"
    DATA_DEPENDENT_NUMBER = r"Could not extract specialized integer from data-dependent expression (.*?) \(unhinted"
    CONSTRAINT = r"Constraints violated \((.*?)\)!"
    FORBIDDEN_RECOMPILE = r"Detected recompile when torch.compile stance is 'fail_on_recompile'"
    NO_CXX = r"InvalidCxxCompiler|No working C\+\+ compiler"
    DEAD_WORKER = r"BrokenProcessPool|compilation subprocess exited unexpectedly|SubprocPool.*(?:died|closed)"
    OTHER = r""


class ErrorText(NamedTuple):
    fault: Fault
    subject: str
    """An operator, a condition, or the names of dimensions."""
    brief: str
    """The innermost exception with its first paragraph, without what the compiler wrapped it in."""
    stack: Stack
    """The calls that the message quotes."""
    constant: str = ""
    """The value at which the code fixes a size that was declared dynamic."""
    suggestion: str = ""
    """PyTorch's own, for the declared sizes."""
    reasons: tuple[str, ...] = ()
    """The guards that failed, where a recompile is forbidden."""
    is_a_misfit: bool = False
    """Whether the operands of an operation do not fit each other, in constant sizes, dtypes or devices."""


def failed_operator(message: str) -> str | None:
    """Return the operator that a backend raised on. For a call of Dynamo's graph, that is a guess by its name."""
    if lowered := _LOWERED.search(message):
        return lowered[1]
    return f"aten.{executing[1]}.default" if (executing := _EXECUTING.search(message)) else None


def parse_error(kind: str, message: str) -> ErrorText:
    text = without_addresses(message[:20_000])
    fault, match = next((each, found) for each in Fault if (found := re.search(each.value, f"{kind}: {text}")))
    if raised := _FROM_AN_OPERATOR.search(text):
        brief = f"{raised[1]}: {raised[3]}"
    else:
        inner = _FROM_A_BACKEND.split(text)
        brief = (inner[-1] if len(inner) > 1 or kind == "InductorError" else f"{kind}: {text}").partition("\n\n")[0]
    brief = _LOWERED.sub(r" (in \1)", brief)  # Its operands follow, as pages of Inductor's IR.
    subject = next(filter(None, match.groups()), "")
    brief = " ".join(plain(brief).split())
    return ErrorText(
        fault,
        plain(subject),
        brief,
        parse_stack(re.sub(r'(?m)^ +File "', '  File "', text)),
        "".join(re.findall(r"specialized it to be a constant \((\d+)\)", text)[:1]),
        " ".join(plain(text.partition("Suggested fixes:")[2].partition("\n\n")[0]).split()),
        tuple(re.findall(r"(?m)^\s*- (.*)", text)) if fault is Fault.FORBIDDEN_RECOMPILE else (),
        bool(_MISFIT.search(brief)) and not re.search(r"\b[su]\d+\b|symbolic|[Ff]ake", brief),
    )
