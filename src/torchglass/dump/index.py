"""Renders index.md, the page that a reader of a dump starts from."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from torchglass.dump import outcome, running, stages
from torchglass.dump.events import Place, Transformed
from torchglass.dump.history import Compile, Function, History
from torchglass.dump.names import INDEX
from torchglass.dump.text import count, one_line

_ORDER = {stage.name: position for position, stage in enumerate(stages.STAGES)}
_LAST_IN_ORDER = _ORDER[stages.PER_DIRECTION[0].name]
_MOST_REASONS = 4
_LEGEND = """\
Each function is listed with its resume functions, which are the code after a graph break. Each of those has
one variant for every time that it was compiled. In the tables, **Runs** says where a breakpoint stops:

- **yes**: this file ran in place of Dynamo's bytecode, and takes breakpoints.
- **in debug()**: inside `with torchglass.debug():` and under `torchglass debug` this file runs, and takes
  breakpoints and edits.
- **up to the backend**: the same, if the custom backend runs this graph, which it has kept.
- **no**: only for reading. Its first lines say which file runs, and how to make this one run."""
_NOTHING = """\
`torch.compile` compiles a function when it is first called, not when it is wrapped, so that call has to happen
while recording. Nothing is compiled either if `TORCHDYNAMO_DISABLE` or `TORCH_COMPILE_DISABLE` is set, or if the
function touches no tensor.

`torchglass record` cannot see into a Python that is started with `-I`, `-E` or `-S`, or with `PYTHONPATH` replaced.
If the program has a `prepare_debug` block of its own, what is compiled there goes to that block's folder."""
_EARLIER = """\
These were compiled already, so calls to them left no trace here unless they compiled again. To capture them, call
`torch.compiler.reset()` before the `prepare_debug` block, or move their first call into it."""
_CACHED = (
    "The later stages were replayed from PyTorch's cache. Their `# File:` comments date from the run that filled it. "
    "To compile every stage again, set `TORCHINDUCTOR_FORCE_DISABLE_CACHES=1`."
)


def render_index(history: History, others: Sequence[str], findings: Sequence[str] = ()) -> str:
    """`others` are the folders of the dump's other processes, and `findings` a sentence and then headlines."""
    return "\n\n".join(_paragraphs(history, others, findings)) + "\n"


def summary(histories: Sequence[History]) -> str:
    frames = [frame for history in histories for frame in history.transformed]
    functions = sum(len(history.functions) for history in histories)
    unverified = sum(frame.unverified is not None for frame in frames)
    verdict = f", {unverified} UNVERIFIED" if unverified else ", all verified" if frames else ""
    return f"{count(len(frames), 'compiled frame')} of {count(functions, 'function')}{verdict}"


def _paragraphs(history: History, others: Sequence[str], findings: Sequence[str]) -> Iterator[str]:
    yield "# What torch.compile did"
    if findings[1:]:
        yield f"{_plain(findings[0])} `torchglass why` ranks them by cost, with the details and the fixes."
        yield "\n".join(f"- {_code(headline)}" for headline in findings[1:])
    if history.functions or history.other.artifacts or history.other.extras:
        yield f"{_origin(history)}{summary([history])}."
    elif history.tuned:
        yield f"This is the result of `torchglass tune`: {_plain(history.tuned.verdict)} `torchglass report` shows it."
    else:
        yield "Nothing was compiled in this process while it was recorded."
        if not (others or history.compiled_earlier or history.paused_by or history.precompiled):
            yield _NOTHING
    if history.end is None:
        yield "The recording had not ended when this page was written: the program is still running, or was killed."
    elif history.end.error:
        yield f"The recording ended with {_code(history.end.error)}. This is what was compiled until then."
    if others:
        yield "Other processes: " + ", ".join(f"[{name}]({name}/{INDEX})" for name in others) + "."
    for path in dict.fromkeys(history.paused_by):
        yield f"A nested recording took over for a while. What was compiled then is in {_code(path)}."
    yield from dict.fromkeys(_plain(outcome.of_precompiled(event)) for event in history.precompiled)
    yield from _edits(history)
    if history.lacking:
        yield "## What this PyTorch cannot give"
        yield "\n".join(f"- {_plain(lack.what)}: {_plain(lack.reason)}" for lack in history.lacking)
    if history.compiled_earlier:
        yield from ("## Compiled before recording began", _EARLIER)
        yield "\n".join(f"- {_code(place.function)}, {_where(place)}" for place in history.compiled_earlier)
    if history.functions:
        yield _LEGEND
    for function in history.functions.values():
        yield from _function(function, history)
    if history.other.artifacts or history.other.extras or history.other.missing:
        yield "## Outside any recorded frame"
        if history.other.artifacts:
            yield "Graphs from direct uses of the compiler, or the backward of a function that was compiled earlier."
        yield from _details(history.other, history)


def _edits(history: History) -> Iterator[str]:
    current = {name: edit.generated for name, edit in history.edited.items() if edit.current}
    if current:
        yield "These files have your edits, which take effect wherever the file runs in `debug()`:"
        yield "\n".join(f"- {_link(name)}. Without them: {_link(generated)}" for name, generated in current.items())
    if kept := [name for name in history.kept if name not in current]:
        yield "These files are from an earlier run. They are kept because you edited them, and they do not run:"
        successors = {name: f". The new text is in {_link(edit.generated)}" for name, edit in history.edited.items()}
        yield "\n".join(f"- {_link(name)}{successors.get(name, '')}" for name in kept)


