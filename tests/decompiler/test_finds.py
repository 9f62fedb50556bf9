"""Code on which fuzzing or a library once showed a fault. Each must be verified, alone and in a function."""

import sys
import textwrap
import warnings

import pytest

from torchglass.decompiler.pipeline import decompile_code

FINDS = [
    ((3, 10), 'def load(name):\n    "A docstring."\n    __import__(name)'),
    ((3, 10), "class C(a == (b or c) >= d not in e):\n    pass"),
    ((3, 10), "class C:\n    with a:\n        pass"),
    ((3, 10), "class C:\n    x = [f(item) for item in f]"),
    ((3, 10), "class C:\n    (a): int = 3"),
    ((3, 10), "class C:\n    def f(self):\n        self.__hidden = 1"),
    ((3, 10), "class C:\n    match a:\n        case b.c:\n            pass\n        case True if d:\n            pass"),
    ((3, 10), "if a >= b >= c:\n    pass"),
    ((3, 10), "if False:\n    dead: int\nlive: str = ''"),
    ((3, 10), "match (n := [a for n in n]):\n    case b if c:\n        pass\n    case b if d:\n        pass"),
    ((3, 10), "while True:\n    try:\n        f()\n    except E:\n        continue\n    else:\n        break"),
    ((3, 10), "while lambda **a: a if b else a:\n    pass"),
    ((3, 10), "x = {a for a in b if c if () for c in c}"),
    ((3, 10), "x = [a for b, b in c if None]"),
    ((3, 10), "x = [a for a in (b if c else d)]"),
    ((3, 10), "x = {v: g for v in h for w in v}"),
    ((3, 10), "x = (a async for a in (lambda: b))"),
    ((3, 10), "def f():\n    global shared\n    [(shared := a) for _ in b]"),
    ((3, 10), "def __annotate__(format):\n    return {'a': format}"),
    ((3, 10), "try:\n    for a in b:\n        f()\nexcept E:\n    raise F\nwith c:\n    g()"),
    ((3, 10), "if a:\n try:\n  f()\n except E:\n  raise F\n except:\n  raise G"),
    ((3, 10), "def f():\n while a:\n  try:\n   g()\n  finally:\n   with c:\n    break\n   h()\n   break\n g()\n h()"),
    ((3, 10), "x = {a: a for i in a for j, k in [(a, b)]}"),
    ((3, 10), "class C:\n    with a:\n        pass\n\n    def f():\n        pass"),
    ((3, 11), "try:\n    a\nexcept* E:\n    pass\nelse:\n    b"),
    ((3, 12), "type Alias[T: a(*b, key=c)] = 'Later'"),
]


@pytest.mark.parametrize("in_function", [False, True])
@pytest.mark.parametrize("source", [source for since, source in FINDS if sys.version_info >= since])
def test_is_verified(source, in_function):
    if in_function:
        source = f"def outer():\n{textwrap.indent(source, '    ')}"
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", SyntaxWarning)
        code = compile(source, "<test>", "exec")
    assert decompile_code(code).unverified is None
