"""The story as Python code, for a terminal."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterator

from torchglass.dump.events import GraphBreak, Place
from torchglass.dump.text import comment, one_line
from torchglass.dynamo.staging.data import Line, Listing
from torchglass.pipeline.story import Chapter, Stage, Story

Block = tuple[str, str]
"""The name of a language, and text in it."""

_WIDTH = 110
_EXPLANATION = re.compile(r"^\s*Explanation: (.+)", re.MULTILINE)


def blocks(story: Story, diff: bool) -> Iterator[Block]:
    if preface := [*story.notes, *map(break_text, story.other_breaks)]:
        yield "python", _comments(*preface)
    for chapter in story.chapters:
        if story.breaks or len(story.chapters) > 1:
            yield "python", f"# ######## {story.title_of(chapter)}"
        for name, stage in stages(chapter, diff):
            heading = _comments(f"== {name}" + (f": {stage.remark}" if stage.remark else ""))
            if stage.is_unchanged:
                yield "python", heading
            elif diff and stage.before and not stage.kernels:
                yield "diff", f"{heading}\n{difference(stage, chapter.function)}"
            else:
                yield "python", f"{heading}\n{stage.kernels.strip() or code(stage.listing, chapter.function)}"
        if chapter.ended_by:
            yield "python", _comments(break_text(chapter.ended_by))


def stages(chapter: Chapter, with_passes: bool) -> Iterator[tuple[str, Stage]]:
    for stage in chapter.stages:
        if with_passes and stage.passes:
            yield from ((f"{stage.name} {each.name}", each) for each in stage.passes)
        else:
            yield stage.name, stage


def code(listing: Listing, name: str) -> str:
    parameters = [line.code for line in listing.lines if line.op == "placeholder"]
    name = (
        re.sub(r"\W", "_", name).replace("lambda", "lambda_") if not name.isidentifier() or name == "lambda" else name
    )
    heading = f"def {name}({', '.join(parameters)}):"
    if len(heading) > _WIDTH:
        heading = "\n    ".join([f"def {name}(", *(f"{each}," for each in parameters)]) + "\n):"
    body, latest = [heading], ""
    for line in listing.lines:
        if (source := _source(line)) and source != latest:
            body.append(f"    # {(latest := source)}")
        if line.op != "placeholder":
            body.append(f"    {line.code}")
    return "\n\n".join(["\n".join(body), *(code(subgraph, name) for name, subgraph in listing.subgraphs)])


def difference(stage: Stage, name: str) -> str:
    before, after = (code(listing, name).splitlines() if listing else [] for listing in (stage.before, stage.listing))
    return "\n".join(list(difflib.unified_diff(before, after, lineterm=""))[2:]) or "# Only a constant's value changed."


def break_text(found: GraphBreak) -> str:
    explanation = _EXPLANATION.search(found.reason)
    where = f" at {found.place}" if found.place else ""
    line = f" ({found.place.code})" if found.place and found.place.code else ""
    return f"graph break{where}{line}: {found.summary}" + (f". {explanation[1]}" if explanation else "")


def place_of(line: Line) -> Place | None:
    frame = line.origin.stack[-1] if line.origin.stack else None
    return None if frame is None else Place(frame.filename, frame.lineno or 0, frame.name, frame.line or "")


def _source(line: Line) -> str:
    group = f"[{' > '.join(line.origin.group)}]" if line.origin.group else ""
    place = place_of(line)
    return one_line(f"{group} {place}: {place.code}" if place else group, _WIDTH)


def _comments(*paragraphs: str) -> str:
    return "\n".join(line for paragraph in paragraphs for line in comment(paragraph))
