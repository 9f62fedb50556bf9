"""Runs small programs in this process, recorded, and commands on what they leave."""

import contextlib
import logging
import runpy

import torch
from click.testing import CliRunner
from formats.understood import not_understood
from support import before_torch, write

import torchglass
from torchglass.cli import main

PRELUDE = "import functools, torch; compile = functools.partial(torch.compile, backend='eager'); x = torch.ones(4, 8)\n"


@contextlib.contextmanager
def tracing(file):
    """Has PyTorch's own formatter write what TORCH_TRACE would, which it reads only on import."""
    from torch._logging import _internal, structured

    handler = logging.FileHandler(file, encoding="utf-8")
    handler.setFormatter(_internal.TorchLogsFormatter(trace=True))
    structured.INTERN_TABLE.clear()
    _internal.trace_log.addHandler(handler)
    try:
        yield
    finally:
        _internal.trace_log.removeHandler(handler)
        handler.close()


def record_program(folder, source, name="program.py"):
    """The program's first line is `PRELUDE`. Beside its dump, `folder` gets `trace.log`."""
    script = write(folder / name, source)
    script.write_text(PRELUDE + script.read_text(encoding="utf-8"), encoding="utf-8")
    torch.compiler.reset()
    try:
        with torchglass.prepare_debug(folder / "dump") as dump, tracing(folder / "trace.log"):
            runpy.run_path(str(script))
    finally:
        torch.compiler.reset()
    assert before_torch("2.8") or not list(not_understood(dump.path))
    return dump


def command(*arguments):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert "Traceback" not in result.output
    return result


def only(dump):
    (finding,) = [finding for finding in dump.findings if finding.rule != "cold-cache"]
    return finding


TROUBLED = """
def log_it(x):
    print("shape")
    return x + 1

def looped(x):
    for _ in range(2):
        x = x * 2
        print("again")
    return x

class Net(torch.nn.Module):
    def forward(self, x):
        return x.sin() * len(self.phase)

@compile
def model(x):
    y = log_it(x - 1)
    return looped(log_it(y))

model(x)
net = Net()
compiled = compile(net)
with torch._dynamo.config.patch(recompile_limit=3):
    for step in range(6):
        net.phase = f"train-{step}"
        compiled(x)
"""
HEALTHY = "compile(lambda x: x.sin() + 1)(x)"
