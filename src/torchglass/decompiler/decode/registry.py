"""The registry of opcode handlers, each with the Python versions that it holds for."""

from __future__ import annotations

from collections.abc import Callable

from ..errors import Unsupported
from .instructions import Instruction
from .machine import Machine
from .versions import NEWEST_KNOWN, VERSION

OpcodeHandler = Callable[[Machine, Instruction], None]
HANDLERS: dict[str, OpcodeHandler] = {}
"""The handlers that hold for the running Python, by the name of an opcode, an intrinsic or an idiom."""


def handles(
    *names: str, since: tuple[int, int] = (3, 10), until: tuple[int, int] = NEWEST_KNOWN
) -> Callable[[OpcodeHandler], OpcodeHandler]:
    """Register a handler for the versions from `since` to `until`. A newer Python is read as the newest known."""

    def register(handler: OpcodeHandler) -> OpcodeHandler:
        if since <= min(VERSION, NEWEST_KNOWN) <= until:
            HANDLERS.update(dict.fromkeys(names, handler))
        return handler

    return register


def handler_for(instruction: Instruction) -> OpcodeHandler:
    try:
        return HANDLERS[instruction.name]
    except KeyError:
        raise Unsupported(f"unknown opcode {instruction.name}") from None
