"""Each case is a program with a fault on the line marked `# here`, and the edits that follow the advice."""

import textwrap
from typing import NamedTuple

import pytest


class Case(NamedTuple):
    program: str
    says: str
    advises: str
    edits: dict


def calling(function, calls):
    return f"{textwrap.dedent(function).strip()}\nf = compile(f)\n{calls}\n"


ADD = "def f(x):\n    return x + 1  # here"
NET = """
class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.step, self.phase = 1, "train-0"

    def forward(self, x):
        {body}  # here

net = Net()
f = compile(net)
for step in range(1, 4):
    {assignment}
    f(x)
"""
RECOMPILES = {
    "size": Case(
        calling(ADD, "for n in (3, 5, 7):\n    x = torch.ones(n)\n    f(x)"),
        "x.size(0) changed from 3 to 5 (assigned at program.py:6)",
        "pass dynamic=True to torch.compile at program.py:4",
        {"compile(f)": "compile(f, dynamic=True)"},
    ),
    "two sizes": Case(
        calling(ADD, "for n in (3, 5): f(torch.ones(n, n + 4))"),
        "x.size(0) changed from 3 to 5",
        "pass dynamic=True",
        {"compile(f)": "compile(f, dynamic=True)"},
    ),
    "an operator's constant": Case(
        """
        def f(p):
            return torch.nn.functional.dropout(x, p)  # here
        f = compile(f, backend="aot_eager")
        for p in (0.1, 0.2, 0.3): f(p)
        """,
        "p changed: 0.1, 0.2, 0.3",
        "keep it in a tensor",
        {
            "torch.nn.functional.dropout(x, p)": "x * (torch.rand_like(x) > p) / (1 - p)",
            ": f(p)": ": f(torch.tensor(p))",
        },
    ),
    "an array's dtype": Case(
        calling("def f(a):\n    return x * torch.as_tensor(a)  # here", "f(x.numpy()); f(x.double().numpy())"),
        ": a.dtype changed from float32 to float64",
        "convert a to one dtype",
        {"double().numpy()": "double().numpy().astype('float32')"},
    ),
    "a variable of a closure": Case(
        """
        def make(name="a"):
            def f():
                return x * len(name)  # here
            def rename():
                nonlocal name
                name += "b"
            return compile(f), rename
        f, rename = make()
        f(); rename(); f()
        """,
        "name changed from 'a' to 'ab' (assigned at program.py:7)",
        "keep the changing part of name out",
        {"x * len(name)": "x * 2", "rename(); f()": "rename(); f() * 2"},
    ),
    "static size": Case(
        f"{ADD}\nf = compile(f, dynamic=False)\nfor n in (3, 5, 7): f(torch.ones(n))",
        "x.size(0) changed: 3, 5, 7",
        "dynamic=True",
        {"dynamic=False": "dynamic=True"},
    ),
    "loop over a size": Case(
        calling(
            """
            def f(x):
                y = x.sin()
                return sum(y[t] for t in range(y.shape[0]))  # here
            """,
            "for n in (3, 5, 7): f(torch.ones(n))",
        ),
        "x.size(0) changed: 3, 5, 7",
        "pad x to one size",
        {"f(torch.ones(n))": "f(torch.nn.functional.pad(torch.ones(n), (0, 8 - n)))"},
    ),
    "branch on a size": Case(
        """
        def f(x):
            y = x.sin()
            return y * 2 if x.shape[0] > 6 else y  # here
        f = compile(f, dynamic=True)
        for n in (3, 9): f(torch.ones(n))
        """,
        "x.size(0) changed from 3 to 9",
        "take this branch outside",
        {"y * 2 if x.shape[0] > 6 else y": "y", "f(torch.ones(n))": "f(torch.ones(n)) * (2 if n > 6 else 1)"},
    ),
    "size one": Case(
        f"{ADD}\nf = compile(f, dynamic=True)\nfor n in (3, 1): f(torch.ones(n))",
        "x.size(0) changed from 3 to 1",
        "sizes 0 and 1 always get a variant",
        {"ones(n)": "ones(max(n, 2))"},
    ),
    "parameter": Case(
        """
        def f(layer):
            return layer.weight.sum()  # here
        f = compile(f, dynamic=True)
        with torch._dynamo.config.patch(force_parameter_static_shapes=True):
            for n in (3, 5): f(torch.nn.LayerNorm(n))
        """,
        "layer.weight.size(0) changed from 3 to 5",
        "force_parameter_static_shapes = False",
        {"shapes=True": "shapes=False, force_nn_module_property_static_shapes=False"},
    ),
    "dtype": Case(
        calling(ADD, "f(x); f(x.double())"),
        "x.dtype changed from float32 to float64",
        ".to(dtype)",
        {"double()": "double().to(torch.float32)"},
    ),
    "device": Case(
        calling(ADD, "f(x.to('meta')); f(x)"),
        "x.device changed from meta to cpu",
        ".to(device)",
        {"f(x)\n": "f(x.to('meta'))\n"},
    ),
    "rank": Case(
        calling(ADD, "f(x[:1]); f(x[0])"), "x.dim() changed from 2 to 1", "unsqueeze", {"x[0]": "x[0].unsqueeze(0)"}
    ),
    "stride": Case(
        calling(ADD, "f(x); f(torch.ones(8, 4).t())"),
        "x.stride(0) changed",
        "contiguous",
        {".t()": ".t().contiguous()"},
    ),
    "requires_grad": Case(
        calling(ADD, "f(x); f(x.clone().requires_grad_())"),
        "x.requires_grad changed from False to True",
        "detach",
        {"_grad_()": "_grad_().detach()"},
    ),
    "int attribute": Case(
        NET.format(body="return x / self.step", assignment="net.step = step"),
        "Net.forward recompiled 2 times: self.step changed: 1, 2, 3 (assigned at program.py:13)",
        "allow_unspec_int_on_nn_module = True, and pass dynamic=True",
        {
            "compile(net)": "compile(net, dynamic=True)",
            "range(1, 4)": "range(2, 5)",
            "    f(x)": "    with torch._dynamo.config.patch(allow_unspec_int_on_nn_module=True): f(x)",
        },
    ),
    "str attribute": Case(
        NET.format(body="return x * self.phase.startswith('train')", assignment="net.phase = f'train-{step}'"),
        "self.phase changed: 'train-1', 'train-2', 'train-3' (assigned at program.py:13)",
        "keep the changing part of self.phase out of Net.forward",
        {"net.phase = f'train-{step}'": "net.phase, net.number = 'train', step"},
    ),
    "training": Case(
        NET.format(body="return x * 2 if self.training else x + 1", assignment="net.train(step > 1)"),
        "self.training changed from False to True",
        "set the mode before the first call",
        {"step > 1": "True"},
    ),
    "global": Case(
        calling("def f(x):\n    return x * SCALE  # here", "for SCALE in (2, 3, 4): f(x)"),
        "SCALE changed: 2, 3, 4 (assigned at program.py:5)",
        "in a tensor",
        {"(2, 3, 4)": "torch.arange(3)"},
    ),
    "number": Case(
        calling("def f(x, n):\n    return x * n  # here", "for n in (2, 3, 4): f(x, n)"),
        "n changed from 2 to 3",
        "pass dynamic=True",
        {"compile(f)": "compile(f, dynamic=True)"},
    ),
    "loop over a number": Case(
        calling(
            """
            def f(x, n):
                x = x * n
                for _ in range(n):  # here
                    x = x + 1
                return x
            """,
            "for n in (2, 3, 4): f(x, n)",
        ),
        "n changed: 2, 3, 4",
        "outside the compiled function",
        {": f(x, n)": ": [f(x, 1) for _ in range(n)]"},
    ),
    "flag": Case(
        calling("def f(x, on):\n    return x * 2 if on else x + 1  # here", "for on in (True, False): f(x, on)"),
        "on changed from True to False",
        "one variant for each value",
        {"x * 2 if on else x + 1": "torch.where(on, x * 2, x + 1)", ": f(x, on)": ": f(x, torch.tensor(on))"},
    ),
    "None": Case(
        calling(
            "def f(x, m):\n    if m is None:  # here\n        m = torch.ones(4, 8)\n    return x * m",
            "f(x, None); f(x, x + 1)",
        ),
        "m changed from None to Tensor",
        "in place of None: `torch.ones(4, 8)`",
        {"x, None": "x, torch.ones(4, 8)"},
    ),
    "list": Case(
        calling(
            "def f(xs):\n    return sum(xs)  # here", "xs = []\nfor _ in range(3):\n    xs.append(x + 1)\n    f(xs)"
        ),
        "len(xs) changed: 1, 2, 3 (assigned at program.py:7)",
        "stacked into one",
        {
            "sum(xs)": "xs.sum(0)",
            "compile(f)": "compile(f, dynamic=True)",
            "    f(xs)": "    f(torch.stack([x, *xs]))",
            "range(3)": "range(2)",
        },
    ),
    "dict": Case(
        calling("def f(d):\n    return sum(d.values())  # here", "f({'a': x}); f({'b': x})"),
        "the keys of d changed from 'a' to 'b'",
        "same keys",
        {"'b'": "'a'"},
    ),
    "attribute that comes and goes": Case(
        calling(
            "class O: pass\ndef f(x, o):\n    return x + hasattr(o, 'a')  # here", "o = O(); f(x, o); o.a = 1; f(x, o)"
        ),
        "o.a changed from absent to present",
        "set o.a before the first call",
        {"o = O()": "o = O(); o.a = 0"},
    ),
    "function": Case(
        calling("def f(x, g):\n    return g(x)  # here", "for _ in range(3): f(x, eval('lambda t: t + 1'))"),
        "g was a different function each time",
        "create g once",
        {"for _ in range(3): f(x, eval('lambda t: t + 1'))": "g = eval('lambda t: t + 1'); f(x, g); f(x, g)"},
    ),
    "class": Case(
        calling(
            "def f(x, o):\n    return x * o.k  # here", "K = lambda: type('K', (), {'k': 2})()\nf(x, K()); f(x, K())"
        ),
        "o was of another class named K",
        "define that class once",
        {"lambda: type('K', (), {'k': 2})()": "type('K', (), {'k': 2})"},
    ),
    "aliasing": Case(
        calling("def f(x, y):\n    return x + y  # here", "f(x, x + 1); f(x, x)"),
        "x and y changed from distinct tensors to one tensor",
        ".clone()",
        {"f(x, x)": "f(x, x.clone())"},
    ),
    "hook": Case(
        calling(
            "def f(x, m):\n    return m(x)  # here",
            "m, hook = torch.nn.ReLU(), lambda *a: None\nm.register_forward_hook(hook)\n"
            "f(x, m); m.register_forward_hook(hook); f(x, m)",
        ),
        "m._forward_hooks",
        "register every hook before the first call",
        {"f(x, m); m.register_forward_hook(hook);": "m.register_forward_hook(hook); f(x, m);"},
    ),
    "learning rate": Case(
        """
        weight = torch.nn.Parameter(x); weight.grad = x + 1
        optimizer = torch.optim.SGD([weight], lr=0.1)
        schedule = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.9)
        f = compile(lambda: weight.data.mul_(optimizer.param_groups[0]["lr"]))  # here
        for _ in range(2): f(); optimizer.step(); schedule.step()
        """,
        "['lr'] changed from 0.1 to 0.09",
        "lr=torch.tensor(",
        {"lr=0.1": "lr=torch.tensor(0.1)"},
    ),
    "PyTorch's modules": Case(
        "layers = [torch.nn.ReLU(), torch.nn.Tanh(), torch.nn.GELU()]\nfor layer in layers: compile(layer)(x)  # here",
        "share this code, and its recompile limit",
        "one module that contains them all",
        {"for layer in layers: compile(layer)": "compile(torch.nn.Sequential(*layers))"},
    ),
    "grad mode": Case(
        calling("def f(x):\n    return x + 1", "f(x)\nwith torch.no_grad(): f(x)  # here"),
        "grad mode changed from on to off",
        "set the mode before the first call",
        {"f(x)\nwith": "with torch.no_grad(): f(x)\nwith"},
    ),
    "autocast": Case(
        calling("def f(x):\n    return x + 1", "f(x)\nwith torch.autocast('cpu'): f(x)  # here"),
        "autocast changed from off to bfloat16",
        "inside the compiled function",
        {"return x + 1": "with torch.autocast('cpu'): return x + 1", "\nwith torch.autocast('cpu'): f": "\nf"},
    ),
    "backend": Case(
        "def f(x):\n    return x + 1\nbackend = lambda: lambda graph, inputs: graph\n"
        "for _ in range(2):\n    g = torch.compile(f, backend=backend())\n    g(x)  # here",
        "the backend was a different object",
        "call torch.compile once",
        {"for _ in range(2):\n    g = torch.compile(f, backend=backend())": "g = compile(f)\nfor _ in range(2):"},
    ),
}


