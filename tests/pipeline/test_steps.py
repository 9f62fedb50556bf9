"""What each step and pass does, and what is shown of it."""

import re

import pytest


def calls(code):
    return re.findall(r"= (aten\.\w+)", code)


def test_specialize_fixes_a_size_that_was_given_and_no_other(show):
    steps = show("zoo:by_size -t f32[m,n] --shapes mx6")
    assert 'def by_size(x: "f32[m, n]", m: "int(m)", n: "int(n)")' in steps["resolve"]
    assert steps["specialize"].startswith('specialize: no value was given for m\ndef by_size(x: "f32[m, 6]", m: "int')
    assert '"f32[6*m]" = aten.div.Tensor(pow_1, 6)' in steps["specialize"]


def test_specialize_fixes_scalars(show):
    steps = show("zoo:keywords -a [1,2],scale=2.5,shift=4 --scalar")
    assert 'shift: "int(shift)"' in steps["parse"] and '"float(scale)" = scale.item()' in steps["parse"]
    assert 'def keywords(x: "i64[2]")' in steps["specialize"]
    assert "(x, 2.5)" in steps["specialize"] and ", 4)" in steps["specialize"]


def test_a_made_up_value_that_shapes_the_graph_is_named(torchglass, show):
    assert show("zoo:branch -t f32[2],f32 --scalar")["parse"].startswith("parse: this graph is for limit <= 2.5\n")
    assert "was not given, and used n = 16" in torchglass("show zoo:unrolled -t f32[n] -p parse").stdout


def test_infer_types_what_a_custom_step_changed(show):
    steps = show("x:hibou -t f32[2],i64 -p !resolve,y:subtract,infer")
    assert "    add = aten.sub.Tensor(x, y)" in steps["y:subtract"]
    assert '    add: "f32[2]" = aten.sub.Tensor(x, y)' in steps["infer"]


@pytest.mark.parametrize(
    ("name", "left"),
    [
        ("cse", "cos sin mul add add add max"),
        ("dce", "sin mul sin mul add add add max"),
        ("fold", "cos sin mul sin mul add add max"),
        ("'CSE, fold' -O dce", "sin mul add add max"),
    ],
)
def test_each_pass_does_its_own_work(show, name, left):
    assert calls(show(f"zoo:wasteful -t f32[3] -O {name}")["opt"]) == [f"aten.{each}" for each in left.split()]


def test_a_pass_of_inductors(show):
    steps = show("zoo:clones -O remove_noop_ops")
    assert (calls(steps["resolve"]), calls(steps["opt"])) == (["aten.clone", "aten.sin"], ["aten.sin"])


def test_a_pass_that_would_be_unsafe_is_skipped_with_the_reason(show):
    assert "cse was skipped: the graph writes in place" in show("zoo:writes -p -resolve -O cse")["opt"]


def test_inline_dissolves_the_groups(show):
    steps = show("zoo:net -O inline")
    assert list(dict.fromkeys(re.findall(r"# \[([\w.]+)\]", steps["resolve"])))[:4] == ["0.fc", "0", "0.helper", "1"]
    assert not re.search(r"^ +# \[", steps["opt"], re.MULTILINE)
    assert calls(steps["opt"]) == calls(steps["resolve"])


def test_a_decorator_makes_no_group(show):
    assert re.findall(r"# \[(.*?)\]", show("zoo:decorated -p parse")["parse"]) == ["helper"]


@pytest.mark.parametrize(("name", "constant"), [("closure", "weight"), ("scaled", "SCALE"), ("project", "fc_bias")])
def test_cconv_makes_inputs_of_constants(show, name, constant):
    steps = show(f"zoo:{name} -t f32[3] -p parse,cconv")
    assert f'{constant}: "f32[3]" = self.{constant}' in steps["parse"]
    assert f'{constant}: "f32[3]"):' in steps["cconv"] and "= self." not in steps["cconv"]


def test_a_function_with_no_operation_has_a_graph_and_is_said_to_have_none(show):
    steps = show("zoo:swapped -t f32,i64")
    assert steps["parse"] == (
        "parse: there is no operation, so torch.compile itself would make no graph\n"
        'def swapped(x: "f32[]", y: "i64[]"):\n    return y, x\n\n'
    )
    assert steps["resolve"] == "resolve: nothing changed\n\n"


def test_diff_has_each_step_and_pass(show):
    steps = show("zoo:wasteful -t f32[3] --diff -O cse,dce,dce")
    assert '\n+    cos: "f32[3]" = aten.cos.default(x)' in steps["resolve"]
    assert re.findall(r"^- +(\w+):", steps["opt cse"], re.MULTILINE) == ["sin_1", "mul_1", "add"]
    assert steps["opt dce"] == "opt dce: nothing changed\n"


def test_plumbing_is_hidden_unless_asked_for(show):
    assert "return max_1[0], max_1[1]" in show("zoo:wasteful -t f32[3]")["opt"]
    plain = show("zoo:wasteful -t f32[3] --no-beautify")["opt"]
    assert "= operator.getitem(max_1, 1)\n    return (getitem, getitem_1)" in plain


def test_each_graph_is_shown_with_why_it_broke(torchglass):
    output = torchglass("show zoo:breaks -t f32[n] -p parse").stdout
    assert re.findall(r"graph (\d) of 3|graph break at (zoo.py:\d+) \((.*?)\):", output) == [
        ("1", "", ""),
        ("", "zoo.py:36", 'print("between")'),
        ("2", "", ""),
        ("", "zoo.py:37", "if y.sum() > 0:"),
        ("3", "", ""),
    ]
    assert "Data-dependent branching" in output and "ran on ones" in output
    assert 'def breaks(x: "f32[n]", y: "f32[n]", n: "int(n)")' in output


@pytest.mark.parametrize(
    ("line", "result"),
    [
        ("x:hibou -a 4,7 -O y:subtract", "-3"),
        ("x:hibou -a 4,7 -p y:backend", "-3"),
        ("x:hibou -a 4,7 -O y:subtract_in_graph", "-3"),
        ("x:hibou -a 4,7 -p parse,y:retraced,resolve,opt", "28"),
        ("x:hibou -a 4,7 -p y:STEPS,y.py:subtract", "-3"),
        ("zoo:scaled -a 1 -O y:doubled_constant", "tensor([2., 4., 6.])"),
        ("zoo:breaks -a 0.5 -O y:subtract", "-50.0"),  # The pass sends it down the other branch.
    ],
)
def test_run_executes_what_the_last_step_produced(torchglass, line, result):
    assert torchglass(f"run {line}").stdout.splitlines()[-1] == f"Result: {result}"


def test_a_changed_constant_is_a_change(show):
    assert "nothing changed" not in show("zoo:scaled -t f32[3] -O y:doubled_constant")["opt"]
