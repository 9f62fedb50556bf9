"""Writes the script that shows a finding again, with nothing but PyTorch.

A script is a replay's tape, cut down to what the result depends on. Being ATen operations alone, it needs none of the
program's modules, backends or passes, and it has the backward and autocast's casts spelled out.
"""

from __future__ import annotations

import textwrap
from collections.abc import Iterator, Mapping

from torchglass.dump import checks
from torchglass.dump.text import comment, one_line
from torchglass.formats.stacks import nearest_of_user, parse_stack
from torchglass.numerics.replay import rounding
from torchglass.numerics.replay.bisection import Blame
from torchglass.numerics.replay.calls import Results
from torchglass.numerics.replay.divergence import Run
from torchglass.numerics.replay.nonfinite import Origin
from torchglass.numerics.replay.replayable import ReplayableGraph
from torchglass.numerics.replay.script_lines import Listing, Statement, in_isolation
from torchglass.numerics.replay.stepper import Position
from torchglass.numerics.replay.tape import Step, Value
from torchglass.numerics.writer import INPUTS, Reproducer

LARGEST_INPUTS = 64 * 2**20
"""In bytes, for one script."""

_IMPORTS = """\
import sys
from pathlib import Path

import torch

aten = torch.ops.aten"""
_LOAD = f"""\
def load():
    saved = torch.load(Path(__file__).with_name({INPUTS!r}), weights_only=True)
{{}}    return saved"""
_STAND_IN = """\
def stand_in(shape, strides, dtype, device, mean, deviation, low, high):
    size = 1 + sum((length - 1) * stride for length, stride in zip(shape, strides))
    noise = torch.randn(size, dtype=torch.float64, generator=torch.Generator().manual_seed(size))
    return (mean + deviation * noise).clamp(low, high).to(device, dtype).as_strided(shape, strides)"""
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
        torch.testing.assert_close(actual, expected, rtol=0, atol={:.3g}, equal_nan=True, check_stride=False)
    except AssertionError as mismatch:
        sys.exit(f"Mismatch between the compiled code and eager. {{mismatch}}")
    print("The two agree.")"""


def of_origin(
    event: checks.NonFinite, graph: ReplayableGraph, origins: list[Origin], sources: list[Value]
) -> Reproducer:
    listing, remarks = Listing(graph.describe), []
    marks = {origin.step: f"{origin.value} is produced here" for origin in origins if origin.step}
    statements = listing.statements(sources)
    first = next((origin for origin in origins if origin.kept), None)
    if listing.size > LARGEST_INPUTS and first and first.step:
        listing, sources = Listing(graph.describe), in_isolation(first.step, first.kept)
        statements = listing.statements(sources)
        remarks.append(f"The reproducer has only `{first.op}`: the inputs of the whole graph are too large to save.")
    about = f"In call {event.call} of {event.graph}, {event.chain[-1].value} reached {event.result}."
    function = _function("replay", statements, sources[0].variable, marks)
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
            functions.append(_function(name, [], listing.constant("compiled", results[slot]), {}))
            remarks.append("The reproducer cannot run the compiled code, so it has the result that the program got.")
        elif sources := run.sources(slot):
            functions.append(_function(name, listing.statements(sources, f"{name}_"), sources[0].variable, {}))
        else:  # It computes no such gradient.
            zeros = f"torch.zeros_like({listing.constant('compiled', results[slot])})"
            functions.append(_function(name, [], zeros, {}))
    about = f"In call {event.call} of {event.graph}, {event.result} differed from eager's."
    functions.append(_COMPARE.format(difference.error.allowed))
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
    parts = ["\n".join(line for note in notes for line in comment(note)) + f"\n\n{_IMPORTS}"]
    parts.append(_LOAD.replace("{}", "".join(f"    saved[{n!r}] = stand_in({d})\n" for n, d in left_out.items())))
    parts += ([_STAND_IN] if left_out else []) + functions[:-1]
    if listing.kernels:
        parts += [_KERNELS, "GENERATED = [\n" + "".join(f"{_quoted(source)},\n" for source in listing.kernels) + "]"]
    return Reproducer("\n\n\n".join([*parts, functions[-1]]) + "\n", tensors, tuple(remarks))


def _function(name: str, statements: list[Statement], result: str, marks: Mapping[Step, str]) -> str:
    body = "\n".join([*_lines(statements, marks), f"return {result}"])
    return f"def {name}(saved):\n{textwrap.indent(body, '    ')}"


def _lines(statements: list[Statement], marks: Mapping[Step, str]) -> Iterator[str]:
    heading = None
    for statement in statements:
        if (own := _heading(statement.position)) and own != heading:
            yield from ("", heading := own)
        mark = statement.step and marks.get(statement.step)
        yield f"{statement.code}  # <-- {mark}" if mark else statement.code


def _heading(position: Position | None) -> str | None:
    if position and position.site and (place := nearest_of_user(parse_stack(position.site.traceback))):
        return one_line(f"# {'The backward of ' if position.backward else ''}{place}: {place.code}", 116)
    return None


def _quoted(source: str) -> str:
    return '"""' + source.replace("\\", "\\\\").replace('"', '\\"') + '"""'
