"""Generates seeded programs for each rewrite that changes code, and inputs for them.

Each program has a function `f(x, y, t)` and a line marked `# here`. Many contain something that makes the edit wrong.
"""

import textwrap

import numpy
import torch

HEAD = """\
import copy
import logging
import torch

log = logging.getLogger("generated")
log.disabled = True
shared, seen = None, []

class Recorder:
    def norm(self, value):
        seen.append("called")
        return value * 1

    def error(self, message):
        seen.append(message)

    def scale(self, value):
        return value.mul_(2) * 1

recorder = Recorder()

"""

DTYPES = (
    *(torch.float32, torch.float64, torch.float16, torch.bfloat16, torch.complex64),
    *(torch.int64, torch.int8, torch.uint8, torch.bool),
)
DATA = (
    *([1, 4, 2], [0, -4, 2], [0, 0, 0], [100, 127, -128], [-1, -1, -2], [1e-6, 0, 2e-6], [6e4, 6e4, 1], [0.1, 0.1, 0]),
    *([float("inf"), float("nan"), 1], [2**53 + 1, 0, 0], [], [3], 100, 0, -2),
)
NUMBERS = (0, 3, 600, -1, 0.1, 1e-50, True, False, float("nan"), None)


def value(draw, tensors=0.85):
    if draw.random() > tensors:
        return draw.choice([*NUMBERS, numpy.array([1.0, -2.0, 4.0]), numpy.float64(2), numpy.array([0, 1, 1], "uint8")])
    data, dtype = draw.choice(DATA), draw.choice(DTYPES)
    tensor = torch.tensor(data, dtype=torch.int64 if data == DATA[9] else torch.float64).to(dtype)
    if dtype.is_complex:
        tensor = tensor * draw.choice([1, 1j])
    return tensor.requires_grad_(dtype.is_floating_point and draw.random() < 0.5)


def arguments(draw):
    return value(draw), value(draw), value(draw, tensors=0.5)


def _module(draw, lines, variable):
    """Put the lines in `f`, where the variable may also be a global, a closure's, or read by `locals()`."""
    first = draw.choice(
        [
            *[[]] * 8,
            [f"global {variable}"],
            [f"nonlocal {variable}"],
            [f"readers.append(lambda: {variable})"],
            ["readers.append(lambda: x)"],
            ["abs = recorder.norm"],
            ["torch = recorder"],
        ]
    )
    lines = [*first, *lines]
    if draw.random() < 0.05:
        lines.insert(-1, f"seen.append(locals().get({variable!r}))")
    body = textwrap.indent("\n".join(lines), " " * 8)
    outer = f"def make():\n    {variable} = None\n    readers = [lambda: {variable}]\n"
    return f"{HEAD}{outer}\n    def f(x, y, t):\n{body}\n\n    return f, readers\n\nf, readers = make()\n"


def _test(draw):
    name = draw.choice("xy")
    limit = draw.choice(["0", "1", "100", "200", "-1", "0.1", "300.5", "9007199254740992", "t"])
    simple = [
        *(f"{name}.{how}() {draw.choice(['>', '<=', '==', '!='])} {limit}" for how in ("sum", "max", "min")),
        *(f"{name}.{how}().item() {draw.choice(['>', '<=', '==', '!='])} {limit}" for how in ("sum", "max", "min")),
        *(f"{name}.any()", f"{name}.all()", f"torch.any({name})", f"({name} == 0).any()", f"{name}.isnan().any()"),
        *(f"{name}.sum()", f"{name}.any().item()", f"0 < {name}.max() < 9", "t > 2", "t", "t == 0"),
    ]
    a, b = draw.choice(simple), draw.choice(simple)
    return draw.choice([a, a, a, f"not {a}", f"{a} and {b}", f"{a} or not {b}", f"not ({a} and {b})"])


