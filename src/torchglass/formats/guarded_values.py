"""Says what guards and their failures mean: which value each is about, and what that value was."""

from __future__ import annotations

import contextlib
import keyword
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from torchglass.formats import guards
from torchglass.formats.guard_failures import GuardFailure, Message
from torchglass.formats.sources import LOOKUP, plain, without_addresses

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
    "offset": "{0}.storage_offset()",
    "dispatch": "the dispatch keys of {0}",
}
_STATES = {
    "grad_mode": "grad mode",
    "default_dtype": "the default dtype",
    "num_threads": "the number of threads",
    "deterministic_algorithms": "deterministic mode",
    "torch_function": "__torch_function__ handling",
}
_DTYPES_BY_NUMBER = {5: "float16", 6: "float32", 7: "float64", 15: "bfloat16"}
_DTYPES_BY_CPP_NAME = {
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
_SIZE = re.compile(rf"{LOOKUP}?\.(?:(?:size|stride)\(\)\[\d+\]|storage_offset\(\))")
_BOUNDED = re.compile(rf"{LOOKUP}(?= [<>%!]|$)")
_CONSTANT = r"(?:[-+*/%() ]|[\d.]|(?<=\d)e(?=[-+\d]))*"
_ARITHMETIC = re.compile(rf"{_CONSTANT}({LOOKUP}){_CONSTANT} == -?\d[\d.e+-]*")
_SAME_OBJECT = re.compile(rf"({LOOKUP}) is (?!None$|not )({LOOKUP})$")


class GuardedValue(NamedTuple):
    """A thing that a guard depends on."""

    name: str
    """As the user would write it. For global state, its name in words."""
    aspect: str = "value"
    """Or, of a tensor: size, stride, offset, rank, dtype, device, requires_grad, inference, dispatch or placements.
    Or: length, keys, type, identity, presence, aliasing, state or backend. "condition" marks a guard whose meaning is
    not known, and `name` is then its text."""
    position: int | None = None
    """Of a dimension or a key."""

    def __str__(self) -> str:
        return _SPELLINGS.get(self.aspect, "{0}").format(self.name, self.position)

    @property
    def of_any_item(self) -> GuardedValue:
        """The same without its indices, since `layers[0].n` and `layers[1].n` are one cause."""
        return self._replace(name=re.sub(r"\[\d+\]", "[]", self.name))


NO_REASON = GuardedValue("PyTorch gave no reason", "condition")


class ValueChange(NamedTuple):
    """What a failed guard shows. A value that Dynamo does not state is None."""

    value: GuardedValue
    old: str | None = None
    new: str | None = None
    bound: str = ""
    """For a guard on a symbol that is more than an equality, its text."""


Requirement = tuple[GuardedValue, str, str]
"""A value, what it must be, and an address that tells apart objects that are described alike."""


def guarded_value(source: str) -> GuardedValue:
    """Return the value that an expression in Dynamo's spelling stands for."""
    name = re.sub(r"^(len\()?kwargs\['(\w+)'\]", r"\1\2", plain(source))
    name = re.sub(r"___from_numpy\(([^()]*)\)", r"\1", name)
    if match := re.fullmatch(r"(.*)\.(size|stride)\(\)\[(\d{1,4})\]", name):
        return GuardedValue(match[1], match[2], int(match[3]))
    if name.endswith(".storage_offset()"):
        return GuardedValue(name.removesuffix(".storage_offset()"), "offset")
    if match := re.fullmatch(r"(?:len|___tuple_iterator_len)\((.*)\)", name):
        return GuardedValue(match[1], "length")
    if match := re.fullmatch(r"(?:list|set)\((.*?)(?:\.keys\(\))?\)(\[\d{1,9}\])?", name):
        return GuardedValue(match[1], "keys", int(match[2][1:-1]) if match[2] else None)
    return GuardedValue(name)


def _aspect(source: str, aspect: str, position: int | None = None) -> GuardedValue:
    return GuardedValue(guarded_value(source).name.removesuffix(".__code__"), aspect, position)


def _state(name: str) -> GuardedValue:
    return GuardedValue("autocast" if name.startswith("autocast") else _STATES.get(name, name), "state")


def requirements(guard: str) -> Iterator[Requirement]:
    """Yield what holds if a guard passes."""
    match None if "'_dynamo_" in guard else guards.parse_guard(guard):
        case guards.TensorGuard(source, kind, dtype, device, requires_grad, sizes, strides):
            name = guarded_value(source).name
            if "___from_numpy(" in source:
                kind = "numpy.ndarray" if sizes else f"numpy.{dtype}"
            qualities = {"type": kind, "dtype": dtype, "device": device, "requires_grad": requires_grad}
            for aspect, quality in {**qualities, "rank": str(len(sizes))}.items():
                yield GuardedValue(name, aspect), quality, ""
            for aspect, numbers in (("size", sizes), ("stride", strides)):
                yield from (
                    (GuardedValue(name, aspect, n), each, "") for n, each in enumerate(numbers) if each.isdigit()
                )
        case guards.IdentityGuard(source, of_type, address, kind):
            kind = kind.rpartition(".")[2]
            if of_type:
                yield _aspect(source, "type"), kind, "" if kind in ("Tensor", "Parameter") else address
            else:
                is_function = source.endswith(".__code__") or "function" in kind
                yield _aspect(source, "identity"), "function" if is_function else kind, address
        case guards.MemberGuard(source, member, is_attribute, is_present):
            name = (
                f"{guarded_value(source).name}.{member}" if is_attribute else guarded_value(f"{source}[{member}]").name
            )
            name = re.sub(r"\.__dict__\['(\w+)'\]$", r".\1", name)
            yield GuardedValue(name, "presence"), "present" if is_present else "absent", ""
        case guards.GlobalStateGuard(settings):
            with contextlib.suppress(TypeError, AttributeError):  # Its JSON has another form than we know.
                yield from _of_global_state(settings)
        case guards.EmptyGuard(source):
            yield _aspect(source, "length"), "0", ""
        case guards.ComparisonGuard("utils_device.CURRENT_DEVICE", _, value):
            yield _state("the default device"), value, ""
        case guards.ComparisonGuard(source, operator, value) if operator == "==" or value == "None":
            yield (
                guarded_value(source),
                "not None" if operator == "is not" else plain(value) if value[:1] not in "'\"" else value,
                "",
            )


def _of_global_state(settings: dict[str, Any]) -> Iterator[Requirement]:
    autocast = settings.pop("autocast_state", {})
    pairs = zip(autocast.get("dtype", ()), autocast.get("enabled", ()), strict=False)
    settings["autocast"] = " and ".join(_DTYPES_BY_NUMBER.get(dtype, "on") for dtype, on in pairs if on) or False
    settings["default_dtype"] = _DTYPES_BY_NUMBER.get(settings.get("default_dtype", 0), "another")
    for name, value in settings.items():
        yield _state(name), ("on" if value else "off") if isinstance(value, bool) else str(value), ""


def sources_in(failure: GuardFailure) -> list[str]:
    """List the values that a failed guard read, in Dynamo's spelling. Of a size, that is its tensor."""
    text = failure.source if failure.message else re.sub(r"\b___\w+\(|\b(?:len|list|set|hasattr)\(", " (", failure.text)
    found = re.findall(LOOKUP, re.sub(r"""(?<!\[)(?:'[^']*'|"[^"]*")(?!\])|<[a-z].*""", "", text))
    names = (re.sub(r"\.\w+\(.*", "", each) for each in found[:3])
    return [name for name in names if not keyword.iskeyword(name) and "(" not in name]


def change_in(failure: GuardFailure) -> ValueChange:
    source, old = failure.source, failure.old
    match failure.message:
        case Message.TENSOR:
            return _of_tensor(source, failure.quality, failure.dimension, old, failure.new)
        case Message.REQUIRES_GRAD:
            return ValueChange(_aspect(source, "requires_grad"), str(old == "1"), str(old != "1"))
        case Message.GLOBAL_STATE:
            return ValueChange(_state(failure.quality.partition(" ")[0] or "the global state"))
        case Message.MODES:
            return ValueChange(_state("the active torch function modes"))
        case Message.NOT_A_TENSOR:
            kind = failure.new if failure.new.startswith("numpy.") else failure.new.rpartition(".")[2]
            return ValueChange(_aspect(source, "type"), new="None" if kind == "NoneType" else kind or None)
        case Message.DTENSOR:
            return ValueChange(_aspect(source or "a DTensor", "placements"))
        case Message.NO_REASON:
            return ValueChange(NO_REASON)
        case Message.LENGTH:
            return ValueChange(_aspect(source, "length"), old)
        case Message.MISSING:
            return ValueChange(_aspect(source, "presence"), "present", "absent")
        case Message.UNREACHABLE | Message.FREED:
            return ValueChange(_aspect(source, "identity"))
        case Message.DUPLICATE_TENSORS:
            names = " and ".join(map(plain, re.findall(LOOKUP, source)[:3])) or "two arguments"
            return ValueChange(GuardedValue(names, "aliasing"), "distinct tensors", "one tensor")
        case Message.BACKEND:
            backends = (re.sub(r"^_TorchCompile\w*Wrapper", "", without_addresses(each)) for each in (old, failure.new))
            return ValueChange(GuardedValue("the backend", "backend"), next(backends) or None, next(backends) or None)
    return _of_guard(failure.text)


def _of_guard(guard: str) -> ValueChange:
    if pair := _SAME_OBJECT.match(guard):
        both = GuardedValue(f"{plain(pair[1])} and {plain(pair[2])}", "aliasing")
        return ValueChange(both, "one object", "distinct objects")
    for value, required, _ in requirements(guard):
        if value.aspect == "presence":
            return ValueChange(value, required, "absent" if required == "present" else "present")
        if value.aspect not in ("size", "stride", "offset") or required.isdigit():
            return ValueChange(value, required or None, {"True": "False", "False": "True"}.get(required))
    readable = without_addresses(plain(guard))
    if symbol := _SIZE.search(guard) or (_BOUNDED.search(guard) if " <" in guard else None):
        return ValueChange(guarded_value(symbol[0]), bound=re.sub(r"\.size\(\)\[(\d+)\]", r".size(\1)", readable))
    if (number := _ARITHMETIC.fullmatch(guard)) and "(" not in number[1]:  # As in `(8.0 + self.count) == 24.0`.
        return ValueChange(guarded_value(number[1]))
    return ValueChange(GuardedValue(readable, "condition"))


def _of_tensor(source: str, quality: str, dimension: int | None, old: str, new: str) -> ValueChange:
    if dimension is not None:
        return ValueChange(_aspect(source, quality, dimension), old, new)
    if quality == "dtype":
        old, new = (_DTYPES_BY_CPP_NAME.get(name, name.lower()) for name in (old, new))
        return ValueChange(_aspect(source, quality), old, new)
    if quality != "dispatch key set":
        return ValueChange(_aspect(source, "rank" if quality == "rank" else "device"), old, new)
    before, after = (re.findall(r"\w+", keys)[1:] or [""] for keys in (old, new))
    if before[0] != after[0]:
        return ValueChange(_aspect(source, "device"), before[0].lower(), after[0].lower())
    changed = " ".join(sorted({*before} ^ {*after}))
    if "Autocast" in changed:
        return ValueChange(_state("autocast"), *(("on", "off") if "Autocast" in old else ("off", "on")))
    if "Autograd" in changed or "ADInplaceOrView" in changed:
        # The keys are those of the tensor under the mode of the call, so either may be what changed.
        return ValueChange(
            _aspect(source, "inference"), *(("off", "on") if len(before) > len(after) else ("on", "off"))
        )
    return ValueChange(_aspect(source, "dispatch"), *(" and ".join(keys) for keys in (before, after)))
