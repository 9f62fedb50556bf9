"""A running process gets the functions of another version of a file."""

import types

from support import write

from torchglass.trials.code_swap import CodeSwap


def test_generated_code_under_the_files_name_is_left_alone(tmp_path):
    old, new = (write(tmp_path / f"{word}.py", f"def f():\n    return {word!r}\n") for word in ("old", "new"))
    exec(compile(old.read_text(), str(old), "exec"), scope := {})
    generated = types.FunctionType(scope["f"].__code__.replace(co_consts=({}, {})), {})
    with CodeSwap({str(old.resolve()): (str(old), str(new))}).applied():
        assert (scope["f"](), generated()) == ("new", {})
    assert scope["f"]() == "old"