def branch(draw):
    values = draw.choice(
        [
            ["x * 2", "-x", "x", "x / 4 - 1", "3 * x + x", "x + 1", "x * 0.5", "x / 1e-50"],
            ["x * 2", "x + 1", "x - 3"],
            ["x * 0.5 + y", "x + y * 0.5", "x + y", "y - x"],
            ["t * 2", "t + 1", "t"],
            ["x.sqrt()", "x.log() * 2", "1 / x", "x * x", "x.view(-1)", "x.detach() * 2", "x + y", "x.float()"],
            ["recorder.norm(x)", "recorder.scale(x)", "x * 2", "abs(x)"],
        ]
    )
    returns = draw.random() < 0.5

    def side():
        first, last = draw.choice(values), draw.choice(values)
        prepared = [[f"x = {first}"], [f"z = {first}"], ["z = True"], *[[]] * 4]
        before = draw.choice(prepared)
        last = draw.choice([f"{last} + z", f"z + {last}", "z"]) if before == [f"z = {first}"] else last
        return [f"    {line}" for line in (*before, f"{'return' if returns else 'x ='} {last}")]

    lines = [f"if {_test(draw)}:  # here", *side()]
    for _ in range(draw.choice([0, 0, 1, 2])):
        lines += [f"elif {_test(draw)}:", *side()]
    lines += ["else:", *side()] if draw.random() < 0.6 else []
    if not returns and draw.random() < 0.1:
        are_tensors = " and ".join(f"hasattr({name}, 'grad')" for name in "xyt")
        lines = [f"are_tensors = {are_tensors}", *lines, "if are_tensors: x.zero_()"]
    return _module(draw, [*lines, "return x"], "z") + draw.choice(["", "train = lambda loss: loss.backward()\n"])


def check(draw):
    error = draw.choice([*["ValueError('bad')"] * 4, "ValueError(recorder.norm(x))", "StopIteration", "RuntimeError"])
    lines = draw.choice(
        [[f"if {_test(draw)}:  # here", f"    raise {error}"], [f"assert {_test(draw)}, f'{{t}}'  # here"]]
    )
    return _module(draw, [*lines, "return x"], "z")


def item(draw):
    source = draw.choice(["x", "x", "x.abs()", "x.abs()", "torch.abs(x)", "(x * 0.5)", "(x > 0)", "x[0]", "y"])
    number = f"{source}.{draw.choice(['max', 'max', 'min', 'amax', 'mean', 'std', 'sum', 'norm', 'any'])}().item()"
    use = draw.choice(
        ["x / z", "x / z", "x * z", "z * x", "x - z", "z - x", "x + z", "z / x", "y / z", "x / (z + 1e-8)"]
    )
    between = draw.choice([*[[]] * 6, ["z += 1e-8"], ["x = y"], ["for x in [y]: pass"], ["if t is None: z = 1e-8"]])
    return _module(
        draw,
        draw.choice(
            [
                [f"return {use.replace('z', number)}  # here"],
                [f"z = {number}  # here", *between, f"return {use}"],
                [f"z = {number}  # here", "for _ in range(2):", f"    out = {use}", "    x = y", "return out"],
                ["for _ in range(2):", f"    z = {number}  # here", f"    x = {use}", "return x"],
                [f"z = {number}  # here", f"return [{use} for x in (x, y)]"],
            ]
        ),
        "z",
    )


def logger(draw):
    owner = draw.choice(["log", "log", "logging.getLogger('generated')", "recorder"])
    message = draw.choice(["'text'", "f'{x.shape}'", "(z := 'text')", "str(recorder.norm(x))", "str(abs(x))"])
    call = f"{owner}.error({message})"
    lines = draw.choice([[f"{call}  # here"], [f"if {_test(draw)}:  # here", f"    {call}"]])
    return _module(draw, ["z = 1", *lines, "return x, z"], "z")


def experts(draw):
    work = draw.choice(
        [
            *[["out[rows] = layers[e](x[rows])"], ["z = layers[e](x[rows])", "out.index_add_(0, rows, z)"]] * 3,
            ["out[rows] += x[rows] * torch.rand(1)"],
            ["out[rows] += x[rows] * recorder.norm(x)"],
            ["out[len(rows)] += 1"],
            ["out[e] = x[rows].sum() + 1"],
            ["t = x[rows].sum()", "out[rows] = t"],
        ]
    )
    lines = ["layers = [torch.neg, torch.abs, torch.square]", "out = torch.zeros_like(x)"]
    if draw.random() < 0.3:
        mask = draw.choice(["torch.nn.functional.one_hot(y, 3).T", "y[None] == torch.arange(3)[:, None]"])
        mask = draw.choice([mask, mask, f"({mask}) * -1", f"({mask})[:, None].expand(3, 2, -1)"])
        counts = draw.choice(["(mask.sum(-1) > 0)", "mask.any(dim=1)"])
        listed = draw.choice([".nonzero(as_tuple=True)[0]", ".nonzero().flatten()", ".nonzero()[0]"])
        pick = draw.choice(["(rows,) = torch.where(mask[e])", "(rows,) = mask[e].nonzero(as_tuple=True)"])
        lines += [f"mask = {mask}", f"hit = {counts}{listed}.tolist()  # here", "for e in hit:"]
        body = [pick, *work]
    else:
        lines += ["for e in range(3):"]
        amount = draw.choice(["rows.numel()", "rows.shape[0]", "len(rows)", "rows.sum()"])
        skip = [f"if {draw.choice([f'{amount} == 0', f'not {amount}', f'not {amount} == 0'])}:  # here", "    continue"]
        guard = f"if {draw.choice([f'{amount} > 0', 'rows.any()', f'not {amount}'])}:  # here"
        body = [f"rows = {draw.choice(['torch.where(y == e)[0]', 'y == e'])}"]
        body += draw.choice([[*skip, *work], [guard, *(f"    {line}" for line in work)]])
    ending = draw.choice(["return out", "return out", "return out, e", "return out, t"])
    return _module(draw, [*lines, *(f"    {line}" for line in body), ending], "z")


