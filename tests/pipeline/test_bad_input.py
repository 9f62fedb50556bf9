import pytest
from support import write

REFUSED = {
    "run xx:hibou": "no module 'xx'. Did you mean 'x'?",
    "run zo.py:helper": "no file 'zo.py'. Did you mean 'zoo.py'?",
    "run x:hibuo": "Did you mean 'hibou'?",
    "run x:x1": "x:x1 is not a function",
    "run x.py": "use `torchglass record x.py`",
    "run x.py --epochs 3": "use `torchglass record x.py`",
    "run x.hibou": "such as x:hibou",
    "run numpyy:sin": "Did you mean 'numpy'?",
    "run x:hibou --args 4 7": "as in --args 4,7",
    "run": "name a function",
    "run x:hibou -f x:cube": "two functions are named",
    "y:infered x:hibou": "Did you mean 'inferred'?",
    "x:hibou -a 4,7": "torchglass run x:hibou",
    "show x:hibou -p parse,reslove": "no step 'reslove'. Did you mean 'resolve'?",
    "show x:hibou -p '!otp'": "Did you mean 'opt'?",
    "show x:hibou -p opt": "write '!opt'",
    "show x:hibou -p -parse": "a pipeline starts with 'parse'",
    "show x:hibou -p '!codegen,opt'": "'opt' cannot follow 'codegen'",
    "show x:hibou -p x:x1": "'x:x1' is no step",
    "show x:hibou -t f33,i64": "no type 'f33'. Did you mean 'f32'?",
    "show x:hibou -t 'f32[4,6'": "lacks a closing ']'",
    "show x:hibou -O cze": "no pass 'cze'. Did you mean 'cse'?",
    "show x:hibou -p '!infer' -O cse": "-O picks the passes of the step 'opt'",
    "y:inferred x:hibou -O cse": "-O picks the passes of the step 'opt'",
    "run x:hibou -a 4": "hibou(x, y) needs 2 arguments, and --args has 1",
    "show x:hibou -t f32,f32,f32": "needs 2 arguments, and --types has 3",
    "show x:hibou -t f32,f32 --shapes 4x6": "--shapes has 1 value for 2 arguments",
    "show x:hibou --shapes '4x-6;4'": "'-6' in the shape '4x-6' is not a size",
    "run x:cube -a x:x3 -t f32[4,5]": "'x' is given the shapes [4, 5] and [4, 6]",
    "run x:cube -a x:x3 -t f32[n,n]": "the size n is both 4 and 6",
    "run x:cube -a 2.5 -t i64": "does not fit the type i64",
    "run x:cube -a 1e300": "does not fit the type f32",
    "show x:cube --shapes 4,6": "Write a shape as 4x6",
    "run x:cube -a [[1],[2,3]]": "cannot make a tensor for 'x'",
    "run x:cube -a 'print(1)'": "is neither a Python literal nor MODULE:VARIABLE",
    "run zoo:keywords -a 1,scael=2": "Did you mean 'scale'?",
    "run x:cube -t i64 -g": "cannot differentiate with respect to x: i64[]",
    "run x:cube -a 1 -g --wrt z": "no argument 'z'",
    "run x:cube -a 1 --wrt x": "Add -g",
    "run zoo:own_backward -a 1 -gg": "can differentiate a torch.autograd.Function only once",
    "run zoo:frozen_and_broken -a 1 -g": "autograd cannot go back through a graph",
    "run zoo:frozen_write -a 1 -g": "autograd cannot go back through a graph",
    "run x:hibou -a 1,2 -O y:loses_an_input": "it takes 1 inputs, and must take 2",
    "run x:hibou -a 1,2 -O y:crashes": 'in crashes\n    raise KeyError("no such node")',
    "run zoo:with_pi -a zoo:array -O y:crashes": 'in crashes\n    raise KeyError("no such node")',
    "run x:hibou -a 1,2 -p y:opaque": "returned a function, which is no graph",
    "show x:hibou -o ~no-such-user/graph.dot": "there is no folder ~no-such-user",
    "show x:hibou -o 'a\tb.dot'": "a character that cannot be printed",
    "show x:hibou -o graph.png": "-o writes .html, .svg or .dot",
    "show x:hibou -o absent/graph.dot": "there is no folder absent",
    "run -c absent.toml": "cannot read absent.toml",
    "run -c x:x1": "takes a TOML file or a dictionary",
    "show x:hibou --shapes '4x6;4x5'": "Error: the shapes do not broadcast",
    "show x:hibou -t f32[4,6],f32[5]": "x.py:11 in hibou\n    return x + y\n  called with x: f32[4, 6], y: f32[5]",
    "show x:hibou -t f32[n],f32[m]": "tensor a (16) must match the size of tensor b (24)",
    "run x:hibou -a [1,2],[1,2,3]": "Error: the shapes do not broadcast",
    "run zoo:exits -a 1": "in exits\n    raise SystemExit(3)",
    "run zoo:raises -a 1": 'in raises\n    raise ValueError("not today")',
    "y:inferred zoo:raises -a 1": 'in raises\n    raise ValueError("not today")',
    "run zoo:picks -a [1,2],[5]": "in picks\n    return x[index] + 1",
    "run zoo:picks -a [1,2],5": "in picks\n    return x[index] + 1",
}


@pytest.mark.parametrize(("line", "message"), REFUSED.items())
def test_one_message_and_status_2(torchglass, line, message):
    result = torchglass(line, status=2)
    assert message in result.stderr
    assert (result.stdout, sum(line.startswith("Error: ") for line in result.stderr.splitlines())) == ("", 1)
    assert "Traceback" not in result.stderr and "site-packages" not in result.stderr


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ("pipline = '!opt'", "no option 'pipline'. Did you mean 'pipeline'?"),
        ("scalar = 'no'", "'scalar' must be true or false"),
        ("grad = -1", "'grad' must be a count"),
        ("args = 4,7", "is not valid TOML"),
    ],
)
def test_a_bad_configuration(torchglass, tmp_path, contents, message):
    assert message in torchglass(f"run x:hibou -c {write(tmp_path / 'run.toml', contents)}", status=2).stderr


@pytest.mark.parametrize(("name", "line"), [("failing", "b = a / 0"), ("unreadable", "b = a /")])
def test_a_module_that_fails_shows_its_line(torchglass, tmp_path, name, line):
    file = write(tmp_path / f"{name}.py", f"a = 1\n{line}\n")
    assert f"{name}.py:2\n    {line}" in torchglass(f"run {file}:f", status=2).stderr
