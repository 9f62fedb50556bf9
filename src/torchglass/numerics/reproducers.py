"""Writes the script that shows a finding again, with nothing but PyTorch.

A script is a replay's tape, cut down to what the result depends on. Being ATen operations alone, it needs none of the
program's modules, backends or passes, and it has the backward and autocast's casts spelled out.
"""

from __future__ import annotations

from torchglass.dump import checks
from torchglass.dump.text import comment
from torchglass.numerics import scripts
from torchglass.numerics.replay import rounding
from torchglass.numerics.replay.bisection import Blame
from torchglass.numerics.replay.calls import Results
from torchglass.numerics.replay.divergence import Run
from torchglass.numerics.replay.nonfinite import Origin
from torchglass.numerics.replay.replayable import ReplayableGraph
from torchglass.numerics.replay.script_lines import Listing, in_isolation
from torchglass.numerics.replay.tape import Value
from torchglass.numerics.scripts import Statement
from torchglass.numerics.writer import INPUTS, Reproducer

LARGEST_INPUTS = 64 * 2**20
"""In bytes, for one script."""

_IMPORTS = """\
import sys
from pathlib import Path

import torch

aten = torch.ops.aten"""
_KERNELS = """\
def kernels(number, *inputs, **constants):
    from torch._inductor.codecache import PyCodeCache

    module = PyCodeCache.load(GENERATED[number])
    vars(module).update(constants)
    return module.call(list(inputs))"""
_COUNT = """\
if __name__ == "__main__":
    result = replay(load())
    print(f"{int(result.isnan().sum())} NaN and {int(result.isinf().sum())} Inf in {result.numel()} elements")
    sys.exit(0 if result.isfinite().all() else 1)"""
_COMPARE = """\
if __name__ == "__main__":
    expected, actual = eager(load()), compiled(load())
    try:
        {}
    except AssertionError as mismatch:
        sys.exit(f"Mismatch between the compiled code and eager. {{mismatch}}")
    print("The two agree.")"""


def of_origin(
    event: checks.NonFinite, graph: ReplayableGraph, origins: list[Origin], sources: list[Value]
) -> Reproducer:
    listing, remarks = Listing(graph.describe), []
    marks = {origin.step: f"{origin.value} is produced here" for origin in origins if origin.step}
    statements = listing.statements(sources, marks=marks)
    first = next((origin for origin in origins if origin.kept), None)
    if listing.size > LARGEST_INPUTS and first and first.step:
        listing, sources = Listing(graph.describe), in_isolation(first.step, first.kept)
        statements = listing.statements(sources, marks=marks)
        remarks.append(f"The reproducer has only `{first.op}`: the inputs of the whole graph are too large to save.")
    about = f"In call {event.call} of {event.graph}, {event.chain[-1].value} reached {event.result}."
    function = _function("replay", statements, sources[0].variable)
    return _script(f"{about} This exits with 1 if that happens again.", listing, [function, _COUNT], remarks)


def of_mismatch(
    event: checks.Mismatch,
    graph: ReplayableGraph,
    eager: Run,
    blame: Blame,
    difference: rounding.Difference,
    results: Results,
) -> Reproducer:
    listing, slot, remarks = Listing(graph.describe), difference.slot, []
    functions = []
    for name, run in ("eager", eager), ("compiled", blame.wrong):
        if run is None:
            functions.append(_function(name, [], listing.constant("compiled", results[slot])))
            remarks.append("The reproducer cannot run the compiled code, so it has the result that the program got.")
        elif sources := run.sources(slot):
            functions.append(_function(name, listing.statements(sources, f"{name}_"), sources[0].variable))
        else:  # It computes no such gradient.
            zeros = f"torch.zeros_like({listing.constant('compiled', results[slot])})"
            functions.append(_function(name, [], zeros))
    about = f"In call {event.call} of {event.graph}, {event.result} differed from eager's."
    functions.append(_COMPARE.format(scripts.assertion(difference.error.allowed)))
    return _script(f"{about} This exits with 1 if it differs again.", listing, functions, remarks)


def _script(about: str, listing: Listing, functions: list[str], remarks: list[str]) -> Reproducer:
    tensors, left_out = listing.pack(LARGEST_INPUTS)
    if left_out:
        remarks.append(
            f"The reproducer's inputs are capped at {LARGEST_INPUTS // 2**20} MiB, so the largest are random numbers "
            "of the same range, and it may not show the fault."
        )
    notes = [about, *remarks]
    if listing.replaced:
        notes.append(f"The results of {', '.join(sorted(listing.replaced))} are loaded, and not computed again.")
    heading = "\n".join(line for note in notes for line in comment(note))
    loading = [f"saved = torch.load(Path(__file__).with_name({INPUTS!r}), weights_only=True)"]
    loading += ["torch.manual_seed(0)"] if left_out else []
    loading += [*(f"saved[{name!r}] = {stand_in}" for name, stand_in in left_out.items()), "return saved"]
    parts = ["\n".join([f"{heading}\n\n{_IMPORTS}", *scripts.arithmetic_settings()])]
    parts += [scripts.function("load", [], map(Statement, loading)), *functions[:-1]]
    if listing.kernels:
        parts += [_KERNELS, "GENERATED = [\n" + "".join(f"{_quoted(source)},\n" for source in listing.kernels) + "]"]
    return Reproducer("\n\n\n".join([*parts, functions[-1]]) + "\n", tensors, tuple(remarks))


def _function(name: str, statements: list[Statement], result: str) -> str:
    return scripts.function(name, ["saved"], [*statements, Statement(f"return {result}")])


def _quoted(source: str) -> str:
    return '"""' + source.replace("\\", "\\\\").replace('"', '\\"') + '"""'
