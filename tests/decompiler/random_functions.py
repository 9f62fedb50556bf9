"""Seeded functions that use most of the language, over the names that `spies.observe` provides."""

import itertools
import random
import sys
import types
import warnings

ATOMS = ("a", "b", "c", "f", "g", "x", "a", "b", "h")
EXPRESSIONS = (
    *("($E + $E)", "(-$E)", "$A.item", "$A[$E]", "$A[$E:1]", "f($E)", "h($E, key=$E)", "f(*$E, $E)", "f($E, *$E)"),
    *("f(**{'k': $E}, j=$E)", "($E and $E)", "($E or $E)", "($E and $E or $E)", "(($E or $E) and $E)", "(not $E)"),
    *("($E\n and $E\n or $E)", "($E if $E else $E)", "($A < $E < $E)", "($E is None)", "($E not in $A)", "(x := $E)"),
    *("[$E, *$E]", "($E, $E)", "{$E: $E}", "f'{$A}-{$A!r:{$A}}'", "(lambda p, q=$E: p + $A)($E)", "f(0.0, -0.0, -1)"),
    *("[v + $A for v in $A if $A]", "{v: $A for v in $A for w in v}", "f(*(v or $A for v in $A))"),
)
SIMPLE = (
    *("$V = $E", "$V = $E", "f($E)", "f($E)", "$V = $V = $E", "$V, $V = $E, $E", "a, b = b, a", "$V, *$V = $E"),
    *("$A.item, $A[$E] = $E, $E", "$V += $E", "$A.item += $E", "$A[$E] += $E", "g = $E", "del x", "del $A.item, $A[0]"),
    *("assert $E", "assert $E, $E", "pass", "if $E: return $E", "if $E: raise Other(0)"),
)
AWAITING = ("$V = await $A", "f($E, await $A or $E)", "$V = [await v async for v in $A if $A]")
ENDINGS = ("return", "return $E", "return 1", "raise Injected(0)", "raise")
PATTERNS = ("1", "None", "[x, *_]", "[h.item, b] | [b]", "{'k': x, **c}", "int(x)", "h.item | h.other", "[*_] if $E")


class _Writer:
    def __init__(self, seed, is_async):
        self.random = random.Random(seed)
        self.simple = SIMPLE + (("$V = yield $E",) if self.random.random() < 0.1 else ())
        self.simple = SIMPLE + AWAITING * 3 if is_async else self.simple
        self.prefixes = ("", "async ") if is_async else None

    def fill(self, template, depth=2):
        first, *parts = template.split("$")
        return first + "".join(self.hole(part[0], depth) + part[1:] for part in parts)

    def hole(self, kind, depth):
        if kind == "V":
            return self.random.choice("abcx")
        if kind == "A" or depth == 0 or self.random.random() < 0.5:
            return self.random.choice(ATOMS)
        return self.fill(self.random.choice(EXPRESSIONS), depth - 1)

    def suite(self, header, depth, in_loop):
        lines = [line for _ in range(self.random.randint(1, 2)) for line in self.statement(depth + 1, in_loop)]
        if self.random.random() < 0.25:
            lines.append(self.fill(self.random.choice(ENDINGS + ("break", "continue") * 3 * in_loop), 1))
        if self.prefixes and header.startswith(("for ", "with ")):
            header = self.random.choice(self.prefixes) + header
        return [self.fill(header), *(f"    {line}" for line in lines)]

    def statement(self, depth, in_loop):
        if self.random.random() > 0.65 - 0.2 * depth:
            return [self.fill(self.random.choice(self.simple))]

        def part(header, chance=1.0, loop=in_loop):
            return self.suite(header, depth, loop) if self.random.random() < chance else []

        def cases():
            chosen = [f"case {pattern}:" for pattern in self.random.sample(PATTERNS, 2)]
            return [f"    {line}" for line in part(chosen[0]) + part(chosen[1], 0.7) + part("case _:", 0.3)]

        def handlers():
            typed = part(self.random.choice(("except Injected:", "except (Injected, Other) as error:")))
            return typed + part("except Exception:", 0.3)

        return self.random.choice(
            (
                lambda: part("if $E:") + part("elif $E:", 0.3) + part("else:", 0.5),
                lambda: part("if $E:") + part("else:", 0.5),
                lambda: part(self.random.choice(("for $V in $E:", "for a, b in $E:")), loop=True) + part("else:", 0.3),
                lambda: part("while f($E) and $E:", loop=True) + part("else:", 0.3),
                lambda: ["while True:", "    f()", *part("", loop=True)[1:], "    if h: break"],
                lambda: part(self.random.choice(("with $E:", "with $A as $V, $A:"))),
                lambda: part("try:") + handlers() + part("else:", 0.3) + part("finally:", 0.3),
                lambda: part("try:") + part("finally:"),
                lambda: [self.fill(self.random.choice(("match $A:", "match [$E, $A]:", "match {'k': $E}:"))), *cases()],
            )
        )()


def random_source(seed, is_async=False):
    writer = _Writer(seed, is_async)
    header, *body = writer.suite("async " * is_async + "def function(a, b, c):", -1, in_loop=False)
    return "\n".join(
        [header, "    global g", "    x = h", *body, *(f"    {line}" for line in writer.statement(0, False))]
    )


def compile_function(source):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", SyntaxWarning)
        module = compile(source, "<test>", "exec", dont_inherit=True)
    return [constant for constant in module.co_consts if isinstance(constant, types.CodeType)][-1]


def random_skeleton(seed):
    """A function that is all control flow. Each statement calls a global once, with a number of its own."""
    chance, numbers = random.Random(seed), itertools.count()
    headers = ["if {}:", "if {}:", "while {}:", "for g in {}:"] + ["try:"] * (sys.version_info >= (3, 11))

    def suite(depth):
        for _ in range(chance.randint(1, 3)):
            call = f"f({next(numbers)})"
            header = chance.choice(headers) if chance.random() < 0.8 - 0.25 * depth else "{}"
            yield header.format(call)
            if header != "{}":
                yield from (f"    {line}" for line in suite(depth + 1))
            if header == "try:":
                yield from ("except Injected:", f"    {call}")

    return "\n".join(["def function():", "    global g", *(f"    {line}" for line in suite(0)), "    return h()"])
