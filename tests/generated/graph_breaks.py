"""Seeded programs with graph breaks in awkward places, run alone and then from their decompiled source.

python tests/generated/graph_breaks.py FIRST_SEED COUNT      # compare; add --show to print the programs
"""

import argparse
import contextlib
import random
import sys
import tempfile
import textwrap
import warnings
from pathlib import Path

import torch
from torch._dynamo.convert_frame import register_bytecode_hook

import torchglass

PRELUDE = """
import contextlib
import torch

LOG = []
COUNT = 0


class Box:
    def __init__(self):
        self.front, self.back, self.calls = torch.ones(2), torch.zeros(2), 0


class Scope:
    def __init__(self, swallow=False):
        self.swallow = swallow

    def __enter__(self):
        LOG.append("enter")
        return 2

    def __exit__(self, kind, error, traceback):
        LOG.append("exit" if kind is None else "exit raising")
        return self.swallow


@torch.compiler.disable
def stop(value, *extra, tag="stop", **named):
    LOG.append((tag, len(extra), sorted(named), torch.is_grad_enabled()))
    return value


@torch.compiler.disable
def risky(value):
    LOG.append("risky")
    if value.sum() > 6:
        raise ValueError("too large")
    return value


def helper(value, scale=2):
    return stop(value * scale, tag="helper") - 1
"""
VARIABLES = ("x", "y", "z")


