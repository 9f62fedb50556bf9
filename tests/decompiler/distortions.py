"""Seeded changes to compiled code that keep it valid and leave nothing of the compiler's habits."""

import random

from decompiler.assembler import ENDS, VERSION, Step, assemble, disassemble

COPY, SWAP = (("DUP_TOP", 0), ("ROT_TWO", 0)) if VERSION == (3, 10) else (("COPY", 1), ("SWAP", 2))
PUSHES = {"LOAD_FAST", "LOAD_FAST_BORROW", "LOAD_CONST", "LOAD_SMALL_INT", "BUILD_LIST", "BINARY_OP", "BINARY_ADD"}


def shuffled(code, seed):
    """The same function, with its blocks in a random order and idle moves on its stack."""
    chance = random.Random(seed)
    first, *rest = _pieces(_with_idle_moves(disassemble(code), chance), chance)
    chance.shuffle(rest)
    return assemble([step for piece in (first, *rest) for step in piece], code)


def _with_idle_moves(steps, chance):
    result = []
    for step, following in zip(steps, [*steps[1:], None], strict=True):
        result.append(step)
        if step.name in PUSHES and following.name.startswith(("LOAD_", "STORE_")) and chance.random() < 0.2:
            moves = chance.choice(([COPY, ("POP_TOP", 0)], [COPY, SWAP, ("POP_TOP", 0)]))
            result += [Step(name, arg, handler=step.handler) for name, arg in moves]
    return result


def _pieces(steps, chance):
    """Runs of steps that can stand anywhere: each ends in a jump, and only a GOTO leaves it."""
    landings = {step.target for step in steps if step.name == "GOTO"}
    pieces, awaited = [[]], set()
    for step, following in zip(steps, [*steps[1:], None], strict=True):
        if step.target and step.name != "GOTO":
            awaited.add(step.target)
        awaited.discard(step)
        pieces[-1].append(step)
        if following and not awaited and (step.name in ENDS or following in landings) and chance.random() < 0.7:
            pieces[-1] += [] if step.name in ENDS else [Step("GOTO", target=following, handler=step.handler)]
            # From Python 3.13, an exception out of a Python callee is looked up under the instruction before the call.
            pieces.append([] if not following.name.startswith("CALL") else [Step("NOP", handler=following.handler)])
    return pieces


def rewired(code, seed):
    """Another function: some jumps lead to other statements, also into loops and into `try` bodies.

    `code` must load a global at the start of each statement and nowhere else, as `random_skeleton` does.
    """
    chance = random.Random(seed)
    steps = disassemble(code)
    statements = [step for step in steps if step.name == "LOAD_GLOBAL" and not step.handling]
    for step in steps:
        if step.name == "GOTO" and step.target in statements and chance.random() < 0.2:
            step.target = chance.choice([other for other in statements if other.depth == step.depth])
    return assemble(steps, code)
