"""Spells Dynamo's guards as the Python conditions that they amount to."""

from __future__ import annotations

import ast
import dataclasses
import functools
import re
from collections import Counter

from torchglass.dump.events import Guard, Guards, Place
from torchglass.dump.spelling import Rewrite, plain, rewritten
from torchglass.dump.text import comment, count, one_line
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
    "default arguments": r"\.__(kw)?defaults__",
    "resume plumbing": r"L\['__nested_(resume_fns|frame_values)'\]",
}
_FOLDS = {meaning: re.compile(pattern) for meaning, pattern in _BOOKKEEPING.items()}
_CHECKS = (
    Rewrite(
        "type_id",
        r"^___check_type_id\((.*), \d+\), type=<(?:class|enum) '(?:.*<locals>\.|__main__\.)?(.*)'>$",
        r"type(\1) is \2",
    ),
    Rewrite("type_id", r"^___check_type_id\((.*), \d+\).*", r"same_type(\1)"),
    Rewrite("obj_id", r"^___check_obj_id\((.*), \d+\).*", r"same_object(\1)"),
    Rewrite("contains", r"^not ___dict_contains\(('[^']*'), (.*)\)$", r"\1 not in \2"),
    Rewrite("contains", r"^___dict_contains\(('[^']*'), (.*)\)$", r"\1 in \2"),
    Rewrite(
        "check_tensor",
        r"^check_tensor\((.*), (\w+), DispatchKeySet\((\w+).*?\), (torch\.\w+), device=(\w+), "
        r"(requires_grad=\w+), (size=.*), (stride=.*)\)$",
        lambda match: _tensor(*match.groups()),
    ),
    Rewrite("aliasing", r"^check_no_aliasing\(((?:[^,()]+, ){4})[^,]+, .*\)$", r"distinct_tensors(\1...)"),
    Rewrite("aliasing", r"^check_no_aliasing\(", "distinct_tensors("),
    Rewrite(
        "global_state",
        r'^___check_global_state\(\).*"grad_mode":(true|false).*',
        lambda match: f"same_global_state(grad_enabled={match[1].title()})",
    ),
    Rewrite("___", r"\b___(?=[a-z]+_[a-z_]+\()", ""),
)
_STRING_COMPARISON = re.compile(r"""(.*?)( == ['"].*)""")
_STRING = re.compile(r"""'(?:\\[\\'"nrtxuU]|[^'\\])*'|"(?:\\[\\'"nrtxuU]|[^"\\])*\"""")
_DOUBTFUL = re.compile(r"\b(await|yield|async|lambda|__debug__)\b|:=|\\|\b\d+\.?(and|or|i[fns]|else|for|not)\b")
"""Outside strings, what may parse and yet not compile, or make the parser warn the program's user."""
_MOST_COLUMNS = 400


def condition_lines(guards: Guards, home: str) -> list[str]:
    """The inside of an `if (...)`: one guard a line, under the user's line that needed it. Lines of `home` lead."""
    folded: Counter[str] = Counter()
    groups: dict[Place | None, dict[str, None]] = {None: {}}
    places = [dataclasses.replace(place, function="") for place in guards.places]
    for guard in guards.guards:
        if meaning := next((meaning for meaning, pattern in _FOLDS.items() if pattern.search(guard.text)), None):
            folded[meaning] += 1
        else:
            groups.setdefault(None if guard.place is None else places[guard.place], {})[spell(guard)] = None
    lines: list[str] = []
    joint = ""
    for place in sorted(groups, key=lambda place: (place.file != home, place.file, place.line) if place else ()):
        lines += [f"# {quote(place)}"] if place else []
        for condition in groups[place]:
            lines.append(joint + condition)
            joint = "and "
    lines += [] if joint else ["True"]
    if folded:
        tally = ", ".join(f"{number} on {meaning}" for meaning, number in folded.most_common())
        lines += comment(f"Not shown: {count(folded.total(), 'bookkeeping guard')} ({tally}).")
    return lines


def spell(guard: Guard) -> str:
    """An expression that can be an operand of `and`. What is not Python is quoted as Dynamo wrote it."""
    return _operand(paraphrase(guard.text))


def paraphrase(guard: str) -> str:
    """Dynamo's words for a guard or for its failure, with values named as the program names them."""
    # A string that the value is compared with must stay as it is, whatever it looks like.
    text, string = match.groups() if (match := _STRING_COMPARISON.match(guard)) else (guard, "")
    return rewritten(plain(text), _CHECKS) + string


@functools.lru_cache(maxsize=4096)
def _operand(text: str) -> str:
    try:
        is_plain = text.isprintable() and not _DOUBTFUL.search(_STRING.sub("''", text))
        tree = ast.parse(text, mode="eval").body if is_plain else None
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        tree = None
    if tree is None or (tree.col_offset, tree.end_col_offset) != (0, len(text.encode())):
        return f"guard({one_line(re.sub(r' at 0x[0-9a-f]+', '', text), _MOST_COLUMNS)!r})"
    loose = isinstance(tree, ast.IfExp | ast.Lambda | ast.Tuple) or isinstance(getattr(tree, "op", None), ast.Or)
    return f"({text})" if loose else text


def _tensor(value: str, kind: str, key: str, dtype: str, index: str, grad: str, size: str, stride: str) -> str:
    device = key.lower() + ("" if index == "None" else f":{index}")
    return f'tensor_like({value}, {kind}, {dtype}, "{device}", {size}, {stride}, {grad})'
