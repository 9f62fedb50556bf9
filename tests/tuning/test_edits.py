"""The edits of `tune`, each made on a small file that is then run."""

import runpy
import sys
import time

import pytest
import torch
from support import write

from torchglass.dynamo import wrappers
from torchglass.fixing.files import Files
from torchglass.formats.stacks import Place
from torchglass.profiling.spans import STATEMENTS
from torchglass.trials.compiled import CompiledFunction
from torchglass.trials.variation import Variation
from torchglass.tuning import naming, patching, settings
from torchglass.tuning.installing import Installation
from torchglass.tuning.own_compiles import Site, Switch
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


@pytest.mark.parametrize(
    ("source", "without", "dynamic"),
    [
        (
            "@torch.compile\n@other\ndef f(x): ...",
            "@other\ndef f(x): ...",
            "@torch.compile(dynamic=True)\n@other\ndef f(x): ...",
        ),
        ("f = torch.compile(f)\nf(1)", "f(1)", "f = torch.compile(f, dynamic=True)\nf(1)"),
        (
            "g = torch.compile(f or h, dynamic=False)",
            "g = f or h",
            "g = torch.compile(f or h, dynamic=True)",
        ),
    ],
)
def test_the_programs_own_compile_is_taken_out_or_given_a_setting(tmp_path, source, without, dynamic):
    file = write(tmp_path / "own.py", f"import torch\n{source}\n")
    wrapper = torch.compile(torch.sin, backend="eager")
    function = CompiledFunction(Place(str(file), 2, "f"), wrappers.context_of(wrapper), torch.sin, wrapper)
    own = Site([Switch(function, (str(file), 2), None, False, wrapper)]).describe()
    survey, files = Survey(regions={"f": Region("f", frozenset(), 0, 0, own=own)}), Files(time.time())
    for choice, expected in ((Choice(), without), (Choice(frozenset("f"), (settings.DYNAMIC,)), dynamic)):
        assert patching.texts_for(choice, survey, files) == {str(file): f"import torch\n{expected}\n".encode()}


def test_a_trial_compiles_pytorchs_own_modules_and_one_optimizer_only_while_it_is_in_force():
    graphs, installation = [], Installation()
    keywords = {"backend": lambda graph, inputs: graphs.append(graph) or graph}
    model = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.Tanh())
    chosen, other = (torch.optim.SGD(model.parameters(), lr=0.1) for _ in range(2))
    torch.compiler.reset()
    installation.modules([model], keywords)
    installation.optimizer(chosen, keywords)
    model(torch.ones(2)).sum().backward()
    chosen.step()
    counts = [len(graphs)]
    with installation.in_force():
        for call in (lambda: model(torch.ones(2)), other.step, chosen.step):
            call()
            counts.append(len(graphs))
    assert counts == [0, 1, 1, 2] and "_compiled_call_impl" not in vars(model)
