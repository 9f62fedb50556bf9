"""Reads a code object into instructions that carry their jump target and exception handler."""

from __future__ import annotations

import dis
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from types import CodeType
from typing import Any, NamedTuple

from ..errors import Damaged, Unsupported
from .versions import CELLS_FOLLOW_LOCALS, FLAG_BITS

_CACHE = dis.opmap.get("CACHE")
_TAKE_ARGUMENT = frozenset(getattr(dis, "hasarg", range(dis.HAVE_ARGUMENT, 256)))
_JUMPS = frozenset({*dis.hasjrel, *dis.hasjabs}) - {dis.opmap["END_ASYNC_FOR"]}  # whose argument only points back
_UNCONDITIONAL = frozenset({"JUMP_FORWARD", "JUMP_BACKWARD", "JUMP_BACKWARD_NO_INTERRUPT", "JUMP_ABSOLUTE"})
_FINAL = frozenset({"RETURN_VALUE", "RAISE_VARARGS", "RERAISE", "RERAISE_ONE"})
# Blocks are cut after these, so that no block lies both inside and outside a `with` or an `except`.
_BOUNDARIES = frozenset({"BEFORE_WITH", "BEFORE_ASYNC_WITH", "POP_EXCEPT", "RESTORE_HANDLING"})


class Handler(NamedTuple):
    offset: int
    depth: int
    """The height to which the value stack is cut."""
    pushes_offset: bool


class Position(NamedTuple):
    line: int | None = None
    end_line: int | None = None
    column: int | None = None
    end_column: int | None = None


@dataclass(slots=True)
class Instruction:
    offset: int
    name: str
    arg: int = 0
    value: Any = None
    position: Position = Position()  # noqa: RUF009 (immutable)
    target: int | None = None
    handler: Handler | None = None
    implicit_return: bool = False

    @property
    def falls_through(self) -> bool:
        return self.name not in _UNCONDITIONAL and self.name not in _FINAL

    @property
    def is_final(self) -> bool:
        return self.name in _FINAL

    @property
    def enters_context(self) -> bool:
        return self.name in ("BEFORE_WITH", "BEFORE_ASYNC_WITH")

    @property
    def starts_block(self) -> bool:
        return self.implicit_return or self.name in ("FOR_ITER", "GET_ANEXT")

    @property
    def ends_block(self) -> bool:
        return self.target is not None or self.name in _FINAL or self.name in _BOUNDARIES


def read(code: CodeType) -> list[Instruction]:
    """`dis` would do, but it formats every constant, and takes time quadratic in the number of jumps."""
    handlers = {
        offset: Handler(entry.target, entry.depth, entry.lasti)
        for entry in getattr(dis.Bytecode(code), "exception_entries", ())
        for offset in range(entry.start, entry.end, 2)
    }
    raw, positions, tables = code.co_code, _positions(code), _tables(code)
    instructions = []
    offset = start = arg = 0
    while offset < len(raw):
        opcode, here = raw[offset], offset
        arg = arg << 8 | raw[offset + 1] if opcode in _TAKE_ARGUMENT else 0
        offset += 2
        if opcode == dis.EXTENDED_ARG:
            continue
        while offset < len(raw) and raw[offset] == _CACHE:
            offset += 2
        name = dis.opname[opcode]
        i = Instruction(start, name, arg, arg, positions.get(here, Position()), None, handlers.get(here))
        if opcode in _JUMPS:
            i.target = 2 * arg if opcode in dis.hasjabs else offset + (-2 if "BACKWARD" in name else 2) * arg
        elif opcode in tables:
            try:
                i.value = _operand(name, arg, tables[opcode])
            except IndexError:
                raise Damaged(f"{name} at offset {here} refers to nothing") from None
        instructions.append(i)
        start, arg = offset, 0
    if not instructions:
        raise Damaged("it has no instructions")
    if len(set(code.co_varnames)) < len(code.co_varnames):
        _require_one_slot_for_each_name(instructions)
    return instructions


def _require_one_slot_for_each_name(instructions: list[Instruction]) -> None:
    """Dynamo may list a local twice. Later stages know locals by name, so only one of the two may be in use."""
    slots: dict[str, int] = {}
    for i in (i for i in instructions if "_FAST" in i.name):
        pairs = zip(i.value, divmod(i.arg, 16), strict=True) if isinstance(i.value, tuple) else [(i.value, i.arg)]
        for name, slot in pairs:
            if slots.setdefault(name, slot) != slot:
                raise Unsupported(f"two locals are both called {name}")


def _positions(code: CodeType) -> dict[int, Position]:
    if hasattr(code, "co_positions"):
        return dict(zip(itertools.count(0, 2), map(Position._make, code.co_positions())))
    return {offset: Position(line) for start, end, line in code.co_lines() for offset in range(start, end, 2)}


def _tables(code: CodeType) -> dict[int, Sequence[Any]]:
    """For each opcode whose argument is an index, what it is an index into."""
    cells = code.co_cellvars + code.co_freevars
    variables = code.co_varnames
    if CELLS_FOLLOW_LOCALS:
        cells = variables = (*variables, *(c for c in code.co_cellvars if c not in variables), *code.co_freevars)
    return {
        **dict.fromkeys(dis.hasconst, code.co_consts),
        **dict.fromkeys(dis.hasname, code.co_names),
        **dict.fromkeys(dis.haslocal, variables),
        **dict.fromkeys(dis.hasfree, cells),
        **dict.fromkeys(dis.hascompare, dis.cmp_op),
    }


def _operand(name: str, arg: int, table: Sequence[Any]) -> Any:
    if name.count("_FAST") == 2:
        return table[arg >> 4], table[arg & 15]
    return table[arg >> FLAG_BITS.get(name, 0)]
