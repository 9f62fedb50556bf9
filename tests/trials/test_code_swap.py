"""A running process gets the functions of another version of a file."""

import types

import pytest
import torch
from support import write

from torchglass.trials.code_swap import CodeSwap


def test_generated_code_under_the_files_name_is_left_alone(tmp_path):
    old, new = (write(tmp_path / f"{word}.py", f"def f():\n    return {word!r}\n") for word in ("old", "new"))
    exec(compile(old.read_text(), str(old), "exec"), scope := {})
    generated = types.FunctionType(scope["f"].__code__.replace(co_consts=({}, {})), {})
    with CodeSwap({str(old.resolve()): (str(old), str(new))}).applied():
        assert (scope["f"](), generated()) == ("new", {})
    assert scope["f"]() == "old"


def test_a_frame_of_dynamos_own_code_that_an_exception_keeps_alive_is_no_obstacle(tmp_path):
    source = "def f(x):\n    if x.sum() > 0:\n        raise ValueError\n    return {!r}\n"
    old, new = (write(tmp_path / f"{word}.py", source.format(word)) for word in ("old", "new"))
    exec(compile(old.read_text(), str(old), "exec"), scope := {})
    with pytest.raises(ValueError) as kept:
        torch.compile(scope["f"], backend="eager")(torch.ones(2))
    assert [each.name for each in kept.traceback].count("f") == 1
    for _ in range(2):  # After a reset, Dynamo no longer knows its code.
        with CodeSwap({str(old.resolve()): (str(old), str(new))}).applied():
            assert scope["f"](torch.zeros(2)) == "new"
        torch.compiler.reset()
