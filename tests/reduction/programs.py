"""Takes the steps of `reduce` in forks of one process, which is many seconds quicker than the command."""

import math
import os
import runpy
import sys
import textwrap

import torch
from support import write

from torchglass.reduction import capture, writing
from torchglass.reduction.passes import PASSES
from torchglass.reduction.passes.names import shorten_names
from torchglass.reduction.processes import Processes
from torchglass.reduction.selection import Selection

BACKEND = """
import os, torch

def faulty(graph, inputs):
    for module in graph.modules():
        for node in module.graph.nodes:
            if {where}:
                {fault}
        module.recompile()
    return graph.forward
"""


def backend(fault="node.target = 'neg'", where="node.target == 'asinh'"):
    return BACKEND.format(fault=fault, where=where)


def _run(file, graphs=None, **variables):
    os.environ.update(variables)
    sys.path.insert(0, str(file.parent))
    if graphs is None:
        runpy.run_path(str(file), run_name="__main__")
    else:
        with capture.saving_graphs(graphs):
            runpy.run_path(str(file), run_name="__main__")


def _run_eagerly(file):
    _run(file, TORCHDYNAMO_DISABLE="1")


def error_of(file, *arguments, job=_run):
    """Run a file, and return what it fails with."""
    failure = Processes(math.inf).run(job, file, *arguments).failure
    return failure and failure.output


def captured(folder, program, backends=None):
    """Run a program that imports `torch` and `faulty`, and return the selection among its graphs."""
    write(folder / "backends.py", backends or backend())
    file = write(
        folder / "train.py", f"import torch; from backends import faulty\n{textwrap.dedent(program).strip()}\n"
    )
    (graphs := folder / "graphs").mkdir()
    error_of(file, graphs)
    return Selection(graphs, Processes(math.inf))


def can_use_the_gpu():
    return not torch.cuda._is_in_bad_fork() and os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] == "1"


def error_without_the_compiler(file):
    return error_of(file, job=_run_eagerly)


class Reduced:
    """A program's script, which has been seen to fail compiled and to pass eagerly."""

    def __init__(self, folder, program, backends=None):
        selection = captured(folder, program, backends)
        self.shrinker = selection.first_failing()
        assert self.shrinker, selection.left_out
        self.shrinker.shrink(PASSES)
        shorten_names(self.shrinker)
        self.script, self.verdict = self.shrinker.best()
        self.text = writing.for_the_user(self.script, self.verdict.check)
        self.file = write(folder / "reduced.py", self.text)
        if self.script.stored:
            self.shrinker.trials.save_data(self.script, folder / "reduced.pt")
        self.error = error_of(self.file)
        assert self.error and not error_without_the_compiler(self.file)
