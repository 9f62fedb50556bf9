"""Takes a code object apart and puts it together again, to make bytecode that no compiler emits."""

import dis
import itertools
import sys
from dataclasses import dataclass, replace

VERSION = sys.version_info[:2]
JUMPS = {dis.opname[code] for code in (*dis.hasjrel, *dis.hasjabs)}
GOTOS = {"JUMP_FORWARD", "JUMP_BACKWARD", "JUMP_BACKWARD_NO_INTERRUPT", "JUMP_ABSOLUTE"}
ENDS = {"RETURN_VALUE", "RETURN_CONST", "RAISE_VARARGS", "RERAISE", "GOTO"}
LOOP_EPILOGUE = 2 if VERSION >= (3, 13) else 1 if VERSION >= (3, 12) else 0
"""How many instructions, from END_FOR on, must stand where FOR_ITER jumps to."""


@dataclass(eq=False)
class Step:
    """An instruction. `GOTO` is a jump in either direction; any other jump must go forward."""

    name: str
    arg: int = 0
    target: "Step | None" = None
    handler: "tuple[Step, int, bool] | None" = None
    caches: int = 0
    depth: int | None = None
    """The height of the value stack before it."""
    handling: bool = False
    """It runs while an exception is being handled."""


def disassemble(code):
    raw = list(dis.get_instructions(code))
    ends = [*(i.offset for i in raw[1:]), len(code.co_code)]
    steps, at, prefixes = {}, {}, []
    for i, end in zip(raw, ends, strict=True):
        prefixes.append(i.offset)
        if i.opname != "EXTENDED_ARG":
            steps[i.offset] = (
                Step("GOTO") if i.opname in GOTOS else Step(i.opname, i.arg or 0, caches=(end - i.offset) // 2 - 1)
            )
            at.update(dict.fromkeys(prefixes, steps[i.offset]))
            prefixes = []
    for i in raw:
        if i.opname in JUMPS:
            steps[i.offset].target = at[i.argval]
    for entry in getattr(dis.Bytecode(code), "exception_entries", ()):
        for offset in at.keys() & range(entry.start, entry.end):
            at[offset].handler = at[entry.target], entry.depth, entry.lasti
    following = dict(itertools.pairwise(steps.values()))
    result = [part for step in steps.values() for part in _with_gotos(step, following)]
    _measure_depths(result)
    return [step for step in result if step.depth is not None]


def _with_gotos(step, following):
    """Let a conditional jump go on through two GOTOs, so that it can be moved away from both its successors."""
    if step.target is None or step.name == "GOTO":
        return [step]
    step.name = step.name.replace("BACKWARD", "FORWARD")
    landing, target = [], step.target
    for _ in range(LOOP_EPILOGUE if step.name == "FOR_ITER" else 0):
        landing.append(replace(target))
        target = following[target]
    landing.append(Step("GOTO", target=target, handler=step.handler))
    step.target = landing[0]
    hint = [replace(following[step])] if following[step].name == "NOT_TAKEN" else []
    return [
        step,
        *hint,
        Step("GOTO", target=following[following[step] if hint else step], handler=step.handler),
        *landing,
    ]


def _measure_depths(steps):
    following = dict(zip(steps, [*steps[1:], None], strict=True))
    pending = [(steps[0], 0, False)]
    while pending:
        step, depth, handling = pending.pop()
        if step.depth is not None:
            continue
        step.depth, step.handling = depth, handling
        if step.handler:
            pending.append((step.handler[0], step.handler[1] + step.handler[2] + 1, True))
        if step.target:
            pending.append((step.target, depth + _effect(step, jump=True), handling))
        if step.name not in ENDS:
            pending.append((following[step], depth + _effect(step, jump=False), handling and step.name != "POP_EXCEPT"))


def _effect(step, jump):
    if step.name in ("GOTO", "PRECALL", "GEN_START"):
        return 0
    if step.name in ("CALL", "RETURN_GENERATOR"):  # 3.11 counts a part of a call under PRECALL
        return -step.arg - 1 if step.name == "CALL" else 1
    opcode = dis.opmap[step.name]
    return dis.stack_effect(opcode, step.arg if opcode >= dis.HAVE_ARGUMENT else None, jump=jump)


def assemble(steps, like, **changes):
    """A code object like `like`, without line numbers."""
    index = {step: number for number, step in enumerate(steps)}
    starts, size = {}, 0
    for step in steps:
        starts[step] = size
        size += 1 + step.caches + (step.target is not None or step.arg > 255)
    raw, table = bytearray(), bytearray()
    for step in steps:
        name, arg = step.name, step.arg
        if step.target:
            arg = starts[step.target] - (starts[step] + 2 + step.caches)
            if name == "GOTO":
                backward = index[step.target] <= index[step]
                name = "JUMP_BACKWARD_NO_INTERRUPT" if backward else "JUMP_FORWARD"
                name = name if name in dis.opmap else "JUMP_ABSOLUTE"
            arg = starts[step.target] if dis.opmap[name] in dis.hasjabs else abs(arg)
        if step.target or arg > 255:
            raw += bytes([dis.EXTENDED_ARG, arg >> 8])
        raw += bytes([dis.opmap[name], arg & 255, *[0, 0] * step.caches])
        if step.handler:
            handler, depth, lasti = step.handler
            table += _entry(starts[step], len(raw) // 2 - starts[step], starts[handler], depth * 2 + lasti)
    if VERSION >= (3, 11):
        changes.update(co_exceptiontable=bytes(table), co_linetable=b"\xf8" * size)
    else:
        changes.update(co_linetable=b"\x02\x00" * size)
    return like.replace(co_code=bytes(raw), co_stacksize=like.co_stacksize + 8, **changes)


def _entry(*numbers):
    encoded = bytearray()
    for number in numbers:
        encoded += bytes([*(64 | number >> shift & 63 for shift in (12, 6) if number >> shift), number & 63])
    encoded[0] |= 128
    return encoded
