"""Parses Dynamo's reasons for a graph break, and the record in which it reports one."""

from __future__ import annotations

import enum
import re
from typing import NamedTuple

from torchglass.formats.sources import without_addresses
from torchglass.formats.stacks import Place, Stack, absolute, parse_stack

_PLACE = re.compile(r"Graph break in user code at (.*):(\d{1,9})")
_TITLE = re.compile(r"^(?:Graph Break Reason: )?(.+)\n\s+Explanation:", re.MULTILINE)
_EXPLANATION = re.compile(r"Explanation: (.*?)(?:\. |\.?$)", re.MULTILINE)
_SPECIFIC_HINT = re.compile(
    r"^\s*Hint: (?!.*(?:(?:report|file) an issue|is fundamental|is likely to be|may be caused|may be possible"
    r"|Avoid (?:calling|using) the|dont_skip_tracing|Your code may result))(.*)",
    re.MULTILINE | re.IGNORECASE,
)
_NUMBER = re.compile(r"/gb(\d{4})\.html")
_UNDECIDED = re.compile(
    r"(?m)(?:^|(?<=_check\*\(\)\. ))(Could not (?:guard on|extract specialized integer from) data-dependent expression)"
    r".*?(?= \(unhinted|$)"
)
_DELAYED = re.compile(r"a graph break should occur when calling .*?Reason: (.*)")
_FROM_A_BACKEND = re.compile(r"Backend compiler `.*?` failed with (\S*)")
_CONTEXT = re.compile(r"Developer debug context: ?(.*)")
_SUBJECT = re.compile(
    r"(?:Operator `|failed with )aten\._?([a-z_]+)"
    r"|numpy function <(?:built-in |bound )?\w+ '?([\w.]+)|Attribute '(\w+)'"
    r"|(?:builtin|operator|function|method|enter an?|breaks on) `([^`]*[^`.])\.?`"
    r"|raised exception \[?(?:ExceptionVariable\(<class ')?(\w+)"
)
_OPERANDS = {r"Tensor": "torch.Tensor", r"SymNode": "torch.SymInt", r"[(.]Generator\b": "torch._C.Generator"}
_ASIDE = re.compile(r"^\s*(?:Hint:|For more details|File \"|# File).*", re.MULTILINE)


class BreakType(enum.Enum):
    """What stopped Dynamo: the numbers in PyTorch's registry, and a pattern of the title where a release gives none."""

    ITEM = "0124", r"Tensor\.item"
    TOLIST = "0109", r"Tensor\.tolist"
    DATA_DEPENDENT_VALUE = "0033 0038", r"Data.dependent operator|Dynamic slicing|Could not guard on data-dependent"
    DATA_DEPENDENT_SHAPE = "0036 0037 0246", r"Dynamic shape operator|one_hot"
    BRANCH = (
        "0170 0035 0034 0171",
        r"Data-dependent (branching|jump|assertion)|generic_jump|Dynamic control flow|assert",
    )
    BUILTIN = "0059", r"builtin"
    SKIPPED_FUNCTION = "0007 0008 0009", r"marked as skipped|skip function"
    CLOCK = "9193", r"time function"
    METHOD = "0156", r"Unsupported method call"
    ARGUMENT = "0055 7650 0363", r"args/kwargs to proxy"
    PARAMETER = "0264", r"nn\.Parameter"
    REQUIRES_GRAD = "0125 0225 0206 8985 7324 9186", r"requires_grad|autograd\.grad"
    BACKWARD = "0123", r"Tensor\.backward"
    MODULE_HOOK = "0083", r"Module-level backwards hooks"
    GRADIENT_HOOK = "0029 0108", r"hooks require|retain_grad"
    SPARSE = "0015 0374 0277", r"sparse Tensor"
    JVP = "0144", r"custom jvp"
    SCRIPT_MODULE = "4695", r"torch\.jit\.script"
    CONTEXT_MANAGER = "0142", r"Unsupported context manager"
    EXCEPTION = "0088", r"Observed exception"
    DEEPCOPY = "4198 0179", r"copy\.deepcopy"
    NUMPY = "0294", r"numpy function"
    LOGGER = "0291", r"Logger"
    RNN = "0014", r"RNN, GRU, or LSTM"
    DISABLED = "0098 0099", r"torch\.compiler\.disable|_dynamo\.disable"
    EXPLICIT = "0025", r"graph_break\(\)"
    SIDE_EFFECT = "4413 0067 1177", r"side effect|Mutating a variable not in the current scope|mutation in HigherOrder"
    OTHER = "", r""


