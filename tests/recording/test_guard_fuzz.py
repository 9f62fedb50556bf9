"""Whatever Dynamo prints for a guard, the story stays valid Python and the diagnosis goes on."""

import ast
import os
import random
import warnings

import pytest
import torch
from diagnosis.programs import tracing

from torchglass.diagnosis.detectors.changes import failed_guard
from torchglass.dump import events
from torchglass.dump.history import Compile
from torchglass.formats.guard_failures import parse_guard_failure
from torchglass.formats.guard_trees import parse_guards
from torchglass.formats.guarded_values import requirements
from torchglass.recording.conditions import Conditions

PIECES = [*"()[]{}'\"\\#,:=<> \n\r\t\f\0\x1b\x85\u2028\udc80é", "  # ", " or ", "lambda: ", "(yield)", ":=", "9" * 5000]
PIECES += ["(" * 300, "L['", "*", "\\\n", "await ", " for a in b"]
MESSAGES = [
    "tensor 'x' size mismatch at index 0. expected 4, actual 3",
    "tensor 'x' dispatch key set mismatch. expected DispatchKeySet(CPU, AutogradCPU), actual DispatchKeySet(CPU)",
    "GLOBAL_STATE changed: grad_mode",
    "Duplicate tensors found: [\"L['x']\", \"L['y']\"]",
    "2 <= L['x'].size()[0] <= 4  # if len(x) < 5:  # net.py:3 in forward",
]


@pytest.fixture
def tree(dump, tmp_path):
    def guarded(layer, x, y, options, act):
        return act(layer(x)) * len(options["name"]) + y[: options["sizes"][0]].sum() if len(x) < 5 else x

    with tracing(log := tmp_path / "trace.log"):
        arguments = torch.ones(4, 2), torch.ones(3), {"name": "a'b", "sizes": [1]}, torch.relu
        torch.compile(guarded, backend="eager", dynamic=True)(torch.nn.Linear(2, 2), *arguments)
    return [line[1:] for line in log.read_text().splitlines() if line.startswith(("\t+- ", "\t| "))]


def mutated(line, rng):
    for _ in range(rng.randint(0, 3)):
        at = rng.randint(0, len(line))
        line = line[:at] + rng.choice(["", *PIECES]) + line[at + rng.choice([0, 0, 1, 7, 200]) :]
    return line


@pytest.mark.filterwarnings("ignore::SyntaxWarning")
def test_damaged_guards(tree):
    seen = 0
    for seed in range(int(os.environ.get("FUZZ_ROUNDS", 60))):
        rng = random.Random(seed)
        guards = events.Guards(0, *parse_guards("\n".join(mutated(line, rng) for line in tree), {}, [__file__]))
        with warnings.catch_warnings(record=True, action="always") as said:
            lines = Conditions.of(guards, __file__).lines({})
        assert not said, seed
        source = "\n".join(["def story():", " if (", *lines, " ): pass"])
        compile(source.encode(), f"seed {seed}", "exec")
        assert [type(node) for node in ast.parse(source).body[0].body] == [ast.If], seed
        assert all(line.isprintable() for line in lines), seed

        variant = Compile(record=[guards])
        reasons = [guard.text for guard in rng.sample(guards.guards, 5)] + [mutated(each, rng) for each in MESSAGES]
        for failure in map(parse_guard_failure, reasons):
            assert failed_guard(failure, variant) in (None, *range(len(guards.guards))), seed
        seen += sum(1 for guard in guards.guards for _ in requirements(guard.text))
    assert seen
