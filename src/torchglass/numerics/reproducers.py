"""Writes the script that shows a finding again, with nothing but PyTorch.

A script is a replay's tape, cut down to what the result depends on. Being ATen operations alone, it needs none of the
program's modules, backends or passes, and it has the backward and autocast's casts spelled out.
"""

from __future__ import annotations

import io

import torch
from torch import Tensor

from torchglass import tensors
from torchglass.dump import checks
from torchglass.dump.text import comment
from torchglass.numerics.replay.bisection import Blame
from torchglass.numerics.replay.calls import Results
from torchglass.numerics.replay.comparator import WrongResult
from torchglass.numerics.replay.divergence import Run
from torchglass.numerics.replay.nonfinite import Origin
from torchglass.numerics.replay.replayable import ReplayableGraph
from torchglass.numerics.replay.tape import Value
from torchglass.numerics.replay.transcript import Transcript, in_isolation
from torchglass.numerics.writer import INPUTS, Reproducer
from torchglass.reproduction import listing
from torchglass.reproduction.inputs import Input
from torchglass.reproduction.operations import Operation
from torchglass.reproduction.script import Script, Snippet
from torchglass.reproduction.state import arithmetic_settings

LARGEST_INPUTS = 64 * 2**20
"""In bytes, for one script."""

_PATHS = "import pathlib"
_KERNELS = """\
def kernels(number, *inputs, **constants):
    from torch._inductor.codecache import PyCodeCache

    module = PyCodeCache.load(GENERATED[number])
    vars(module).update(constants)
    return module.call(list(inputs))"""
_COUNT = """\
result = run(replay)
print(f"{int(result.isnan().sum())} NaN and {int(result.isinf().sum())} Inf in {result.numel()} elements")
raise SystemExit(0 if result.isfinite().all() else 1)
"""
_COMPARE = """\
try:
    {}
except AssertionError as mismatch:
    raise SystemExit(f"Mismatch between the compiled code and eager. {{mismatch}}")
print("The two agree.")"""


def of_origin(
    event: checks.NonFinite, graph: ReplayableGraph, origins: list[Origin], sources: list[Value]
) -> Reproducer:
    transcript, remarks = Transcript(graph.describe), []
    marks = {origin.step: f"<-- {origin.value} is produced here" for origin in origins if origin.step}
    script = transcript.function("replay", sources, marks)
    first = next((origin for origin in origins if origin.kept), None)
    if _size(*transcript.saved.values()) > LARGEST_INPUTS and first and first.step:
        transcript = Transcript(graph.describe)
        script = transcript.function("replay", in_isolation(first.step, first.kept), marks)
        remarks.append(f"The reproducer has only `{first.op}`: the inputs of the whole graph are too large to save.")
    about = f"In call {event.call} of {event.graph}, {event.chain[-1].value} reached {event.result}."
    return _reproducer(f"{about} This exits with 1 if that happens again.", transcript, [script], _COUNT, remarks)


def of_mismatch(
    event: checks.Mismatch, graph: ReplayableGraph, eager: Run, blame: Blame, wrong: WrongResult, results: Results
) -> Reproducer:
    transcript, functions, remarks = Transcript(graph.describe), [], []
    for name, run in ("eager", eager), ("compiled", blame.wrong):
        if run and (sources := run.sources(wrong.slot)):
            functions.append(transcript.function(name, sources))
            continue
        got = transcript.load("compiled_result", *tensors.copies([results[wrong.slot]]))
        if run:  # It computes no such gradient.
            functions.append(Script((Operation("zeros", "torch.zeros_like", (got,)),), {}, ("zeros",), name=name))
        else:
            functions.append(Script((), {}, (got.name,), name=name))
            remarks.append("The reproducer cannot run the compiled code, so it has the result that the program got.")
    about = f"In call {event.call} of {event.graph}, {event.result} differed from eager's."
    ending = listing.comparison(functions[0], "compiled", _COMPARE.format(listing.assertion(wrong.error.allowed)))
    return _reproducer(f"{about} This exits with 1 if it differs again.", transcript, functions, ending, remarks)


def _reproducer(
    about: str, transcript: Transcript, functions: list[Script], ending: str, remarks: list[str]
) -> Reproducer:
    inputs, kept = _within_the_cap(transcript)
    if len(kept) < len(transcript.saved):
        remarks.append(
            f"The reproducer's inputs are capped at {LARGEST_INPUTS // 2**20} MiB, so the largest are random numbers "
            "of the same range, and it may not show the fault."
        )
    notes = [about, *remarks]
    if transcript.replaced:
        notes.append(f"The results of {', '.join(sorted(transcript.replaced))} are loaded, and not computed again.")
    settings = (Snippet("aten = torch.ops.aten", frozenset([_PATHS])), *map(Snippet, arithmetic_settings()))
    script, *others = (
        each.but(inputs=inputs, settings=settings, definitions={_PATHS: Snippet(_PATHS)}) for each in functions
    )
    further = [listing.function(each) for each in others]
    if transcript.kernels:
        sources = "".join(f"{_quoted(source)},\n" for source in transcript.kernels)
        further += [_KERNELS, f"GENERATED = [\n{sources}]"]
    heading = "\n".join(line for note in notes for line in comment(note))
    load = listing.loading(f"pathlib.Path(__file__).with_name({INPUTS!r})")
    text = listing.definitions(script, load, "outputs[0]", *further)
    torch.save(kept, data := io.BytesIO())
    return Reproducer(f"{heading}\n\n{text}\n\n{ending}", data.getvalue(), tuple(remarks))


def _within_the_cap(transcript: Transcript) -> tuple[dict[str, Input], dict[str, Tensor]]:
    """Return the inputs, with random numbers for the largest, and the tensors that are still to be saved."""
    kept, inputs = dict(sorted(transcript.saved.items(), key=lambda item: _size(item[1]))), dict[str, Input]()
    while _size(*kept.values()) > LARGEST_INPUTS:
        kept.popitem()
    for name, loaded in transcript.inputs.items():
        if name in kept:
            inputs[name] = loaded
        else:  # Other inputs may be views of any part of its storage.
            whole, view = loaded.as_view(f"{name}_memory")
            inputs |= {view.base: whole.in_range_of(transcript.saved[name]), name: view}
    return inputs, kept


def _size(*saved: Tensor) -> int:
    return sum(each.untyped_storage().nbytes() + 1024 for each in saved)  # With room for what the archive adds.


def _quoted(source: str) -> str:
    return '"""' + source.replace("\\", "\\\\").replace('"', '\\"') + '"""'
