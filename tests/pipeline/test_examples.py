"""The command lines of the manual, as typed."""

import numpy as np
import torch
from support import python

STEPS = ["parse", "resolve", "infer", "specialize", "opt"]


def test_literals_in_a_process_of_its_own():
    result = python("-m", "torchglass", "run", "x:hibou", "--args", "4,7", cwd=".")
    assert (result.returncode, result.stdout, result.stderr) == (0, "Result: 11\n", "")


def test_variables(torchglass):
    assert torchglass("run x:hibou --args x:x1,x:x2").output == "Result: 12.5\n"


def test_an_array(torchglass):
    expected = torch.from_numpy(np.arange(24.0).reshape(4, 6) + 8.5)
    assert torchglass("run x:hibou --args x:x2,x:x3").output == f"Result: {expected}\n"


def test_with_no_types_it_assumes_float32_and_says_so(torchglass):
    output = torchglass("show x:hibou").stdout
    assert output.startswith("# no --types or --args, so assuming float32 tensors: x: f32[4, 4], y: f32[4, 4]\n")
    assert 'add: "f32[4, 4]" = x + y' in output


def test_steps_by_name(torchglass):
    assert torchglass("show x:hibou --pipeline parse,resolve,infer,specialize,opt --types i64,i64").output == (
        '# == parse\ndef hibou(x: "i64[]", y: "i64[]"):\n'
        '    # x.py:11: return x + y\n    add: "i64[]" = x + y\n    return add\n\n'
        '# == resolve\ndef hibou(x: "i64[]", y: "i64[]"):\n'
        '    # x.py:11: return x + y\n    add: "i64[]" = aten.add.Tensor(x, y)\n    return add\n\n'
        "# == infer: nothing changed: PyTorch had already inferred every dtype and shape\n\n"
        "# == specialize: nothing changed: PyTorch had already fixed every size and scalar\n\n"
        "# == opt: nothing changed: ran cse, fold, dce\n"
    )


def test_steps_up_to_one(show):
    steps = show("x:hibou --pipeline '!opt' --args x:x2,x:x3")
    assert list(steps) == STEPS
    assert 'def hibou(x: "f32[]", y: "f64[4, 6]")' in steps["parse"]
    assert 'add: "f64[4, 6]" = aten.add.Tensor(x, y)' in steps["resolve"]


def test_a_pass(show):
    assert show("x:hibou --pipeline '!opt' --types i64,i64 -O inline")["opt"] == "opt: nothing changed: ran inline\n"


def test_a_gradient(show):
    steps = show("x:hibou --types f32,f32 --shapes '4x6;4x6' -g")
    assert 'gradient: "f32[4, 6]" = gradient([add], x, 1)' in steps["parse"]
    assert 'expand: "f32[4, 6]" = aten.expand.default(ones_like, [4, 6])\n    return expand' in steps["resolve"]


def test_a_second_derivative(torchglass):
    assert torchglass("run x:cube --args 2.0 -gg").output == "Result: 12.0\n"


def test_a_custom_command(torchglass):
    assert torchglass("y:inferred x:hibou --args x:x2,x:x3").output == (
        "x torch.float32 ()\ny torch.float64 (4, 6)\nadd torch.float64 (4, 6)\n"
    )


def test_help_and_completion_import_no_torch():
    program = (
        "import os, sys, contextlib; from torchglass.cli import main\n"
        "for line in ('--help', 'run --help', 'show --help', 'y:inferred --help'):\n"
        "    main(line.split(), 'torchglass', standalone_mode=False)\n"
        "for words in ('torchglass s', 'torchglass run --sc'):\n"
        "    os.environ.update(COMP_WORDS=words, COMP_CWORD=str(words.count(' ')))\n"
        "    os.environ.update(_TORCHGLASS_COMPLETE='bash_complete')\n"
        "    with contextlib.suppress(SystemExit): main(prog_name='torchglass')\n"
        "print('torch' in sys.modules)"
    )
    output = " ".join(python("-c", program, cwd=".").stdout.split())
    assert output.endswith("plain,show plain,--scalar False")
    assert "to the first argument or the one that --wrt names. Non-scalar outputs are summed." in output