class BreakReason(NamedTuple):
    title: str
    """Such as "Data-dependent branching". Where the text has no title, as before torch 2.7, this is its first line."""
    explanation: str | None
    """Its first sentence. None marks a text that does not have PyTorch's present form."""
    hint: str | None
    """The first that says more than "report an issue"."""
    type: BreakType
    subject: str
    """What the explanation is about: a function, an operator such as "nonzero", an attribute or an exception."""
    context: str
    """PyTorch's "Developer debug context", which has the types of the arguments."""
    operands: frozenset[str] = frozenset()
    """The classes of those, as far as they can be inferred."""
    file: str = ""
    """The file of a function that Dynamo would not trace."""
    is_in_c: bool = False
    setting: str = ""
    """The one of Dynamo's that the hint names."""


def parse_break_reason(reason: str) -> BreakReason:
    own = reason.partition("*** While handling")[0][:10_000]
    text = _ASIDE.sub("", own)
    explanation, hint = "".join(_EXPLANATION.findall(text)[:1]), _SPECIFIC_HINT.search(own)
    title = headline(reason).partition("; then ")[0]
    context, subject = _CONTEXT.search(own), _SUBJECT.search(text.partition("Explanation:")[2] or text)
    delayed, number = _DELAYED.search(text), _NUMBER.search(own)
    # A break that waits for a call has one title and number, whatever its cause. So has one that a backend asks for.
    if delayed:
        kind = _type(delayed[1], None)
    elif undecided := _UNDECIDED.search(own):  # Its title only names the instruction.
        title, explanation, kind = undecided[1], explanation or undecided[0], BreakType.DATA_DEPENDENT_VALUE
    elif backend_failure(own) == "aten.nonzero.default":
        kind = BreakType.DATA_DEPENDENT_SHAPE
    else:
        kind = _type(title, number[1] if number else None)
    details = context[1] if context else ""
    subject = subject if "one_hot" not in title else re.search("(one_hot)", title)
    return BreakReason(
        title,
        without_addresses(explanation) or None,
        hint and hint[1].strip(),
        kind,
        next(filter(None, subject.groups())).removeprefix("<unknown module>.") if subject else "",
        without_addresses(details),
        frozenset(name for word, name in _OPERANDS.items() if re.search(word, f"{details} {title}")),
        "".join(re.findall(r"\S*/torch/\S*", details.replace("\\", "/"))[:1]),
        kind is BreakType.SKIPPED_FUNCTION and "builtin" in explanation,
        "".join(re.findall(r"torch\._dynamo\.config\.\w+", hint[1] if hint else "")[:1]),
    )


def backend_failure(reason: str) -> str | None:
    """Return what a backend gave up on, if that is the reason. PyTorch then names the graph's end as the line."""
    return found[1].removesuffix(".") if (found := _FROM_A_BACKEND.search(reason)) else None


def is_only_a_notice(reason: str) -> bool:
    """Whether the text only announces a break, whose reason comes later."""
    return reason.startswith("WON'T CONVERT ")


def _type(title: str, number: str | None) -> BreakType:
    by_number = (each for each in BreakType if number in each.value[0].split())
    by_title = (each for each in BreakType if number is None and re.search(each.value[1], title, re.IGNORECASE))
    return next(by_number, None) or next(by_title, BreakType.OTHER)


def headline(reason: str) -> str:
    """Return the title of a reason, followed by the titles of any failures that it led to."""
    return "; then ".join(dict.fromkeys(_TITLE.findall(reason))) or reason.strip().partition("\n")[0]


def parse_break_record(payload: str) -> tuple[str, Place | None, Stack]:
    """Return the reason, the line that broke the graph, and the calls that led there."""
    text = payload.partition("\nTraceback (most recent call last):")[0]  # That one is of Dynamo's own code.
    explanation, _, traceback = text.partition("\nUser code traceback:")
    stack = parse_stack(traceback or text)
    place = stack[-1] if stack else None
    if match := _PLACE.match(text):
        named = Place(absolute(match[1]), int(match[2]))
        place = next((at for at in reversed(stack) if (at.file, at.line) == (named.file, named.line)), named)
    return (explanation.partition("Graph Break Reason: ")[2] or explanation).strip(), place, stack
