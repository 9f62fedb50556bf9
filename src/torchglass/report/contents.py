"""Packs each kind of listing with what `formats` finds in it, so that the page has nothing to parse.

A packer returns the fields of the listing's entry, most of which are numbers of blobs.
"""

from __future__ import annotations

import functools
import itertools
import re
from typing import Any

from torchglass.dump import events
from torchglass.formats import bytecode, fx, fx_spelling, fx_wrapping, sections, wrappers
from torchglass.report.page import Blobs

_LONG_PLUMBING = 8
_MARKS = re.compile("[\1-\4]")


def of_graph(text: str, blobs: Blobs) -> dict[str, Any]:
    graphs = fx.parse_graphs(text := fx.without_address(text))
    places: dict[tuple[str, int, str], int] = {}
    runs = []  # Each has the nodes of one comment. Their lines count from its own, so that equal layers compress well.
    for graph in graphs:
        computed = (node for node in graph.nodes.values() if node.op not in ("placeholder", "output"))
        for origin, run in itertools.groupby(computed, lambda node: node.origin):
            start = origin.printed_on if origin else 0
            place = places.setdefault((origin.file, origin.line, origin.code), len(places)) if origin else None
            rows = [(node.line - start, graph.full_name(node.name), wrappers.operator_word(node)) for node in run]
            runs.append((start, place, rows))
    text = _MARKS.sub("\N{REPLACEMENT CHARACTER}", text)
    lines, statements = text.split("\n"), list(fx_wrapping.statements(text))
    marked = (_marked_statement(lines[numbers.start - 1 : numbers.stop - 1], whole) for numbers, whole in statements)
    lengths = {numbers.start: len(numbers) for numbers, _ in statements if len(numbers) > 1}
    return {
        "text": blobs.add("\n".join(marked)),
        "outline": blobs.add_json({"runs": runs, "places": list(places), "lengths": lengths}),
        "unparsed": [line for graph in graphs for line in graph.unparsed],
    }


def of_wrapper(text: str, blobs: Blobs) -> dict[str, Any]:
    wrapper = wrappers.parse_wrapper(text)
    calls = [{**vars(call), "words": wrappers.kernel_words(call.name)} for call in wrapper.calls]
    return {"text": blobs.add(text), "outline": blobs.add_json(calls), "unparsed": wrapper.unparsed}


def of_provenance(tracked: events.Provenance) -> dict[str, Any]:
    by_name: dict[str, list[str]] = {}
    for handle, nodes in tracked.kernels.items():
        by_name.setdefault(wrappers.kernel_of(handle), []).extend(nodes)
    return {"byHandle": tracked.kernels, "byName": by_name, "nodes": tracked.nodes}


def of_transformed_code(text: str, blobs: Blobs) -> dict[str, Any]:
    lines = text.split("\n")
    graphs = {number: graph for number, line in enumerate(lines, 1) if (graph := bytecode.called_graph(line))}
    words = list(map(bytecode.evaluated_words, lines))
    return {
        "text": blobs.add(text),
        "outline": blobs.add_json({"graphs": graphs, "words": words, "plumbing": _plumbing(lines)}),
    }


def of_bytecode(text: str, blobs: Blobs) -> dict[str, Any]:
    instructions = bytecode.parse_listing(text)
    outline = [(each.offset, each.user_line, each.role, each.words) for each in instructions]
    return {
        "text": blobs.add("\n".join(f"{each.operation:18} {each.argument}" for each in instructions)),
        "outline": blobs.add_json(outline),
        "unparsed": [number for number, each in enumerate(instructions, 1) if each.offset is None],
    }


def _plumbing(lines: list[str]) -> list[tuple[int, int, str]]:
    """Return the long runs of lines that only fetch or release the graph's inputs, each with what it does."""
    starts = {section: number for number, line in enumerate(lines, 1) if (section := sections.section_of(line))}
    call = starts.get(sections.CALL, 0)
    end = min((number for number in starts.values() if number > call), default=0)
    release = next((number for number in range(call + 1, end) if lines[number - 1].lstrip().startswith("del ")), end)
    runs = (starts.get(sections.GATHER, call) + 1, call - 1, "look up the inputs"), (release, end - 1, "release them")
    return [run for run in runs if run[1] - run[0] >= _LONG_PLUMBING]


def _marked_statement(lines: list[str], whole: str) -> str:
    r"""Return all the spellings of a statement's lines in one text, which takes little more room than the lines alone.

    A piece that has a short form is written `\1 printed \2 short \3`. The lines that a diff shows in place of a line,
    if they differ from it, follow it, each after `\4`. A diff shows a wrapped statement whole, in place of its first
    line. common/listing.js reads these marks.
    """
    if whole.lstrip().startswith("#"):  # It may name a notebook's cell, whose number is not the same in each report.
        return _marked(whole)
    return _marked_code(tuple(lines), whole)


@functools.lru_cache(2**15)
def _marked_code(lines: tuple[str, ...], whole: str) -> str:
    first, unfolded = lines[0], fx_spelling.unfolded(whole)
    marked = "\4".join(map(_marked, [first] if unfolded == [first] else [first, *unfolded]))
    end = fx_wrapping.lines_of_code(lines)
    code, releases = (f"{_marked(line)}\4" for line in lines[1:end]), (f"\1{line}\2\3\4" for line in lines[end:])
    return "\n".join([marked, *code, *releases])


def _marked(line: str) -> str:
    return "".join(text if text == short else f"\1{text}\2{short}\3" for text, short in fx_spelling.short_pieces(line))
