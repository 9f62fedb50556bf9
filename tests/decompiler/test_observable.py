"""Differences between a function and its text that a program can observe, and that are easy to overlook.

Each is tested twice: the verifier must reject the wrong text, and the decompiler must write a right one.
"""

import __future__

import asyncio
import inspect
import marshal
import os
import random
import subprocess
import sys
import textwrap
import types

import pytest
from decompiler.assembler import VERSION, assemble, disassemble
from decompiler.random_functions import compile_function

from torchglass import decompile
from torchglass.decompiler.pipeline import decompile_code
from torchglass.decompiler.source import Style
from torchglass.decompiler.syntax.names import nested_code
from torchglass.decompiler.verify import difference

pytestmark = pytest.mark.filterwarnings("error")
ANNOTATIONS = __future__.annotations.compiler_flag


def code_of(source, name="f"):
    module = compile(textwrap.dedent(source), "<test>", "exec", dont_inherit=True)
    return next(code for code in nested_code(module) if code.co_name == name)


def both(code, **scope):
    """The function, and the one that its text defines, each with globals of its own."""
    namespace = dict(scope)
    exec(decompile(code), namespace)
    return types.FunctionType(code, dict(scope)), namespace[code.co_name]


def outcome(function, *arguments):
    try:
        return function(*arguments)
    except Exception as error:
        return type(error), str(error)


WRONG = {
    "a set in another order": (
        "def f():\n for b in {64, 32, 16, 8}: g(b)",
        "def f():\n for b in {8, 16, 32, 64}: g(b)",
    ),
    "a new set in another order": ("def f(): return {64, 32, 16, 8}", "def f(): return {8, 16, 32, 64}"),
    "a copy for the list itself": (
        "def f(a, b):\n t = [*b]\n return t, t",
        "def f(a, b):\n t = []\n t.extend(u := [*b])\n return t, u",
    ),
    "update for **": ("def f(a, b): return {**a, **b}", "def f(a, b):\n t = {**a}\n t.update(b)\n return t"),
    "extend for *": ("def f(a, b): return [a, *b]", "def f(a, b):\n t = [a]\n t.extend(b)\n return t"),
    "keywords copied late": (
        "def f():\n d = {}\n g(d)\n t = g\n t(**d, **h())",
        "def f():\n d = {}\n g(d)\n t = g\n u = h()\n t(**d, **u)",
    ),
    "a future lost": ("from __future__ import annotations\ndef f(): exec(g)", "def f(): exec(g)"),
    "a mangled name": (
        "class C:\n def f():\n  def __g(): pass\n  return __g",
        "def f():\n def _C__g(): pass\n return _C__g",
    ),
    "a lambda named": ("def f(): return lambda: 1", "def f():\n def _lambda(): return 1\n return _lambda"),
    "a docstring lost": ("def f():\n 'Text.'\n g()", "def f():\n g()"),
    "a line number that the author gave": (
        "def f():\n class C:\n  __firstlineno__ = 77\n return C",
        "def f():\n class C:\n  pass\n return C",
    ),
    "a local that eval reads": ("def f():\n x = 1\n return eval('x')", "def f():\n return eval('x')"),
    "the argument that super reads": (
        "class C:\n def f(self, a):\n  self = a\n  return super()",
        "class C:\n def f(self, a):\n  return super()",
    ),
    **{
        f"{name} read late": (f"def f():\n t = {name}\n g()\n return t", f"def f():\n g()\n return {name}")
        for name in ("__import_cache", "__import_json", "__compiled_fn_cache", "__resume_at_step")
    },
}


@pytest.mark.parametrize(("original", "wrong"), WRONG.values(), ids=WRONG)
def test_the_verifier_rejects(original, wrong):
    assert difference(code_of(original), code_of(wrong), {}, {}) is not None
    assert decompile_code(code_of(original)).unverified is None


