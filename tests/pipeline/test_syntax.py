"""The parsers of values on the command line."""

import contextlib
import math
import random

import pytest

from torchglass.pipeline import selection, settings, values
from torchglass.pipeline.errors import OptionError
from torchglass.pipeline.selection import Builtin
from torchglass.pipeline.types import Type, shape_of, type_of

FRAGMENTS = [
    *",;:.=!-+_ \t\n\0\\'\"[](){}xXn/*#\N{SUPERSCRIPT TWO}\N{ARABIC-INDIC DIGIT THREE}\ud800",
    *(
        "f32",
        "4",
        "0",
        "1e999",
        "9" * 5000,
        "-" * 3000,
        "~",
        "opt",
        "parse",
        "m:v",
        ".py",
        "None",
        "1j",
        "b''",
        "lambda",
    ),
]


def named(reference):
    return f"<{reference}>"


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        (" 4 , 7 ", ["4", "7"]),
        ("f32[4,n],(1,2),{1:2,3:4}", ["f32[4,n]", "(1,2)", "{1:2,3:4}"]),
        ("4,6; 4,6", ["4,6", "4,6"]),
        ("4,6;", ["4,6"]),
        ("'a;b',\"c,]\"", ["'a;b'", '"c,]"']),
        ("", []),
    ],
)
def test_splitting(text, parts):
    assert values.split(text) == parts


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("-1e3", -1000.0),
        ("-inf", -math.inf),
        ("true", True),
        ("'a:b'", "a:b"),
        ("[m:v, (1, inf)]", ["<m:v>", (1, math.inf)]),
        (r"C:\my files\m.py:v", r"<C:\my files\m.py:v>"),
    ],
)
def test_values(text, value):
    assert values.value(text, named) == value


@pytest.mark.parametrize(
    ("text", "shape"),
    [("4x6", (4, 6)), (" 4 X n ", (4, "n")), ("[4x6]", (4, 6)), ("[max]", ("max",)), ("(4,)", (4,)), ("()", ())],
)
def test_shapes(text, shape):
    assert shape_of(text) == shape


def test_case_matters_in_a_size_and_not_in_a_type():
    assert type_of(" torch.BFloat16 [ 4 , N ] ") == Type("bfloat16", (4, "N"))


@pytest.mark.parametrize(
    ("items", "names"),
    [
        ("", "parse resolve infer specialize opt"),
        ("-infer -opt", "parse resolve specialize"),
        ("!codegen -opt -cconv", "parse resolve infer specialize codegen"),
        ("parse opt !infer opt", "parse opt resolve infer opt"),
    ],
)
def test_selecting(items, names):
    assert [step.name for step in selection.select(items.split(), selection.up_to(Builtin.opt))] == names.split()


def test_printed_literals_are_read_back():
    rng = random.Random(0)

    def literal(depth):
        if depth and rng.random() < 0.5:
            return rng.choice([list, tuple])(literal(depth - 1) for _ in range(rng.randrange(4)))
        return rng.choice([rng.randint(-99, 99), rng.gauss(0, 1e5), None, "".join(rng.choices(FRAGMENTS[:24], k=4))])

    for _ in range(1000):
        args = [literal(3) for _ in range(rng.randint(1, 4))]
        text = rng.choice([",", " , ", ";"]).join(map(repr, args))
        assert settings.read({"fn": len, "args": (text,)}, named)["args"] == args, text


@pytest.mark.parametrize("option", ["args", "types", "shapes", "pipeline", "config"])
def test_any_text_is_read_or_refused(option):
    rng, accepted = random.Random(option), 0
    weights = [1 if len(fragment) < 100 else 0.1 for fragment in FRAGMENTS]  # The huge ones are slow to read.
    for _ in range(600):
        text = "".join(rng.choices(FRAGMENTS, weights, k=rng.randint(1, 7)))
        with contextlib.suppress(OptionError):
            options = settings.read({"fn": len, option: (text,)}, lambda reference: {})
            selection.select(options["pipeline"], [Builtin.parse])
            accepted += 1
    assert 0 < accepted < 600