class Writer:
    """Writes one function `program(x, y, box, items, table, flag)`."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.count = 0

    def program(self):
        body = ["global COUNT", "z = x - y", *self.block(0, self.random.randint(2, 5), in_loop=False)]
        body.append(f"return {self.tensor(1)}, {self.pick('z', 'items', 'z.dtype', '(y, z.shape)', 'lambda: z')}")
        return f"{PRELUDE}\n\ndef program(x, y, box, items, table, flag):\n" + "\n".join(indent(body)) + "\n"

    def pick(self, *options):
        return self.random.choice(options)

    def fresh(self, prefix):
        self.count += 1
        return f"{prefix}{self.count}"

    def fill(self, template, depth):
        """Replace each T by a tensor expression, each C by a condition, and each V by a variable."""
        makers = {
            "T": lambda: self.tensor(depth),
            "C": lambda: self.condition(depth),
            "V": lambda: self.pick(*VARIABLES),
        }
        parts = template.split("$")
        return parts[0] + "".join(makers[part[0]]() + part[1:] for part in parts[1:])

    def tensor(self, depth):
        if depth <= 0 or self.random.random() < 0.25:
            return self.pick(*VARIABLES, *VARIABLES, "box.front", "box.back", "items[-1]", "table['a']")
        template = self.pick(
            "($T + $T)",
            "($T - $T * 0.5)",
            "$T.sin()",
            "(-$T)",
            "stop($T)",
            "stop($T, $T, tag='pair')",
            "stop(*[$T, $T], **{'tag': 'stars'})",
            "stop($T, *items, other=$T)",
            "helper($T, scale=3)",
            "risky($T)",
            "torch.stack([$T, stop($T), *items]).mean(0)",
            "torch.add($T, stop($T), alpha=2)",
            "($T if $C else $T)",
            "{'k': $T, 'j': stop($T)}['k']",
            "sum([stop(item) * $V for item in ($V, $V)])",
            "sum(item + $V for item in items[:2])",
            "{index: helper($V) for index in range(2)}[1]",
            "(lambda value: stop(value) + $V)($T)",
            "($T * $T.sum().item())",
            "($T + len(f'{flag}:{stop(flag)!r:>6}'))",
            "$T[stop(0):]",
        )
        return self.fill(template, depth - 1)

    def condition(self, depth):
        simple = ("flag", "not flag", "$V.sum() > 0", "stop(flag)", "box.calls % 2", "table.get('b') is None")
        compound = ("($C and $C)", "($C or $C)", "0 < $T.sum() < 4", "$T.mean() < stop(1)")
        return self.fill(self.pick(*simple, *(compound if depth > 0 else ())), depth - 1)

    def block(self, depth, length, in_loop):
        return [line for _ in range(length) for line in self.statement(depth, in_loop)]

    def statement(self, depth, in_loop):
        if depth < 3 and self.random.random() < 0.5 - 0.1 * depth:
            return self.compound(depth, in_loop)
        template = self.pick(
            "$V = $T",
            "$V = $T",
            "$V = stop($T)",
            "x, y = y, $T",
            "$V = $V + $T",
            "box.front, box.back = box.back, $T",
            "box.calls += 1",
            "items.append($T)",
            "items[0] = $T",
            "items.insert(0, items.pop())",
            "table['a'], table['b'] = $T, table['a']",
            "table.pop('b', None)",
            "COUNT += 1",
            "LOG.append(len(items))",
            "torch._dynamo.graph_break()",
            "z, *rest = stop([$T, $T])",
            "spare = $T\nstop(None)\ndel spare",
            "if $C:\n    return $T",
            "assert $V.dim() == stop(1)",
            *(("if $C:\n    break", "if $C:\n    continue") if in_loop else ()),
        )
        return self.fill(template, 2).split("\n")

    def compound(self, depth, in_loop):
        def suite(header, loop=in_loop):
            return [self.fill(header, 1), *indent(self.block(depth + 1, self.random.randint(1, 2), loop))]

        def optional(header):
            return suite(header) if self.random.random() < 0.4 else []

        def counted_loop():
            counter = self.fresh("n")
            header, *body = suite(f"while {counter} < 2{self.pick('', ' and $C')}:", loop=True)
            return [f"{counter} = 0", header, f"    {counter} += 1", *body]

        def closure():
            name, variable = self.fresh("inner"), self.pick(*VARIABLES)
            body = [f"nonlocal {variable}", f"{variable} = {self.tensor(1)}", f"return value + {self.tensor(1)}"]
            between = self.statement(3, in_loop)
            return [f"def {name}(value=z):", *indent(body), *between, self.fill(f"$V = {name}()", 1)]

        contexts = (
            "torch.no_grad()",
            "torch.enable_grad()",
            "Scope()",
            "Scope(True) as two",
            "contextlib.nullcontext()",
        )
        return self.pick(
            lambda: suite("if $C:") + optional("elif $C:") + optional("else:"),
            lambda: (
                suite(f"for {self.fresh('i')} in {self.pick('range(2)', 'stop((1, 2))')}:", True) + optional("else:")
            ),
            counted_loop,
            lambda: suite(f"with {', '.join(self.random.sample(contexts, self.pick(1, 1, 2)))}:"),
            lambda: suite("try:") + suite("except ValueError as error:") + optional("else:") + optional("finally:"),
            lambda: suite("try:") + suite("finally:"),
            closure,
        )()


def indent(lines):
    return [f"    {line}" for line in lines]


def plain(value):
    if isinstance(value, torch.Tensor):
        return value.tolist()
    if isinstance(value, dict):
        return plain(list(value.items()))
    if isinstance(value, list | tuple):
        return [type(value).__name__, *map(plain, value)]
    return plain(value()) if callable(value) else repr(value)


def observe(path):
    """Everything that the compiled program returns, raises, logs or mutates, over a few calls."""
    torch._dynamo.reset()
    namespace = {"__name__": path.stem}
    exec(compile(path.read_text(), str(path), "exec"), namespace)
    program = torch.compile(namespace["program"], backend="eager")
    seen = []
    for scale, flag in ((1.0, True), (-2.0, True), (4.0, False)):
        box, items, table = namespace["Box"](), [torch.ones(2)], {"a": torch.full((2,), 0.5)}
        try:
            outcome = plain(program(torch.full((2,), scale), torch.arange(2.0), box, items, table, flag))
        except Exception as error:
            outcome = type(error).__name__
        seen.append([outcome, plain([vars(box), items, table]), namespace["COUNT"], torch.is_grad_enabled()])
    return repr([seen, namespace["LOG"]])


@contextlib.contextmanager
def compiled_frames():
    frames = []
    handle = register_bytecode_hook(lambda _, code: frames.append(code))
    try:
        yield frames
    finally:
        handle.remove()


def compare(seed, folder):
    """How the program of `seed` differs under `run_source=True` (nothing, one hopes), and how many frames it has."""
    path, dump = folder / f"program_{seed}.py", folder / f"dump_{seed}"
    path.write_text(Writer(seed).program())
    with compiled_frames() as expected_frames:
        expected = observe(path)
    # Dynamo caches by the equality of code objects, and would mix the first run's nested code into the second.
    path.write_text("\n" + path.read_text())
    with warnings.catch_warnings(), torchglass.prepare_debug(dump, run_source=True), compiled_frames() as frames:
        warnings.simplefilter("ignore")
        found = observe(path)
    problems = [
        f"{code.co_name} did not run from its source" for code in frames if Path(code.co_filename).parent != dump
    ]
    if found != expected:
        problems.append(f"results differ:\n{expected}\n{found}")
    if len(frames) != len(expected_frames):
        problems.append(f"{len(frames)} frames compiled instead of {len(expected_frames)}")
    return problems, len(frames)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first_seed", type=int)
    parser.add_argument("count", type=int)
    parser.add_argument("--show", action="store_true")
    arguments = parser.parse_args()
    failed = frames = 0
    for seed in range(arguments.first_seed, arguments.first_seed + arguments.count):
        if arguments.show:
            print(Writer(seed).program().removeprefix(PRELUDE))
        with tempfile.TemporaryDirectory() as folder:
            problems, count = compare(seed, Path(folder).resolve())
        failed, frames = failed + bool(problems), frames + count
        for problem in problems:
            print(f"seed {seed}:", textwrap.shorten(problem, 2000), flush=True)
    print(f"{arguments.count} programs, {frames} frames, {failed} programs with a difference")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
