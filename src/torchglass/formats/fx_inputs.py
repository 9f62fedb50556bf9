"""Rewrites the inputs of a printed graph for a reader: one on each line, under short names, and with no aliases.

The result does what the text did. It is made line by line, so that it is the same for the text with types that goes
into a file and for the bare text that runs.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence

from torchglass.formats.fx import PrintedNode, parse_graphs
from torchglass.formats.fx_wrapping import WIDTH
from torchglass.formats.sources import plain_path

_ALIAS = re.compile(r"^ +([lg]_\w+) = ([LG]_\w+)\n", re.MULTILINE)
_STATE = re.compile(r"[lgLG]_(\w+_(?:parameters|buffers)_\w+?)_")
_MEMBER = re.compile(r"_(?:dict_)?(?:modules|parameters|buffers)_")
_NAME = re.compile(r"""'[^'\n]*'|"[^"\n]*"|#.*|(?<![\w.])([lgLG]_\w+)""")
_HEADER = re.compile(r"^( *)def forward\((self, .*)\)((?: -> .*)?:)$", re.MULTILINE)
_PARAMETER = re.compile(r'(?:"[^"]*"|\[[^\]]*\]|[^,"\[])+')
_DESCRIBED = re.compile(r'^ +\w+: "([^"]*)",  # PlainAOTInput\(idx=(\d+)\)$', re.MULTILINE)


def short_name(name: str) -> str:
    """Return `self_fc_weight` for `l_self_modules_fc_parameters_weight_`. Any other name stays."""
    return _MEMBER.sub("_", found[1]) if (found := _STATE.fullmatch(name)) else name


def tidied(text: str) -> str:
    names = _short_names(text) if " l_" in text or " g_" in text else {}
    paths = {names[old]: _path(old) for old in sorted(names, reverse=True) if _STATE.fullmatch(old)}

    def wrapped(header: re.Match[str]) -> str:
        indent, parameters = header[1], [each.strip() for each in _PARAMETER.findall(header[2])]
        notes = [paths.get(each.partition(":")[0].strip()) for each in parameters]
        if len(header[0]) <= WIDTH and not any(notes):
            return header[0]
        rows = (
            f"{indent}    {each}," + (f"  # {note}" if note else "")
            for each, note in zip(parameters, notes, strict=True)
        )
        return "\n".join([f"{indent}def forward(", *rows, f"{indent}){header[3]}"])

    if names:
        text = _NAME.sub(lambda found: names.get(found[1], found[0]), _ALIAS.sub("", text))
    return re.sub(r":\n\n+(?= +#)", ":\n", _HEADER.sub(wrapped, text))


def _short_names(text: str) -> dict[str, str]:
    aliases = {parameter: alias for alias, parameter in _ALIAS.findall(text)}
    names = {name: short_name(aliases.get(name, name)) for name in set(_NAME.findall(text)) if name}
    owners = Counter(short_name(name) for name in names.keys() - aliases.keys())
    taken = set(re.findall(r"^ +(\w+)[: ]", text, re.MULTILINE)) - names.keys()
    clashes = {new for new in names.values() if owners[new] > 1 or new in taken}
    return {old: aliases.get(old, old) if new in clashes else new for old, new in names.items()}


def inputs_of(text: str) -> list[PrintedNode]:
    header = text.partition("# File:")[0]
    return [node for graph in parse_graphs(header)[:1] for node in graph.nodes.values() if node.op == "placeholder"]


def explained(text: str, captured: Sequence[PrintedNode]) -> str:
    """Add, to each input that AOTAutograd describes by its position, what the captured graph calls it."""
    described = [(kind, int(position)) for kind, position in _DESCRIBED.findall(text)]
    # A backend may have split the graph, and then the positions are those of a piece.
    if not described or not all(at < len(captured) and captured[at].annotation == kind for kind, at in described):
        return text
    return _DESCRIBED.sub(lambda found: f"{found[0]}: {captured[int(found[2])].target}", text)


def _path(name: str) -> str:
    return plain_path(_MEMBER.sub(".", name[2:-1]))
