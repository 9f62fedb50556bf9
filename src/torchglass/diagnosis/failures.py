"""Reads Dynamo's words for a failed guard: what it was about, and the values on each side."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Callable
from dataclasses import dataclass

from torchglass.diagnosis.facts import LOOKUP, Subject, in_condition, state, subject_of
from torchglass.dump import events
from torchglass.dump.events import Stack
from torchglass.dump.guards import split_comment
from torchglass.dump.history import Compile
from torchglass.dump.spelling import plain
from torchglass.dump.trace import parse_stack

_LABELLED = re.compile(r"(?:(!?[\d/]+): )?(.*)", re.DOTALL)
_ADDRESS = re.compile(r" \(id=0x\w+\)| at 0x[0-9a-fA-F]+|, \d{9,}(?=\))")
_SIZE = re.compile(rf"{LOOKUP}?\.(?:size|stride)\(\)\[\d+\]")
_DTYPES = {
    "Float": "float32",
    "Double": "float64",
    "Half": "float16",
    "Long": "int64",
    "Int": "int32",
    "Short": "int16",
    "Char": "int8",
    "Byte": "uint8",
    "ComplexFloat": "complex64",
    "ComplexDouble": "complex128",
}


@dataclass(frozen=True)
class Failure:
    """Why a call could not use one earlier variant. A value that Dynamo does not state is None."""

    subject: Subject
    old: str | None = None
    new: str | None = None
    bound: str = ""
    """For a guard on a symbol that is more than an equality, its text."""
    variant: str = ""
    """The compile id of that variant."""
    condition: str = ""
    remark: str = ""
    stack: Stack = ()


def failures(compile: Compile) -> list[Failure]:
    """One for each earlier variant, the most recently used first."""
    return [_read(reason) for reason in compile.recompiled.reasons] if compile.recompiled else []


def failed_guard(failure: Failure, variant: Compile) -> int | None:
    """The position of the guard that failed among that variant's guards, if it can be told."""
    guards = [guard.text for each in variant.of(events.Guards) for guard in each.guards]
    condition = plain(failure.condition)
    same = (position for position, guard in enumerate(guards) if plain(guard) == condition)
    about = (position for position, guard in enumerate(guards) if failure.subject in dict(in_condition(guard)))
    fallback = {"state": "___check_global_state", "aliasing": "check_no_aliasing"}.get(failure.subject.aspect)
    alike = (position for position, guard in enumerate(guards) if fallback and guard.startswith(fallback))
    return next(same, next(about, next(alike, None)))


def _read(reason: str) -> Failure:
    variant, text = _LABELLED.findall(reason.strip())[0]
    first, _, rest = text.partition("\n")
    condition, remark = split_comment(first)
    return dataclasses.replace(
        _meaning(condition), variant=variant, condition=condition, remark=remark, stack=parse_stack(rest)
    )


def _meaning(condition: str) -> Failure:
    for pattern, read in _MESSAGES:
        if match := re.match(pattern, condition):
            return read(*match.groups())
    for subject, fact in in_condition(condition):
        if subject.aspect == "presence":
            return Failure(subject, fact.value, "absent" if fact.value == "present" else "present")
        if subject.aspect not in ("size", "stride") or fact.value.isdigit():
            return Failure(subject, fact.value or None, {"True": "False", "False": "True"}.get(fact.value))
    readable = _ADDRESS.sub("", plain(condition))
    if symbol := _SIZE.search(condition) or re.search(rf"{LOOKUP}(?= [<>%!]|$)", condition * (" <" in condition)):
        return Failure(subject_of(symbol[0]), bound=re.sub(r"\.size\(\)\[(\d+)\]", r".size(\1)", readable))
    return Failure(Subject(readable or "a guard that PyTorch did not name", "condition"))


def _about(source: str, aspect: str) -> Subject:
    return Subject(subject_of(source).name.removesuffix(".__code__"), aspect)


def _tensor(source: str, quality: str, index: str | None, old: str, new: str) -> Failure:
    if index is not None:
        return Failure(_about(source, quality)._replace(position=int(index)), old, new)
    if quality == "dtype":
        return Failure(_about(source, quality), _DTYPES.get(old, old.lower()), _DTYPES.get(new, new.lower()))
    if quality != "dispatch key set":
        return Failure(_about(source, "rank" if quality == "rank" else "device"), old, new)
    before, after = (re.findall(r"\w+", keys)[1:] or [""] for keys in (old, new))
    if before[0] != after[0]:
        return Failure(_about(source, "device"), before[0].lower(), after[0].lower())
    changed = " ".join(sorted({*before} ^ {*after}))
    if "Autocast" in changed:
        return Failure(state("autocast"), *(("on", "off") if "Autocast" in old else ("off", "on")))
    if "Autograd" in changed or "ADInplaceOrView" in changed:
        return Failure(state("inference mode"), *(("off", "on") if len(before) > len(after) else ("on", "off")))
    return Failure(Subject(f"the dispatch keys of {subject_of(source).name} ({changed})", "state"))


def _backend(old: str | None, new: str | None) -> Failure:
    before, after = (name and re.sub(r"^_TorchCompile\w*Wrapper", "", _ADDRESS.sub("", name)) for name in (old, new))
    return Failure(Subject("the backend", "backend"), before, after)


_MESSAGES: tuple[tuple[str, Callable[..., Failure]], ...] = (
    (r"tensor '(.*)' ([\w ]+) mismatch(?: at index (\d{1,4}))?\. expected (.*?), actual (.*?)(?:\. .*)?$", _tensor),
    (
        r"tensor '(.*)' requires_grad mismatch\. expected requires_grad=(\d)",
        lambda source, old: Failure(_about(source, "requires_grad"), str(old == "1"), str(old != "1")),
    ),
    (r"GLOBAL_STATE changed: *(\S*)", lambda name: Failure(state(name or "the global state"))),
    (r"___check_global_state\(\)$", lambda: Failure(state("the global state"))),
    (r"___check_torch_function_mode_stack", lambda: Failure(state("the active torch function modes"))),
    (r"expected type of '(.*?)' to be ", lambda source: Failure(_about(source, "type"), "Tensor")),
    (r"len\((.*)\) != (\d+)$", lambda source, old: Failure(_about(source, "length"), old)),
    (
        r"(?:KeyError on|IndexError on|getattr failed on source) (.*)",
        lambda source: Failure(_about(source, "presence"), "present", "absent"),
    ),
    (r"\w+GuardAccessor: .* on (\S+)$", lambda source: Failure(_about(source, "identity"))),
    (r"Cache line invalidated because (.*) got deallocated", lambda source: Failure(_about(source, "identity"))),
    (
        r"Duplicate tensors? found:?(.*)",
        lambda names: Failure(
            Subject(" and ".join(map(plain, re.findall(LOOKUP, names)[:3])) or "two arguments", "aliasing"),
            "distinct tensors",
            "one tensor",
        ),
    ),
    (
        rf"({LOOKUP}) is (?!None$|not )({LOOKUP})$",
        lambda one, other: Failure(
            Subject(f"{plain(one)} and {plain(other)}", "aliasing"), "one object", "distinct objects"
        ),
    ),
    (r"BACKEND_MATCH(?:.*Cached backend: (.*?)\. New backend: (.*?)\. If )?", _backend),
)
