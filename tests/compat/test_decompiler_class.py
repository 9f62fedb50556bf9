import pytest

import torchglass as depyf


def swap(pair, log):
    first, second = pair
    first, second = second, first
    for item in pair:
        if item:
            log.append(item)
    return first, second


def chained(a, b, c):
    return c(a) + c(b)


def rebuilt(text, name):
    scope = {}
    exec(text, scope)
    return scope[name]


@pytest.mark.parametrize("target", [swap, swap.__code__])
def test_it_takes_a_function_or_its_code(target):
    decompiler = depyf.Decompiler(target)
    assert decompiler.code is swap.__code__
    assert rebuilt(decompiler.decompile(), "swap")((0, 2), log := []) == (2, 0)
    assert log == [2]


@pytest.mark.parametrize("width", [1, 2, 8])
def test_indentation(width):
    text = depyf.Decompiler(swap).decompile(indentation=width)
    assert f"\n{' ' * 3 * width}log.append(item)\n" in text
    assert rebuilt(text, "swap")((1, 2), []) == (2, 1)


def test_temporaries_and_the_function_are_named_as_asked(monkeypatch):
    monkeypatch.setenv("DEPYF_REMOVE_TEMP", "0")
    assert "__temp_" in depyf.Decompiler(chained).decompile()
    text = depyf.Decompiler(chained).decompile(temp_prefix="held_", overwite_fn_name="other")
    assert "held_" in text and "__temp_" not in text
    assert rebuilt(text, "other")([1], [2], len) == 2


@pytest.mark.parametrize(
    "options", [{"indentation": 0}, {"indentation": "\t"}, {"temp_prefix": "1x"}, {"temp_prefix": ""}], ids=str
)
def test_bad_options_are_named(options):
    with pytest.raises(ValueError, match=f"^{next(iter(options))} must be"):
        depyf.Decompiler(swap).decompile(**options)


def test_a_builtin_is_refused():
    with pytest.raises(depyf.decompiler.DecompilationError, match="has no Python bytecode"):
        depyf.Decompiler(len).decompile()