def _origin(history: History) -> str:
    if history.start is None or "torch" not in history.start.versions:
        return ""
    start = history.start
    rank = "" if start.rank is None else f", rank {start.rank}"
    return f"{_code(start.program)}{rank}, on torch {start.versions['torch']}: "


def _function(function: Function, history: History) -> Iterator[str]:
    yield f"## {_code(function.place.function)}" + (", through its wrapper" if function.wrapper else "")
    about = f"Defined at {_where(function.place)}."
    if function.wrapper:
        about += f" Dynamo compiled {_code(function.wrapper.function)}, at {_code(str(function.wrapper))}."
    if function.full_code:
        about += f" Guards, dispatch and code in one file: {_link(function.full_code)}."
    yield about
    for piece, compiles in function.pieces.items():
        title = history.title(piece) + "".join(f", as {_code(n)}" for n in history.resume_names.get(piece, [])[:1])
        if not compiles:
            yield f"### {title}"
            yield outcome.NOT_COMPILED
        for number, compile in enumerate(compiles):
            yield f"### {title}" + (f", variant {number}" if len(compiles) > 1 else "")
            yield from _details(compile, history)


def _details(compile: Compile, history: History) -> Iterator[str]:
    if notes := list(dict.fromkeys(_notes(compile, history))):
        yield "\n".join(f"- {note}" for note in notes)
    rows = [_transformed_row(compile.transformed)] if compile.transformed else []
    rows += _artifact_rows(compile)
    rows += [(_link(extra.file), _plain(extra.meaning).replace("|", r"\|"), running.NO) for extra in compile.extras]
    if rows:
        yield "\n".join(["| File | Content | Runs |", "|---|---|---|", *(f"| {' | '.join(row)} |" for row in rows)])


def _notes(compile: Compile, history: History) -> Iterator[str]:
    if compile.started:
        instead = f", which `stage` put in place of {_code(own)}" if (own := compile.started.replaced) else ""
        yield f"Compile {_code(compile.started.label)}, with the backend {_code(compile.started.backend)}{instead}."
    for reason in outcome.recompile_reasons(compile, _MOST_REASONS):
        yield f"Recompiled, because a guard failed in {_code(reason)}"
    if compile.reasons[_MOST_REASONS:]:
        yield "Guards failed in the variants before those too."
    for cut in compile.breaks:
        line = f", {_code(cut.place.code)}" if cut.place and cut.place.code else ""
        where = f" at {_code(str(cut.place))}{line}" if cut.place else ""
        yield f"Graph break{where}: {_plain(cut.summary)}"
    if compile.started and (why := outcome.why_no_code(compile)):
        yield f"**{_plain(why).rstrip('.')}.**"
    if compile.transformed and compile.transformed.unverified:
        yield f"**UNVERIFIED**: {_plain(compile.transformed.unverified)}. Do not rely on the transformed code's text."
    if compile.transformed and not compile.transformed.graphs:
        yield "No graph: the frame has no tensor operation before it ends or breaks."
    for reason, names in outcome.absent_stages(compile, history.lacking).items():
        yield f"Absent: {', '.join(names)}. {reason}."
    if outcome.was_replayed(compile):
        yield _CACHED
    for missing in compile.missing:
        yield f"**Missing**: {_plain(missing.what)}: {_plain(missing.reason)}"


def _transformed_row(transformed: Transformed) -> tuple[str, str, str]:
    runs = "yes" if transformed.runs else running.NO if transformed.unverified else running.IN_DEBUG
    return _link(transformed.file), "Dynamo's bytecode for this frame, as source", runs


def _artifact_rows(compile: Compile) -> Iterator[tuple[str, str, str]]:
    for graph in dict.fromkeys(artifact.graph for artifact in compile.artifacts):
        artifacts = [artifact for artifact in compile.artifacts if artifact.graph == graph]
        # Inductor's stages come once for each direction, and stay in the order in which they arrived.
        for artifact in sorted(artifacts, key=lambda a: min(_ORDER.get(a.stage, 0), _LAST_IN_ORDER)):
            stage = stages.BY_NAME.get(artifact.stage)
            meaning = stage.meaning if stage else artifact.stage
            if stage in stages.PER_DIRECTION and (direction := running.direction(artifact, artifacts)):
                meaning += f", {direction}"
            if compile.transformed and graph not in compile.transformed.graphs:
                meaning += " (dropped: Dynamo started over)"
            yield _link(artifact.file), meaning, running.verdict(artifact, compile)


def _where(place: Place) -> str:
    return _code(f"{place.file}:{place.line}")


def _link(name: str) -> str:
    return f"[`{name}`]({name})"


def _code(text: str) -> str:
    line = one_line(text, 400)
    if "`" not in line:
        return f"`{line}`"
    fence = "`" * (1 + max(map(len, re.findall("`+", line))))
    return f"{fence} {line} {fence}"


def _plain(text: str) -> str:
    return re.sub(r"([<\[*])", r"\\\1", one_line(text, 400))
