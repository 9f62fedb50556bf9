"""Spells Dynamo's guards as the Python conditions that they amount to."""

from __future__ import annotations

import ast
import dataclasses
import functools
import re
from collections import Counter
from collections.abc import Container, Iterable, Mapping

from torchglass.dump.events import Guard, Guards, Place
from torchglass.dump.text import comment, count, one_line
from torchglass.formats.guards import as_expression, paraphrase
from torchglass.formats.sources import without_addresses
from torchglass.recording.sources import quote

# Guards that hold in nearly every program and would bury the rest, by what they check. The first match counts.
_BOOKKEEPING = {
    "dynamic-shape marks": r"^hasattr\(.*'_dynamo_\w+'\)|^\(?\(?getattr\(.*'_dynamo_\w+'",
    "hooks": r"\._(global_)?(forward|backward)_(pre_)?hooks|saved_tensors_hooks",
    "modes": r"^___check_torch_function_mode_stack|^utils_device\.CURRENT_DEVICE == None",
    "unpatched methods and containers": (
        r"^not ___dict_contains\('\w+', .*\.__dict__\)+$|^___check_type_id\(.*\.(_modules|_parameters|_buffers), "
    ),
    # Not a function that was passed in, or is an attribute: that may well differ on the next call.
    "unchanged functions and imports": (
        r"^___check_obj_id\((G\['__builtins_dict__|.*<class 'module'>$"
        r"|(G\[|type\(|dict\(type|.*\.(__class__|__closure__|forward)\b)"
        r".*<class '(code|type|abc\.ABCMeta|torch\._C\._TensorMeta|(builtin_)?function\w*)'>$)"
        r"|^G\[[^ ]*[.']torch(\.nn\.functional|'\])? is G\[|^G\[[^ ]*\.F is G\["
    ),
    "the closures of decorators": r"(type\(.*|G\['__import_).*\.__closure__\[",
    "default arguments": r"\.__(kw)?defaults__",
    "resume plumbing": r"L\['__nested_(resume_fns|frame_values)'\]",
}
_FOLDS = {meaning: re.compile(pattern) for meaning, pattern in _BOOKKEEPING.items()}
_INDEX = re.compile(r"""'[^']*'|"[^"]*"|\b(\w+)\[(\d{1,9})\]""")
_MOST_COLUMNS = 400
_LONG = 12
AS_EARLIER = "# The guards of variant"


@dataclasses.dataclass(frozen=True)
class Conditions:
    """A variant's guards, as they are shown."""

    groups: dict[Place | None, list[str]]
    """Under the user's line that needed them, in order."""
    hidden: Counter[str]
    """How many there are of each kind of bookkeeping."""

    @classmethod
    def of(cls, guards: Guards, home: str) -> Conditions:
        """Lines of the file `home` come first."""
        hidden: Counter[str] = Counter()
        groups: dict[Place | None, dict[str, None]] = {None: {}}
        places = [dataclasses.replace(place, function="") for place in guards.places]
        for guard in guards.guards:
            if meaning := _bookkeeping(guard.text):
                hidden[meaning] += 1
            else:
                groups.setdefault(None if guard.place is None else places[guard.place], {})[spell(guard)] = None
        ordered = sorted(groups, key=lambda place: (place.file != home, place.file, place.line) if place else ())
        return cls({place: _for_all_layers(groups[place]) for place in ordered}, hidden)

    @functools.cached_property
    def all(self) -> dict[str, None]:
        return dict.fromkeys(each for group in self.groups.values() for each in group)

    def lines(self, earlier: Mapping[int, Conditions]) -> list[str]:
        """Return the inside of an `if (...)`. A long one is given by how it differs from an earlier variant's."""
        distances = {number: len(self.all.keys() ^ other.all.keys()) for number, other in earlier.items()}
        nearest = min(reversed(distances), key=distances.__getitem__, default=None)
        if nearest is None or len(self.all) < _LONG or distances[nearest] > len(self.all) / 2:
            tally = ", ".join(f"{number} on {meaning}" for meaning, number in self.hidden.most_common())
            note = comment(f"Not shown: {count(self.hidden.total(), 'bookkeeping guard')} ({tally}).") if tally else []
            return [*self._joined([], {}), *note]
        base = earlier[nearest].all
        dropped = [f"#   {one_line(each, _MOST_COLUMNS)}" for each in base if each not in self.all]
        heading = f"{AS_EARLIER} {nearest}" + (", apart from these:" if dropped else ".")
        return [heading, *dropped, *self._joined([f"guards_shared_with_variant({nearest})"], base)]

    def _joined(self, lines: list[str], known: Container[str]) -> list[str]:
        joint = "and " if lines else ""
        for place, group in self.groups.items():
            new = [each for each in group if each not in known]
            lines += [f"# {quote(place)}"] if place and new else []
            for condition in new:
                lines.append(joint + condition)
                joint = "and "
        return lines if joint else [*lines, "True"]


@functools.lru_cache(2**14)  # The variants of a frame have most of their guards in common.
def _bookkeeping(text: str) -> str | None:
    return next((meaning for meaning, pattern in _FOLDS.items() if pattern.search(text)), None)


def _for_all_layers(conditions: Iterable[str]) -> list[str]:
    """Write as one the conditions that differ only in an index, such as that of a layer."""
    indices: dict[str, dict[int, str]] = {}
    for condition in conditions:
        first = next((found for found in _INDEX.finditer(condition) if found[1]), None)
        if first is None or re.search(r"\bi\b", condition):
            indices[condition] = {0: condition}
        else:
            template = _with_variable(condition, first)
            indices.setdefault(template, {})[int(first[2])] = condition
    folded: list[str] = []
    for template, alike in indices.items():
        numbers = sorted(alike)
        span = f"range({len(numbers)})" if numbers == list(range(len(numbers))) else str(tuple(numbers))
        folded += [f"all({template} for i in {span})"] if numbers[1:] else alike.values()
    return folded


def _with_variable(condition: str, index: re.Match[str]) -> str:
    return _INDEX.sub(lambda found: f"{found[1]}[i]" if found[0] == index[0] else found[0], condition)


def spell(guard: Guard) -> str:
    return _spelled(guard.text)


@functools.lru_cache(2**14)
def _spelled(text: str) -> str:
    """An expression that can be an operand of `and`. What is not Python is quoted as Dynamo wrote it."""
    text = paraphrase(text)
    if (tree := as_expression(text)) is None:
        return f"guard({one_line(without_addresses(text), _MOST_COLUMNS)!r})"
    loose = isinstance(tree, ast.IfExp | ast.Lambda | ast.Tuple) or isinstance(getattr(tree, "op", None), ast.Or)
    return f"({text})" if loose else text