def breaking(line, before="", call="f(x)"):
    return f"{before}\ndef f(x):\n    x = x + 1\n    {line}  # here\n    return x * 2\nf = compile(f)\n{call}\n"


def with_setting(setting):
    return {"\nf(x)": f"\nwith torch._dynamo.config.patch({setting}): f(x)"}


BREAKS = {
    "assert": Case(
        breaking("assert x.sum() > 0, f'not positive: {x}'"),
        "it checks the value of a tensor",
        "assert it in the graph",
        {"assert x.sum() > 0, f'not positive: {x}'": "torch._assert_async(x.sum() > 0, 'not positive')"},
    ),
    "print": Case(
        breaking("print(x)"), "print()", "reorderable_logging", with_setting("reorderable_logging_functions={print}")
    ),
    "logging": Case(
        breaking("log.info('step')", "import logging; log = logging.getLogger('program')"),
        "logging",
        "is_compiling",
        {"    log.info": "    if not torch.compiler.is_compiling(): log.info"},
    ),
    "asked for": Case(
        breaking("torch._dynamo.graph_break()"), "asks for one", "remove", {"torch._dynamo.graph_break()": "pass"}
    ),
    "optimizer": Case(
        breaking("optimizer.step()", "optimizer = torch.optim.SGD([torch.nn.Parameter(x)])"),
        "an optimizer's step()",
        "outside the compiled function",
        {"optimizer.step()": "pass", "\nf(x)": "\nf(x); optimizer.step()"},
    ),
    "disabled": Case(
        breaking("x = g(x)", "@torch.compiler.disable\ndef g(x): return x.sin()"),
        "torch.compiler.disable",
        "remove that decorator",
        {"@torch.compiler.disable": ""},
    ),
    "disabled module": Case(
        breaking("x = g(x)", "g = torch.nn.Tanh()\ng = torch.compiler.disable(g)"),
        "torch.compiler.disable",
        "remove that decorator",
        {"g = torch.compiler.disable(g)": ""},
    ),
    "branch": Case(
        breaking("x = -x if x.sum() > 0 else x"),
        "branches on the value of a tensor",
        "torch.where",
        {"-x if x.sum() > 0 else x": "torch.where(x.sum() > 0, -x, x)"},
    ),
    "item": Case(
        breaking("x = x / x.max().item()"),
        "as a Python number",
        "write `x.max().detach()`",
        {".item()": ".detach()"},
    ),
    "tolist": Case(
        breaking("y = x.tolist()"),
        "tolist()",
        "on the compiled function's result",
        {"x.tolist()": "x", "\nf(x)": "\nf(x).tolist()"},
    ),
    "mask": Case(
        breaking("x = x[x > 0]"),
        "what the mask selects depends on the data",
        "capture_dynamic_output_shape_ops",
        with_setting("capture_dynamic_output_shape_ops=True"),
    ),
    "comparison": Case(
        breaking("x = x * torch.equal(x, x.sin())"),
        "depends on the value of a tensor",
        "(a == b).all()",
        {"torch.equal(x, x.sin())": "(x == x.sin()).all()"},
    ),
    "deepcopy": Case(
        breaking("x = copy.deepcopy(x)", "import copy"),
        "copy.deepcopy cannot be traced (in library code, at",
        ".detach().clone()",
        {"copy.deepcopy(x)": "x.detach().clone()"},
    ),
    "backward": Case(
        breaking("x.sum().backward()", "x.requires_grad_()"),
        "backward()",
        "outside the compiled function",
        {"x.sum().backward()": "pass", "\nf(x)": "\nf(x).sum().backward()"},
    ),
    "rnn": Case(
        breaking("x = rnn(x)[0]", "rnn = torch.nn.GRU(8, 2)"), "GRU", "allow_rnn", with_setting("allow_rnn=True")
    ),
    "C function": Case(
        breaking("x = x * os.getpid()", "import os; pid = torch.tensor(os.getpid())"),
        "getpid cannot be traced",
        "pass in the result",
        {"x * os.getpid()": "x * pid"},
    ),
    "anything else": Case(
        breaking("x = x * len(json.dumps([1]))", "import json; size = len(json.dumps([1]))"),
        "(in library code, at json/encoder.py:",
        "compute it once, outside the function",
        {"x * len(json.dumps([1]))": "x * size"},
    ),
}
LOOP = """
def body(x):
    {body}
def f(x):
    for _ in range(40):
        x = body(x)
    return x
compile(f)(x)
"""
COMPILING_THE_BODY = {"compile(f)(x)": "body = compile(body); f(x)"}
LAYERS = """
class Block(torch.nn.Linear):
    def forward(self, x):
        {body}
net = torch.nn.Sequential(*(Block(8, 8, bias=False) for _ in range(34)))
compile(net)(x.requires_grad_())
"""
LARGE = {
    "layers": Case(
        LAYERS.format(body="return (x @ self.weight).sin().cos()  # here"),
        "this line makes 102 of the 102 operations",
        ".compile() on each repeated block",
        {"compile(net)": "for block in net: block.compile(backend='eager')\nnet"},
    ),
    "one line": Case(
        LOOP.format(body="return (x * 2).sin().cos()  # here"),
        "this line makes 120 of the 120 operations",
        "loop outside it",
        COMPILING_THE_BODY,
    ),
    "several lines": Case(
        LOOP.format(body="x = x + 1\n    x = x.sin().cos()  # here\n    x = x * 2\n    return x - 1"),
        "this line and 3 more in the same loop make 200 of the 200 operations",
        "loop outside it",
        COMPILING_THE_BODY,
    ),
}
ATTEMPT = "import contextlib\n{}\nwith contextlib.suppress(Exception): f(x)"
ERRORS = {
    "the program's": Case(
        ATTEMPT.format("@compile\ndef f(x):\n    return x @ x  # here"),
        "RuntimeError: a and b must have same reduction dim",
        "correct this line",
        {"x @ x": "x @ x.T"},
    ),
    "the backend's": Case(
        ATTEMPT.format(
            "def f(x):  # here\n    return x + 1\nf = torch.compile(f, backend=lambda graph, inputs: 1 / 0)"
        ),
        "ZeroDivisionError",
        "aot_eager",
        {"lambda graph, inputs: 1 / 0": "'aot_eager'"},
    ),
    "fullgraph": Case(
        ATTEMPT.format("@compile(fullgraph=True)\ndef f(x):\n    print(x)  # here\n    return x + 1"),
        "print() cannot be traced",
        "move the print out",
        {"print(x)": "pass"},
    ),
}
CASES = {"recompile": RECOMPILES, "graph_break": BREAKS, "large_graph": LARGE, "compile_error": ERRORS}
CASES_OF = {
    "size-changes": "size; two sizes; static size; loop over a size; branch on a size; size one; parameter",
    "value-changes": "an operator's constant; a variable of a closure; int attribute; str attribute; global; "
    "number; loop over a number; flag; None",
    "optimizer-setting": "learning rate",
    "train-and-eval": "training; grad mode",
    "memory-layout": "stride",
    "tensor-changes": "an array's dtype; dtype; device; rank; requires_grad; aliasing",
    "container-changes": "list; dict; attribute that comes and goes",
    "object-changes": "function; class",
    "hooks-change": "hook",
    "shared-module-code": "PyTorch's modules",
    "global-state-changes": "autocast",
    "backend-changes": "backend",
    "tensor-assert": "assert",
    "print-call": "print",
    "logging-call": "logging",
    "explicit-break": "asked for",
    "optimizer-step": "optimizer",
    "disabled-function": "disabled; disabled module",
    "tensor-branch": "branch",
    "tensor-item": "item",
    "tensor-tolist": "tolist",
    "data-dependent-shape": "mask",
    "data-dependent-value": "comparison",
    "deepcopy-call": "deepcopy",
    "backward-call": "backward",
    "rnn-module": "rnn",
    "builtin-call": "C function",
    "untraceable-code": "anything else",
    "unrolled-layers": "layers",
    "unrolled-loop": "one line; several lines",
    "invalid-operation": "the program's",
    "backend-error": "the backend's",
    "fullgraph-break": "fullgraph",
}
"""The ids of rules are released, so a case stays with its rule."""
RULE_OF = {name: rule for rule, names in CASES_OF.items() for name in names.split("; ")}


@pytest.mark.parametrize(
    ("kind", "name", "case"),
    [pytest.param(k, name, case, id=f"{k}, {name}") for k in CASES for name, case in CASES[k].items()],
)
def test_a_fault_is_found_at_its_line_and_goes_with_the_fix(run, kind, name, case):
    program = textwrap.dedent(case.program).lstrip("\n")
    (finding,) = [finding for finding in run(program).findings if finding.kind == kind]
    assert case.says in finding.summary
    assert case.advises in finding.fix
    assert finding.file.endswith("program.py")
    assert finding.line == 2 + program[: program.index("# here")].count("\n")
    assert finding.code.endswith("# here")
    assert finding.rule == RULE_OF[name]

    for old, new in case.edits.items():
        assert old in program
        program = program.replace(old, new)
    fixed = run(program)
    assert fixed.findings == []
    assert list(fixed.path.glob("*Captured_Graph*"))


def test_the_layers_of_an_ordinary_deep_model_are_no_finding(run):
    assert run(LAYERS.format(body="x = x @ self.weight\n        x = x.sin()\n        return x.cos()")).findings == []
