import dataclasses
import functools
import gc
import struct
import sys

import pytest
from decompiler.assembler import Step, assemble, disassemble
from decompiler.random_functions import compile_function

from torchglass import decompile
from torchglass.decompiler import DecompilationError
from torchglass.decompiler.pipeline import checked_text
from torchglass.decompiler.source import Style

pytestmark = pytest.mark.filterwarnings("error")


def scale(x, by):
    return x * by


class Layer:
    def forward(self, x):
        return x + 1

    @classmethod
    def make(cls):
        return cls()

    @property
    def size(self):
        return 3


class Callable:
    def __call__(self):
        return self


@functools.wraps(scale)
def wrapper(*args):
    return scale(*args)


SCALE = "def scale(x, by):\n    return x * by\n"
FORWARD = "def forward(self, x):\n    return x + 1\n"


@pytest.mark.parametrize(
    ("target", "expected"),
    [
        (scale, SCALE),
        (scale.__code__, SCALE),
        (functools.partial(scale, by=2), SCALE),
        (functools.lru_cache(scale), SCALE),
        (wrapper, SCALE),
        (Layer().forward, FORWARD),
        (Layer(), FORWARD),
        (Layer.make, "def make(cls):\n    return cls()\n"),
        (Layer.size, "def size(self):\n    return 3\n"),
        (Callable(), "def __call__(self):\n    return self\n"),
    ],
)
def test_finds_the_code(target, expected):
    assert decompile(target) == expected


@pytest.mark.parametrize("target", [len, [].append, functools.partial(print), Layer, 3, None, "def f(): pass", sys])
def test_refuses_what_has_no_bytecode(target):
    with pytest.raises(DecompilationError, match="has no Python bytecode"):
        decompile(target)


def test_free_variables_are_declared():
    count = 0
    assert decompile(lambda: count) == "def lambda_():\n    nonlocal count\n    return count\n"


def test_generated_function():
    point = dataclasses.make_dataclass("Point", ["x", "y"])
    assert decompile(point.__init__) == "def __init__(self, x, y):\n    self.x = x\n    self.y = y\n"


def test_reads_no_source(tmp_path):
    file = tmp_path / "module.py"
    file.write_text("def f():\n    return 'from the file'\n")
    code = compile_function("def f():\n    return 'from the bytecode'").replace(co_filename=str(file))
    opened = []
    sys.addaudithook(lambda event, args: event == "open" and args[0] == str(file) and opened.append(args))
    assert decompile(code) == "def f():\n    return 'from the bytecode'\n"
    assert opened == []


def with_constant(value):
    code = compile_function("def f():\n    return g(0.5)")
    return code.replace(co_consts=tuple(value if constant == 0.5 else constant for constant in code.co_consts))


@pytest.mark.parametrize(
    ("value", "description"),
    [(len, "the function len"), ([], "an instance of list"), (range(3), "range(0, 3)")],
)
def test_a_constant_without_a_literal_gets_a_name(value, description):
    assert decompile(with_constant(value)) == f"# __const_0 is {description}\ndef f():\n    return g(__const_0)\n"


def test_damaged_bytecode_is_refused():
    with pytest.raises(DecompilationError, match="damaged: LOAD_GLOBAL at offset"):
        decompile(compile_function("def f(): return g").replace(co_names=()))


def test_long_elif_chain():
    arms = "".join(f"    elif a == {number}:\n        f({number})\n" for number in range(1, 300))
    source = f"def f(a):\n    if a == 0:\n        f(0)\n{arms}    return g(a, h(a))\n"
    assert decompile(compile_function(source)) == source


def test_long_expression():
    source = f"def f(a):\n    return {' + '.join(f'a[{number}]' for number in range(500))}\n"
    assert decompile(compile_function(source)) == source


def test_nesting_past_the_limit_is_refused_and_leaves_the_interpreter_as_it_was():

    code = compile_function("def f(a): return -a")
    steps = disassemble(code)
    steps[-1:-1] = [Step("UNARY_NEGATIVE") for _ in range(20_000)]
    limit = sys.getrecursionlimit()
    with pytest.raises(DecompilationError, match="nested too deeply: the limit is 1,000"):
        decompile(assemble(steps, code))
    assert (sys.getrecursionlimit(), gc.isenabled()) == (limit, True)


@pytest.mark.parametrize("value", [float("nan"), -float("nan"), -float("inf"), -(1 + 0j), -2j, complex(-0.0, 0.0)])
def test_awkward_numbers_come_back_bit_for_bit(value):
    namespace = {"g": complex}
    exec(decompile(with_constant(value)), namespace)
    found = namespace["f"]()
    assert struct.pack("dd", found.real, found.imag) == struct.pack("dd", value.real, value.imag)


def test_temporaries_can_be_kept(monkeypatch):
    monkeypatch.setenv("DEPYF_REMOVE_TEMP", "0")
    text = decompile(compile_function("def f(a): return a(a(1))"))
    assert text == "def f(a):\n    _t0 = a(1)\n    _t1 = a(_t0)\n    return _t1\n"


def test_style_leaves_strings_alone(monkeypatch):
    monkeypatch.setenv("DEPYF_REMOVE_TEMP", "0")
    code = compile_function('def f(a):\n    """One.\nTwo.\n    Three."""\n    return a()')
    text = checked_text(code, Style(indentation=2, temporary_prefix="step"))
    assert text == 'def f(a):\n  """One.\nTwo.\n    Three."""\n  step0 = a()\n  return step0\n'