USES_OF_A_SET = (
    "return [b for b in S]",
    "return list(b for b in S)",
    "r = []\n for b in S: r.append(b)\n return r",
    "s = S\n r = list(s)\n s.add(a)\n return r + list(s)",
    "return a in S, [b for b in S], [*S]",
)
ITEMS = {
    "integers": lambda chance: 8 * chance.randrange(-20, 500),
    "names": lambda chance: f"name{chance.randrange(10**6)}",
    "anything": lambda chance: chance.choice((None, 2j, b"x", (1, "a b"), chance.random(), chance.randrange(99))),
}


@pytest.mark.parametrize("from_pyc", [False, True])
@pytest.mark.parametrize("item", ITEMS.values(), ids=ITEMS)
def test_constant_sets_keep_their_order(item, from_pyc):
    chance = random.Random(0)
    for size in (2, 3, 3, 4, 4, 6, 12, 40):
        for use in USES_OF_A_SET:
            display = f"{{{', '.join(repr(item(chance)) for _ in range(size))}}}"
            code = compile_function(f"def f(a):\n {use.replace('S', display)}")
            original, rebuilt = both(marshal.loads(marshal.dumps(code)) if from_pyc else code)
            assert [rebuilt(a) for a in range(16)] == [original(a) for a in range(16)]


@pytest.mark.parametrize("seed", [92, 116, 155, 232, 266, 340])
def test_a_set_whose_items_crowd_into_one_slot_is_written_out(seed):
    """The hashes of these floats end in eight zero bits. The seeds give sets in which one search meets a dead end."""
    chance = random.Random(seed)
    items = [chance.random() for _ in range(10)] + chance.sample(range(99), 9)
    code = compile_function(f"def f():\n return [*{{{', '.join(map(repr, items))}}}]")
    original, rebuilt = both(marshal.loads(marshal.dumps(code)))
    assert rebuilt() == original()


def test_a_set_of_strings_keeps_its_order_under_each_hash_seed():
    program = """
        import torchglass
        def f():
            return [w for w in {'sum', 'mean', 'max', 'min'}], list({'a b', 'c d', 'e f'}), 'x' in {'c', 'b', 'a'}
        text, namespace = torchglass.decompile(f), {}
        exec(text, namespace)
        assert namespace["f"]() == f() and "in {'a', 'b', 'c'}" in text, text
    """
    for seed in "123":
        command = [sys.executable, "-W", "error", "-c", textwrap.dedent(program)]
        subprocess.run(command, env={**os.environ, "PYTHONHASHSEED": seed}, check=True, timeout=120)


def test_a_set_that_is_built_item_by_item_is_not_folded():
    steps = disassemble(compile_function("def f(): return (g, 64.0, 32.0, 16.0, 8.0)"))
    code = compile_function("def f(): return (g, 64.0, 32.0, 16.0, 8.0)")
    for step in steps:
        step.name, step.arg = ("BUILD_SET", 4) if step.name == "BUILD_TUPLE" else (step.name, step.arg)
    original, rebuilt = both(assemble(steps, code), g=0)
    assert list(rebuilt()) == list(original())


@pytest.mark.parametrize("display", ["{**a, **g(b)}", "[*a, *g(b)]", "(*a, *g(b))", "{*a, *g(b)}", "{1: 2, **g(b)}"])
def test_a_display_built_across_statements_takes_the_same_operands(display, monkeypatch):
    monkeypatch.setenv("DEPYF_REMOVE_TEMP", "0")
    code = compile_function(f"def f(a, b): return {display}")
    assert ".update(" in decompile(code) or ".extend(" in decompile(code)
    original, rebuilt = both(code, g=lambda value: value, __const_0=tuple)
    for operand in ({"k": 1}, [("k", 1)], types.MappingProxyType({"k": 1}), 3, None, "ab"):
        assert outcome(rebuilt, {}, operand) == outcome(original, {}, operand)


def test_a_generator_under_types_coroutine_can_be_awaited():
    @types.coroutine
    def f():
        yield
        return types

    plain = f.__code__.replace(co_flags=f.__code__.co_flags & ~inspect.CO_ITERABLE_COROUTINE)
    assert difference(f.__code__, plain, {}, {}) is not None

    async def wait():
        return await both(f.__code__, types="the program's own")[1]()

    assert asyncio.run(wait()) == "the program's own"


