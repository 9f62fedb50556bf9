"""Declarations that make each name in the text live where it lives in the bytecode."""

from __future__ import annotations

import ast
import inspect
from types import CodeType

from ..ir.blocks import Op, Storage
from ..ir.kinds import Kind
from ..syntax.names import argument_names, identifier
from ..syntax.nodes import capturing, load, store

_COMPILER_CELLS = frozenset({"__classdict__", "__conditional_annotations__"})


def declarations(code: CodeType, ops: list[Op], hidden: set[str], outer: frozenset[str] | None) -> list[ast.stmt]:
    """`outer` has the variables of the enclosing functions, and is None for the code that was asked for."""
    accesses = [(op.kind, op.attr[0], op.attr[1]) for op in ops if op.kind in (Kind.LOAD, Kind.STORE, Kind.DELETE)]
    is_function = bool(code.co_flags & inspect.CO_OPTIMIZED)
    assigned = {name for kind, _, name in accesses if kind is not Kind.LOAD}
    global_names = dict.fromkeys(
        name
        for _, storage, name in accesses
        if storage is Storage.GLOBAL and (name in assigned or not is_function or name in (outer or ()))
    )
    mentioned = {name for _, storage, name in accesses if storage in (Storage.CELL, Storage.CLASS_CELL)}
    captured = {op.attr for op in ops if op.kind is Kind.CELL}
    in_cells = {name for kind, storage, name in accesses if kind is not Kind.LOAD and storage is Storage.CELL}
    implied = {"__class__"} if "super" in code.co_names or not is_function else set()
    implied |= _COMPILER_CELLS
    obvious = {"__class__"} if any(name == "super" for _, _, name in accesses) else set()
    free = [
        name
        for name in code.co_freevars
        if name.isidentifier()
        and (
            (outer is None and is_function and name not in obvious)
            or name in in_cells
            or name not in mentioned | captured | implied
        )
    ]
    statements: list[ast.stmt] = []
    statements += [ast.Global(list(global_names))] if global_names else []
    statements += [ast.Nonlocal(free)] if free else []
    if is_function:
        needed = {name for _, storage, name in accesses if storage is Storage.LOCAL} | (set(code.co_cellvars) - hidden)
        for name in sorted(needed - assigned - set(argument_names(code))):
            statements.append(ast.AnnAssign(store(identifier(name)), load("object"), None, 1))
        statements += _never_run(code, [name for name in code.co_cellvars if name not in captured | hidden], ops)
    return statements


def declaring_global(name: str, statements: list[ast.stmt]) -> list[ast.stmt]:
    """Add `global name` to the declarations in `statements`."""
    match statements:
        case [ast.Global(names), *rest]:
            return [ast.Global(list(dict.fromkeys([*names, name]))), *rest]
    return [ast.Global([name]), *statements]


def is_declaration(statement: ast.stmt) -> bool:
    match statement:
        case ast.Global() | ast.Nonlocal() | ast.If(ast.Constant(False)):
            return True
    return False


def _never_run(code: CodeType, cells: list[str], ops: list[Op]) -> list[ast.stmt]:
    """Dead code, for what the compiler only reads off the syntax: which locals are cells, and `yield`."""
    dead: list[ast.stmt] = [ast.Expr(capturing(cells))] if cells else []
    is_generator = code.co_flags & (inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR)
    if is_generator and not any(op.kind in (Kind.YIELD, Kind.YIELD_FROM) for op in ops):
        dead.append(ast.Expr(ast.Yield(None)))
    return [ast.If(ast.Constant(False), dead, [])] if dead else []
