"""The intermediate representation: blocks of three-address operations, the same on every Python.

A temporary is a number. One operation assigns it, except that each path into a join may `move` a
value into it. An operation has at most one effect, and raises to the handler of its block.

    kind                              args                  attr
    const                                                   the value
    load, store, delete               [value]               (Storage, name)
    save, restore, renew_cell         [value]               a variable that an inlined comprehension hides
    namespace                                               (gives the namespace of a class body)
    globals                                                 (gives the globals of this frame)
    cell                                                    the variable whose cell this is
    move                              values
    get_attr, set_attr, del_attr      object, [value]       name
    get_item, set_item, del_item      object, key, [value]
    unary, binary, in_place, compare  operands              the operator, as spelled
    tuple, list, set, dict, slice     items                 (a dict's keys and values alternate)
    keyed_dict                        values                the constant keys
    append, extend, add, put          container, items      the type of the container
    update, merge                     container, other      the same (`merge` is `**` in a call)
    to_tuple, iter, async_iter        value
    unpack                            value                 the position of the star, or None
    call                              callee, arguments     names of the keyword arguments
    call_star                         callee, args, [kwargs]
    format, concat                    value, [spec]; parts  conversion
    convert, interpolate, template    values                conversion; text and conversion
    typing                            operands              which part of a type parameter or alias to make
    comprehension                     iterable              its body
    suspend                                                 (a generator is handed to its caller)
    function                          code, parts           the names of the parts
    import, import_from, import_star  level, names; module  module and laziness; name
    yield, yield_from, await          value
    builtin                                                 a name that is looked up past the globals
    setup_annotations
    print                             value                 (an expression statement at the interactive prompt)
    catch                                                   (gives the exception that reached a handler)
    begin_handling, end_handling      exception; the state that `begin_handling` gave
    matches                           exception, type
    split, combine                    what `except*` does before each clause, and after the last
    exit, exit_raising                exit callback, [exception]
    is_sequence, is_mapping, length   subject
    match_keys, without_keys          subject, keys
    match_class                       subject, class, names the number of positional patterns

    exit of a block                   args                  successors
    jump                                                    next
    branch                            condition             if true, if false
    match                             subject               if it matches the pattern in `attr`, if not
    next                              iterator              with an item, when exhausted
    enter                             context manager       body
    return, raise, reraise            values
"""

from __future__ import annotations

import enum
import itertools
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, TypeVar

_Node = TypeVar("_Node", bound=Hashable)


class Storage(enum.Enum):
    LOCAL = enum.auto()
    CELL = enum.auto()
    GLOBAL = enum.auto()
    NAME = enum.auto()
    """The namespace of a module or class body, then the globals."""
    CLASS_CELL = enum.auto()
    """The namespace of a class body, then a cell."""


_ACCESSES = frozenset({"load", "store", "delete", "save", "restore"})
_NEVER_RAISE = frozenset(
    {"const", "cell", "move", "tuple", "list", "slice", "catch", "begin_handling", "end_handling", "jump", "return"}
    | {"save", "restore"}
)


@dataclass(slots=True, eq=False)
class Op:
    kind: str
    args: tuple[int, ...] = ()
    attr: Any = None
    results: tuple[int, ...] = ()
    line: int | None = None

    @property
    def local(self) -> str | None:
        """The local variable that this loads, stores or deletes."""
        return self.attr[1] if self.kind in _ACCESSES and self.attr[0] is Storage.LOCAL else None

    @property
    def can_raise(self) -> bool:
        return self.kind not in _NEVER_RAISE and not (self.kind == "store" and self.local)

    def __str__(self) -> str:
        results = "".join(f"${result} = " for result in self.results)
        attr = "" if self.attr is None else f" {self.attr!r:.60}"
        return f"{results}{self.kind}{attr}" + "".join(f" ${arg}" for arg in self.args)


@dataclass(slots=True, eq=False)
class Block:
    offset: float
    """Its place in the order of the source. A block that a pass adds sits between its neighbours."""
    ops: list[Op] = field(default_factory=list)
    exit: Op = field(default_factory=lambda: Op("jump"))
    successors: list[Block] = field(default_factory=list)
    handler: Block | None = None
    stack: tuple[int, ...] = ()
    """The temporaries on the value stack on entry."""
    jumps: bool = False
    """It ends in a jump instruction, as opposed to running into the next block."""
    implicit: bool = False
    """It is a `return None` that the compiler added."""

    def edges(self) -> list[Block]:
        return [*self.successors, self.handler] if self.handler else self.successors

    def handlers(self) -> list[Block]:
        """Its handler, that handler's, and so on."""
        chain: list[Block] = []
        handler = self.handler
        while handler and handler not in chain:
            chain.append(handler)
            handler = handler.handler
        return chain

    def all_ops(self) -> list[Op]:
        return [*self.ops, self.exit]

    def __str__(self) -> str:
        handler = f" except {self.handler.offset}" if self.handler else ""
        targets = " ".join(str(successor.offset) for successor in self.successors)
        return "\n    ".join([f"{self.offset}:{handler}", *map(str, self.ops), f"{self.exit} -> {targets}"])


def reverse_postorder(entry: _Node, successors: Callable[[_Node], Iterable[_Node]]) -> list[_Node]:
    """The nodes that `entry` reaches, each before its successors except along back edges."""
    order: list[_Node] = []
    seen = {entry}
    path = [(entry, iter(successors(entry)))]
    while path:
        node, remaining = path[-1]
        for successor in remaining:
            if successor not in seen:
                seen.add(successor)
                path.append((successor, iter(successors(successor))))
                break
        else:
            order.append(node)
            path.pop()
    return order[::-1]


def reachable(entry: Block) -> list[Block]:
    return reverse_postorder(entry, Block.edges)


def unused_temporaries(blocks: list[Block]) -> Iterator[int]:
    used = (result for block in blocks for op in block.all_ops() for result in op.results)
    return itertools.count(max(used, default=0) + 1)