@pytest.mark.parametrize("call", ["exec", "run"])
def test_an_inner_exec_inherits_the_future(call):
    code = code_of(f"from __future__ import annotations\ndef f(scope): {call}('def g(x: Later): pass', scope)")
    for function in both(code, run=exec):
        function(scope := {})
        assert scope["g"].__annotations__ == {"x": "Later"}


@pytest.mark.parametrize(("source", "mode"), [("x: Later = exec(y)", "exec"), ("exec(y)", "eval")])
def test_a_future_that_the_text_cannot_import_is_named(source, mode):
    text = decompile(compile(source, "<test>", mode, ANNOTATIONS))
    assert text == f"# Compile this with the flag of `from __future__ import annotations`.\n{source}\n"


def test_a_text_that_joins_others_in_a_file_imports_no_future():
    source = decompile_code(code_of("from __future__ import annotations\ndef f(): g()"), Style(standalone=True))
    assert source.unverified is None and source.text.startswith("# Compile this with")
    compile(f"x = 1\n{source.text}", "<test>", "exec")


@pytest.mark.parametrize("definition", ["def __hook(): pass", "async def __hook(): pass", "class __hook: pass"])
@pytest.mark.parametrize("decorator", ["", "@note\n  "])
@pytest.mark.parametrize("result", ["__hook", "(lambda: __hook)()"])
def test_a_private_definition_keeps_its_name(definition, decorator, result):
    names = []
    code = code_of(f"class C:\n def f():\n  {decorator}{definition}\n  return {result}")
    original, rebuilt = both(code, note=lambda made: names.append(made.__name__) or made)
    assert original().__name__ == rebuilt().__name__ == "__hook"
    assert names == (["__hook"] * 2 if decorator else [])


def test_a_class_body_keeps_a_private_method_as_written():
    assert decompile(code_of("class C:\n def __hook(self): g()", "C")) == "def __hook(self):\n    g()\n"


@pytest.mark.parametrize("name", ["__firstlineno__", "__static_attributes__", "__qualname__", "__module__"])
def test_a_class_keeps_what_the_author_stored(name):
    original, rebuilt = both(code_of(f"def f():\n class C:\n  {name} = '77'\n return C"))
    assert getattr(rebuilt(), name) == getattr(original(), name)
    assert decompile(compile(f"{name} = 77", "<test>", "exec")) == f"{name} = 77\n"


@pytest.mark.parametrize(
    "name",
    ["__import_cache", "__import_json", "__compiled_fn_x", "__resume_at_x"]
    + (["__compiled_fn_1", "__resume_at_30_2"] if VERSION >= (3, 11) else []),  # 3.10 has no columns to tell them by
)
def test_a_global_named_like_dynamos_is_the_users(name):
    source = f'def f():\n    """Text."""\n    {name}\n    return ({name}, (x := g()), x)\n'
    assert decompile(code_of(source)) == source


def test_a_global_that_the_code_assigns_is_not_dynamos():
    source = "def f():\n    global __compiled_fn_1\n    return (__compiled_fn_1, (__compiled_fn_1 := 2))\n"
    assert decompile(code_of(source)) == source


@pytest.mark.parametrize("use", ["sum(super().sum())", "(lambda x: sum(x))(super().sum())"])
def test_a_method_may_use_a_global_of_its_own_name(use):
    text = decompile(code_of(f"class C:\n def sum(self): return {use}", "sum"))
    assert text == f"def sum(self):\n    global sum\n    return {use}\n"


def test_an_attribute_of_its_own_name_needs_no_declaration():
    assert "global" not in decompile(code_of("class C:\n def f(self): return super().f()"))


def test_a_class_with_free_variables_may_use_a_global_of_its_own_name():
    assert decompile(code_of("def f(a):\n global C\n class C:\n  x = C, a", "C")) == "x = (C, a)\n"


@pytest.mark.skipif(VERSION < (3, 15), reason="there are no lazy imports")
def test_an_import_that_must_be_eager_stays_so():
    eager, free = (compile(source, "<test>", "exec") for source in ("try: import a\nexcept: raise", "import a"))
    assert difference(eager, free, {}, {}) is not None
