"""A seeded slice of the fuzzers. The verifier shares the decoder, so only running the code can show a fault there."""

import pytest
from decompiler.assembler import VERSION, Step, assemble, disassemble
from decompiler.fuzz import FUZZERS, fault
from decompiler.random_functions import compile_function
from decompiler.spies import observe

from torchglass.decompiler.pipeline import decompile_code

SEEDS = {"statements": 60, "coroutines": 30, "shuffled": 40, "rewired": 60, "syntax": 30}


@pytest.mark.parametrize(("kind", "seed"), [(kind, seed) for kind, count in SEEDS.items() for seed in range(count)])
def test_random_code_is_verified_and_runs_alike(kind, seed):
    assert FUZZERS[kind](seed) is None


def test_spies_tell_similar_functions_apart():
    once = compile_function("def f(a, b):\n    if a and b:\n        g()")
    twice = compile_function("def f(a, b):\n    t = a and b\n    if t:\n        g()")
    assert any(observe(once, world) != observe(twice, world) for world in range(12))


def resumed(source, prologue, marker):
    """The function with a prologue that jumps to where it loads the global `marker`, as a resume function's does."""
    code = compile_function(source)
    steps = disassemble(code)
    operand = code.co_names.index(marker)
    landing = next(s for s in steps if s.name == "LOAD_GLOBAL" and s.arg >> (VERSION >= (3, 11)) == operand)
    start = sum(step.name == "RESUME" for step in steps[:1])
    steps[start:start] = [*prologue(steps), Step("GOTO", target=landing)]
    return assemble(steps, code)


def steps_before(name):
    """A prologue that repeats the function's own steps from its first load of `b` up to the step called `name`."""

    def prologue(steps):
        first = next(index for index, step in enumerate(steps) if step.name.startswith("LOAD_FAST") and step.arg == 1)
        last = next(index for index, step in enumerate(steps) if index > first and step.name == name)
        return [Step(step.name, step.arg, caches=step.caches) for step in steps[first:last]]

    return prologue


def test_jump_into_while():
    code = resumed("def f(a):\n    while a:\n        g(1)\n        if g:\n            h(2)", lambda _: [], "h")
    assert fault(code) is None


def test_jump_into_for_keeps_its_iterator():
    code = resumed("def f(a, b):\n    for a in b:\n        g(a)\n        h(a)", steps_before("FOR_ITER"), "h")
    assert fault(code) is None
    assert "_next(" in decompile_code(code).text


@pytest.mark.skipif(VERSION == (3, 10), reason="its handlers are set up by instructions, which a jump would skip")
def test_jump_into_try_takes_a_state_variable():
    source = "def f(a):\n while a:\n  try:\n   g(1)\n   h(2)\n  except Injected:\n   g(3)"
    code = resumed(source, lambda _: [], "h")
    assert fault(code) is None
    assert "_state0" in decompile_code(code).text
