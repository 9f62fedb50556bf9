"""What a variant was compiled for, read from its guards."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import NamedTuple

from torchglass.dump import events
from torchglass.dump.events import Place, Stack
from torchglass.dump.history import Compile
from torchglass.dump.spelling import plain


class Subject(NamedTuple):
    """A thing that a guard depends on."""

    name: str
    """As the user would write it. For global state, its name in words."""
    aspect: str = "value"
    """Or size, stride, rank, dtype, device, requires_grad, length, keys, type, identity, presence, aliasing, state,
    backend or condition."""
    position: int | None = None
    """Of a dimension or a key."""

    def __str__(self) -> str:
        return _SPELLINGS.get(self.aspect, "{0}").format(self.name, self.position)

    @property
    def of_any_item(self) -> Subject:
        """`layers[0].n` and `layers[1].n` are one cause."""
        return self._replace(name=re.sub(r"\[\d+\]", "[]", self.name))


class Fact(NamedTuple):
    value: str
    place: Place | None = None
    exact: bool = True
    """False for a dynamic size, whose value is only the one that it had at the time."""
    address: str = ""
    """Tells apart objects that are described alike. It is never shown."""


_SPELLINGS = {
    "size": "{0}.size({1})",
    "stride": "{0}.stride({1})",
    "rank": "{0}.dim()",
    "dtype": "{0}.dtype",
    "device": "{0}.device",
    "requires_grad": "{0}.requires_grad",
    "length": "len({0})",
    "keys": "the keys of {0}",
    "type": "type({0})",
}
LOOKUP = r"""[^\W\d](?:[\w.]|\[(?:'[^']*'|"[^"]*"|[^\[\]])*\]|\((?:[^() ]|\([^() ]*\))*\))*"""
"""An expression such as `self.layers[0].sizes['a b']` or `list(d)[0]`."""
_COMPARISON = re.compile(rf"({LOOKUP}) (==|is not|is) (.*)")
_TENSOR = re.compile(
    r"check_tensor\((.*), \w+, DispatchKeySet\((\w+).*?\), torch\.(\w+), device=(\w+), "
    r"requires_grad=(\w+), size=\[(.*?)\], stride=\[(.*?)\]"
)
_IDENTITY = re.compile(r"___check_(obj|type)_id\((.*), (\d+)\)(?:, type=<\w+ '(.*)'>)?")
_ATTRIBUTE = re.compile(r"(not )?hasattr\((.*), '(\w+)'\)(?: == (True|False))?$")
_KEY = re.compile(r"(not )?___(?:dict|set)_contains\(('[^']*'|[^,]*), (.*)\)$")
_DTYPES = {5: "float16", 6: "float32", 7: "float64", 15: "bfloat16"}
_STATES = {
    "grad_mode": "grad mode",
    "default_dtype": "the default dtype",
    "num_threads": "the number of threads",
    "deterministic_algorithms": "deterministic mode",
    "torch_function": "__torch_function__ handling",
}


def subject_of(expression: str) -> Subject:
    """`expression` is in Dynamo's spelling."""
    name = re.sub(r"^(len\()?kwargs\['(\w+)'\]", r"\1\2", plain(expression))
    name = re.sub(r"___from_numpy\(([^()]*)\)", r"\1", name)
    if match := re.fullmatch(r"(.*)\.(size|stride)\(\)\[(\d{1,4})\]", name):
        return Subject(match[1], match[2], int(match[3]))
    if match := re.fullmatch(r"(?:len|___tuple_iterator_len)\((.*)\)", name):
        return Subject(match[1], "length")
    if match := re.fullmatch(r"(?:list|set)\((.*?)(?:\.keys\(\))?\)(\[\d+\])?", name):
        return Subject(match[1], "keys", int(match[2][1:-1]) if match[2] else None)
    return Subject(name)


def state(name: str) -> Subject:
    """`name` is PyTorch's for a part of the global state."""
    return Subject("autocast" if name.startswith("autocast") else _STATES.get(name, name), "state")


def facts(compile: Compile) -> dict[Subject, Fact]:
    known: dict[Subject, Fact] = {}
    for shape in compile.of(events.Shape):
        if shape.what == "create_symbol":
            value = str(shape.details.get("val"))
            known[subject_of(str(shape.details.get("source")))] = Fact(value, _last(shape.stack), exact=False)
    for guards in compile.of(events.Guards):
        places: dict[int | None, Place] = dict(enumerate(guards.places))
        for guard in guards.guards:
            place = places.get(guard.place)
            for subject, fact in in_condition(guard.text):
                # A guard on a symbol may equate it with another, and that is no value.
                if subject not in known or (not known[subject].exact and fact.value == known[subject].value):
                    known[subject] = fact._replace(place=place)
    return known


def _last(stack: Stack) -> Place | None:
    return stack[-1] if stack else None


def in_condition(condition: str) -> Iterator[tuple[Subject, Fact]]:
    """What holds if this guard passes."""
    if "'_dynamo_" in condition:
        return
    if match := _TENSOR.match(condition):
        yield from _of_tensor(subject_of(match[1]).name, *match.groups()[1:])
    elif match := _IDENTITY.match(condition):
        yield _of_identity(match[1], subject_of(match[2]).name, match[3], match[4] or "")
    elif match := _ATTRIBUTE.match(condition):
        absent = bool(match[1]) != (match[4] == "False")
        yield Subject(f"{subject_of(match[2]).name}.{match[3]}", "presence"), Fact("absent" if absent else "present")
    elif match := _KEY.match(condition):
        name = subject_of(f"{match[3]}[{match[2]}]").name
        yield (
            Subject(re.sub(r"\.__dict__\['(\w+)'\]$", r".\1", name), "presence"),
            Fact("absent" if match[1] else "present"),
        )
    elif condition.startswith("___check_global_state() against "):
        yield from _of_state(condition.partition(" against ")[2])
    elif match := re.fullmatch(rf"not ({LOOKUP})", condition):
        yield Subject(subject_of(match[1]).name, "length"), Fact("0")
    elif match := _COMPARISON.fullmatch(condition):
        if match[1] == "utils_device.CURRENT_DEVICE":
            yield state("the default device"), Fact(match[3])
        elif match[2] == "==" or match[3] == "None":
            yield subject_of(match[1]), Fact("not None" if match[2] == "is not" else match[3])


def _of_tensor(
    name: str, backend: str, dtype: str, index: str, requires_grad: str, sizes: str, strides: str
) -> Iterator[tuple[Subject, Fact]]:
    yield Subject(name, "type"), Fact("Tensor")
    yield Subject(name, "dtype"), Fact(dtype)
    yield Subject(name, "device"), Fact(backend.lower() + ("" if index == "None" else f":{index}"))
    yield Subject(name, "requires_grad"), Fact(requires_grad)
    yield Subject(name, "rank"), Fact(str(len(sizes.split())))
    for aspect, numbers in (("size", sizes), ("stride", strides)):
        for dimension, number in enumerate(numbers.split(", ")):
            if number.isdigit():
                yield Subject(name, aspect, dimension), Fact(number)


def _of_identity(check: str, name: str, address: str, kind: str) -> tuple[Subject, Fact]:
    kind = kind.rpartition(".")[2]
    if check == "type":
        return Subject(name, "type"), Fact(kind, address="" if kind == "Tensor" else address)
    if name.endswith(".__code__") or "function" in kind:
        name, kind = name.removesuffix(".__code__"), "function"
    return Subject(name, "identity"), Fact(kind, address=address)


def _of_state(text: str) -> Iterator[tuple[Subject, Fact]]:
    try:
        settings = dict(json.loads(text))
        autocast = settings.pop("autocast_state", {})
        pairs = zip(autocast.get("dtype", ()), autocast.get("enabled", ()), strict=False)
        dtypes = [_DTYPES.get(dtype, "on") for dtype, enabled in pairs if enabled]
        settings["autocast"] = " and ".join(dtypes) or False
        settings["default_dtype"] = _DTYPES.get(settings.get("default_dtype", 0), "another")
    except (ValueError, TypeError, AttributeError):
        return
    for name, value in settings.items():
        yield state(name), Fact(("off", "on")[value] if isinstance(value, bool) else str(value))


def differences(old: dict[Subject, Fact], new: dict[Subject, Fact]) -> list[Subject]:
    """The subjects on which the old variant could not serve the new one's call. Strides follow from sizes."""
    return [
        subject
        for subject, fact in old.items()
        if (other := new.get(subject))
        and fact.exact
        and subject.aspect != "stride"
        and (fact.value != other.value or ("" not in (fact.address, other.address) and fact.address != other.address))
    ]
