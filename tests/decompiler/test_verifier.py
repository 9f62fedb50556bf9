"""The verifier must reject whatever behaves differently, and accept other spellings of the same."""

import ast
import random

import pytest
from decompiler.random_functions import compile_function, random_source
from decompiler.spies import observe

from torchglass.decompiler.pipeline import decompile_code
from torchglass.decompiler.verify import difference


def function(body):
    return compile_function("def f(a, b):\n" + "\n".join(f"    {line}" for line in body.split("\n")))


DIFFERENT = {
    "two effects swapped": ("g(a)\nh(b)", "h(b)\ng(a)"),
    "operands computed in another order": ("return g(a) + h(b)", "t = h(b)\nreturn g(a) + t"),
    "a global read late": ("t = g\nh()\nreturn t", "h()\nreturn g"),
    "a swap done in sequence": ("a, b = b, a\nreturn a, b", "a = b\nb = a\nreturn a, b"),
    "a handler dropped": ("try:\n    g()\nexcept E:\n    h()", "g()"),
    "a handler widened": ("try:\n    g()\nexcept E:\n    raise\nh()", "try:\n    g()\n    h()\nexcept E:\n    raise"),
    "a final body run only on success": ("try:\n    g()\nfinally:\n    h()", "g()\nh()"),
    "code moved into a handler": (
        "try:\n    g()\nexcept:\n    pass\nelse:\n    return\nh()",
        "try:\n    g()\nexcept:\n    h()",
    ),
    "code moved out of a with": ("with a:\n    g()\n    h()", "with a:\n    g()\nh()"),
    "a value tested twice": ("if a and b:\n    g()", "t = a and b\nif t:\n    g()"),
    "a test dropped": ("if a:\n    pass\ng()", "g()"),
    "a comparison negated": ("if not a < b:\n    g()", "if a >= b:\n    g()"),
    "zero turned negative": ("return g(0.0)", "return g(-0.0)"),
    "an int turned into a float": ("return (1, 2)", "return (1.0, 2)"),
    "a bool turned into an int": ("return a in {True, 2}", "return a in {1, 2}"),
    "an in-place operator made plain": ("a += b\nreturn a", "a = a + b\nreturn a"),
    "one list made two": ("t = []\nreturn t, t", "return [], []"),
    "a list changed after it escaped": ("t = []\ng(t)\nt.append(1)", "t = []\nt.append(1)\ng(t)"),
    "a key hashed late": ("t = {a: 1}\ng()\nreturn t", "g()\nreturn {a: 1}"),
    "a deletion dropped": ("del a\nreturn a", "return a"),
    "a loop that ends early": ("for a in b:\n    g(a)", "for a in b:\n    g(a)\n    break"),
    "a difference in the third turn of a loop": (
        "x = y = a\nwhile g(x):\n    x, y = y, b",
        "x = y = a\nwhile g(x):\n    x = y",
    ),
    "an iterator taken twice": ("for a in b:\n    g(a)", "from builtins import iter\nfor a in iter(b):\n    g(a)"),
    "a keyword renamed": ("g(x=a)", "g(y=a)"),
    "a nested function changed": ("return lambda: a + 1", "return lambda: a + 2"),
    "a default changed": ("return lambda x=1: x", "return lambda x=2: x"),
    "a generator made plain": ("return\nyield", "return"),
    "a local made global": ("x = a", "global x\nx = a"),
}
ALIKE = {
    "a temporary": ("return g(h(a))", "t = g\nu = h(a)\nreturn t(u)"),
    "a list that never escapes": ("return g(a, b)", "t = [b]\nt[0:0] = [a]\nreturn g(*t)"),
    "a flag for a jump": (
        "for a in b:\n    if a:\n        break\nelse:\n    g()",
        "t = False\nfor a in b:\n    if a:\n        t = True\n        break\nif not t:\n    g()",
    ),
    "a final body written out": ("try:\n    g()\nfinally:\n    h()", "try:\n    g()\nexcept:\n    h()\n    raise\nh()"),
}


@pytest.mark.parametrize(("original", "mutant"), DIFFERENT.values(), ids=DIFFERENT)
def test_rejects(original, mutant):
    assert difference(function(original), function(mutant), {}, {}) is not None
    assert difference(function(mutant), function(original), {}, {}) is not None


@pytest.mark.parametrize(("original", "other"), ALIKE.values(), ids=ALIKE)
def test_accepts(original, other):
    assert difference(function(original), function(other), {}, {}) is None


def swap_statements(node, chance):
    if len(getattr(node, "body", ()) if isinstance(node, ast.stmt) else ()) > 1:
        index = chance.randrange(len(node.body) - 1)
        node.body[index : index + 2] = node.body[index + 1], node.body[index]
        return True


def drop_handler(node, chance):
    if isinstance(node, ast.Try):
        node.body, node.handlers, node.orelse = node.body + node.orelse, [], []
        node.finalbody = [ast.Pass()]
        return True


def retest(node, chance):
    if isinstance(node, ast.If):
        node.test = ast.parse(f"(twice := {ast.unparse(node.test)}) and twice", mode="eval").body
        return True


def negate_zero(node, chance):
    if isinstance(node, ast.Constant) and repr(node.value) == "0.0":
        node.value = -0.0
        return True


def swap_operands(node, chance):
    if isinstance(node, ast.BoolOp):
        node.values.reverse()
        return True


def rename(node, chance):
    if isinstance(node, ast.Name) and node.id in "abc":
        node.id = chance.choice([name for name in "abc" if name != node.id])
        return True


def mutants(mutate):
    """Pairs of a random function, and its decompiled text with one change that running them both can tell."""
    for seed in range(400):
        original, chance = compile_function(random_source(seed)), random.Random(seed)
        if len(original.co_code) > 3000:
            continue
        tree = ast.parse(decompile_code(original).text)
        nodes = list(ast.walk(tree))
        chance.shuffle(nodes)
        if any(mutate(node, chance) for node in nodes):
            try:
                mutant = compile_function(ast.unparse(tree))
            except SyntaxError:
                continue
            if any(observe(original, world) != observe(mutant, world) for world in range(12)):
                yield original, mutant


@pytest.mark.parametrize("mutate", [swap_statements, drop_handler, retest, negate_zero, swap_operands, rename])
def test_rejects_mutated_output(mutate):
    found = mutants(mutate)
    for _ in range(8):
        original, mutant = next(found)
        assert difference(original, mutant, {}, {}) is not None
