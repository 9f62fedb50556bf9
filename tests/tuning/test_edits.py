"""The edits of `tune`, each made on a small file that is then run."""

import runpy
import sys
import time

import pytest
import torch
from support import write

from torchglass.fixing.files import Files
from torchglass.profiling.spans import STATEMENTS
from torchglass.trials.variation import Variation
from torchglass.tuning import naming, patching
from torchglass.tuning.protocol import Choice, Region, Survey
from torchglass.tuning.tracing import Tracer


@pytest.fixture(autouse=True)
def as_in_a_run(monkeypatch):
    for name, value in Variation().environment().items():
        monkeypatch.setenv(name, value)


def bodies_in(file):
    tracer = Tracer()
    tracer.start()
    try:
        result = runpy.run_path(str(file))["result"]
    finally:
        tracer.stop()
    return result, [each.subject for each in tracer.parts.values() if each.kind == STATEMENTS]


def function_with(loop):
    lines = "".join(f"        {line}\n" for line in loop)
    head = "import torch\ndef run(x):\n    y, seen = x * 2, []\n    for i in range(3):\n"
    return f"{head}{lines}    return x + y\nresult = run(torch.arange(3.0))\n"


@pytest.mark.parametrize(
    ("loop", "moved"),
    [
        (["t = x * i + 1", "x = t.sin()", "y += x * t", "seen.append(y)"], [3]),
        (["x, y = (", "    y * 2,  # Swapped.", "    x - 1,", ")"], [1]),
        (["x[1:] = x[:-1] * 2 + 1"], [1]),
        (["if i:", "    x = x * 2 + 1", "y = y + x.sum().item()"], [1]),
        (["def peek(): return x", "x = x * 2 + 1", "y = peek() * x + y"], [1, 1]),
        (["y = (x if not i else z) * 2 + 1", "z = y"], []),
        (["try:", "    x = x * 2 + 1", "finally:", "    pass"], []),
        (["x = x * 2 + 1; y = y * 2 + 1"], []),
        (["x = x * 2 + len(locals())"], []),
    ],
)
def test_a_loops_body_is_moved_only_where_that_keeps_its_results(tmp_path, loop, moved):
    file = write(tmp_path / "loop.py", function_with(loop))
    expected, bodies = bodies_in(file)
    assert [len(each.statements) for each in bodies] == moved
    regions = {each.words: Region(each.words, frozenset(), 0, 0, edit=each.edit()) for each in bodies}
    texts = patching.texts_for(Choice(frozenset(regions)), Survey(regions=regions, backend="eager"), Files(time.time()))
    for text in texts.values():
        assert text.count(b'@torch.compile(backend="eager")') == len(moved)
        file.write_bytes(text)
    assert bool(texts) == bool(moved) and torch.equal(runpy.run_path(str(file))["result"], expected)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("net = make()\nif True:\n    for _ in [0]:\n        use(net[1])", ("net[1]", 3)),
        ("net = raw = make()\nif not net:\n    net = None\nuse(net[1])", ("raw[1]", 4)),
        ("for fold in [0]:\n    net = make()\n    for _ in [0]:\n        use(net[1])", ("net[1]", 3)),
        ("def main():\n    nets = {'a': make()}\n    use(nets['a'][1])\nmain()", ("nets['a'][1]", 3)),
        ("net = torch.compile(torch.nn.ModuleDict({'a': make()}))\nuse(net.a)", ("net.a", 2)),
        ("use(make())", None),
        ("def main():\n    global net\n    net = make()\n    use(net)\nmain()", None),
    ],
)
def test_a_module_is_named_where_it_exists_already(tmp_path, source, expected):
    file, found = write(tmp_path / "names.py", source), []

    def use(module):
        scopes = naming.scopes_from(sys._getframe(), lambda code: code.co_filename == str(file))
        found.append(naming.name_of(module, scopes))

    def make():
        return torch.nn.Sequential(torch.nn.ReLU(), torch.nn.Tanh())

    runpy.run_path(str(file), {"use": use, "make": make, "torch": torch})
    assert [name and (name.expression, name.before.start[0]) for name in found] == [expected]