def routed_arguments(draw):
    count = draw.choice([0, 1, 4])
    routes = torch.tensor([draw.randrange(3) for _ in range(count)], dtype=torch.int64)
    return torch.arange(1, count + 1).to(draw.choice(DTYPES[:4] + DTYPES[5:8])), routes, 0


def counter(draw):
    start = draw.choice([0, 0, 62, 2**24 - 1, 2**63 - 2])
    tested = draw.choice(
        [
            *("self.n % 3 == 0", "self.n < 2", "not self.n % self.every", "(self.n + 1) // 2 > 1 and self.n != 5"),
            *("self.n > 16777216.5", "2**self.n > 0", "self.n * 0.1 > 0.3", "self.n > t", "self.n % self.rate == 0"),
        ]
    )
    use = draw.choice([*["pass"] * 5, "seen.append(self.n)", "x = x * self.n", "seen.append(getattr(self, 'n'))"])
    return HEAD + textwrap.dedent(f"""\
        class Model:
            def __init__(self):
                self.n = {start if "**" not in tested else 62}
                self.every = 2
                self.rate = 0.1

            def forward(self, x, t):
                self.n += 1  # here
                {use}
                return (x, 1) if {tested} else (x, 2)

        def f(x, y, t):
            first = Model()
            models = [first, copy.copy(first)] * 3
            return [model.forward(x, t) for model in models]
        """)


SCHEDULES = (
    "ExponentialLR(optimizer, 0.9999999)",
    "StepLR(optimizer, 2, 0.5)",
    "CosineAnnealingLR(optimizer, 3)",
    "CosineAnnealingWarmRestarts(optimizer, 2)",
    "LambdaLR(optimizer, lambda step: 1 / (step + 1))",
    "LinearLR(optimizer)",
    "PolynomialLR(optimizer)",
    "CyclicLR(optimizer, 0.1, 1, 2, cycle_momentum=False)",
    "OneCycleLR(optimizer, 1.0, 20, cycle_momentum=False)",
    "SequentialLR(optimizer, [LinearLR(optimizer), CosineAnnealingLR(optimizer, 5)], [3])",
    "ChainedScheduler([ConstantLR(optimizer), ExponentialLR(optimizer, 0.9)])",
)


def rate(draw):
    groups = draw.choice(["[a]", "[a]", "[a]", "[{'params': [a]}, {'params': [b]}]"])
    use = draw.choice(
        [
            *["pass"] * 3,
            "seen.append(float(schedule.get_last_lr()[0]))",
            "seen.append(schedule.get_last_lr()[0])",
            "seen.append(optimizer.param_groups[0]['lr'])",
            "for group in optimizer.param_groups: group['lr'] *= 0.5",
        ]
    )
    return HEAD + textwrap.dedent(f"""\
        from torch.optim.lr_scheduler import *

        def f(x, y, t):
            a, b = (torch.ones(2, dtype=torch.float64, requires_grad=True) for _ in range(2))
            optimizer = torch.optim.{draw.choice(["SGD", "AdamW"])}({groups}, lr={draw.choice([1, 0.1])})  # here
            schedule = {draw.choice(SCHEDULES)}
            for _ in range(8):
                a.grad, b.grad = torch.ones_like(a), torch.ones_like(b)
                optimizer.step()
                schedule.step()
                {use}
            return a.detach(), b.detach()
        """)
