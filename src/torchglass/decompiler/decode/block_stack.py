"""Gives Python 3.10's instructions the handlers that an exception table would, by simulating its block stack."""

from __future__ import annotations

import dis
from dataclasses import replace

from .instructions import Handler, Instruction
from .versions import EXCEPTION_SLOTS

_SETUPS = frozenset({"SETUP_FINALLY", "SETUP_WITH", "SETUP_ASYNC_WITH"})


def assign_handlers(instructions: list[Instruction]) -> list[Instruction]:
    index_of = {instruction.offset: index for index, instruction in enumerate(instructions)}
    entries: set[int] = set()
    restorers: list[Instruction] = []
    pending: list[tuple[int, int, tuple[Handler, ...]]] = [(0, 1 if instructions[0].name == "GEN_START" else 0, ())]
    seen = set()
    while pending:
        index, depth, blocks = pending.pop()
        if index in seen or index >= len(instructions):
            continue
        seen.add(index)
        i = instructions[index]
        i.handler = blocks[-1] if blocks else None
        opcode = dis.opmap[i.name]
        arg = i.arg if opcode >= dis.HAVE_ARGUMENT else None
        after = depth + dis.stack_effect(opcode, arg, jump=False)
        if i.target is not None:
            landing, inside = depth + dis.stack_effect(opcode, arg, jump=True), blocks
            if i.name in _SETUPS:
                i.target = _past_jumps(i.target, instructions, index_of)
                level = landing - 2 * EXCEPTION_SLOTS
                if instructions[index_of[i.target]].name != "END_ASYNC_FOR":
                    # Unwinding out of a handler restores the earlier exception. Later Pythons have code for that.
                    offset = instructions[-1].offset + 2 + 2 * len(restorers)
                    restorers += [
                        Instruction(offset, "RESTORE_HANDLING", handler=i.handler),
                        Instruction(offset + 2, "RERAISE_ONE", handler=i.handler),
                    ]
                    inside = (*blocks, Handler(offset, level + EXCEPTION_SLOTS, False))
                    entries.add(i.target)
                blocks = (*blocks, Handler(i.target, level, False))
            pending.append((index_of[i.target], landing, inside))
        if i.name in ("POP_BLOCK", "POP_EXCEPT"):
            blocks = blocks[:-1]
        if i.falls_through:
            pending.append((index + 1, after, blocks))
    result = []
    for index in sorted(seen):
        i = instructions[index]
        if i.offset in entries:
            result.append(replace(i, name="BEGIN_HANDLER", target=None))
            i.offset += 1
        if i.name in _SETUPS:
            i.target, i.name = None, "BEFORE_WITH" if i.name == "SETUP_WITH" else i.name
        if i.name != "SETUP_ASYNC_WITH":
            result.append(i)
    moved = {offset: offset + 1 for offset in entries}
    for i in result:
        i.target = moved.get(i.target, i.target) if i.target is not None else None
    return result + restorers


def _past_jumps(offset: int, instructions: list[Instruction], index_of: dict[int, int]) -> int:
    for _ in instructions:
        landed = instructions[index_of[offset]]
        if landed.falls_through or landed.target is None:
            break
        offset = landed.target
    return offset
