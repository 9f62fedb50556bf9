"""Makes changes to the bytes of a file, and keeps its comments, layout, line ends and encoding."""

from __future__ import annotations

import ast
import functools
import re
import warnings
from collections.abc import Sequence
from typing import Any

import libcst as cst
from libcst import matchers
from libcst.metadata import MetadataWrapper, PositionProvider

from torchglass.fixing.edits import (
    Change,
    Declare,
    Decorate,
    Guard,
    NodeChange,
    NotApplicable,
    Pass,
    Remove,
    Replace,
    Unguard,
    Wrap,
)


@functools.lru_cache(32)
def parse(data: bytes) -> ast.Module:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return ast.parse(data)


@functools.lru_cache(256)
def changed(data: bytes, change: Change) -> bytes:
    try:
        module = cst.parse_module(data)
        module = _declared(module, change) if isinstance(change, Declare) else _rewritten(module, parse(data), change)
        parse(module.bytes)
    except (cst.ParserSyntaxError, cst.CSTValidationError, SyntaxError, UnicodeError) as error:
        raise NotApplicable(f"the file cannot be rewritten: {str(error).splitlines()[0]}") from None
    return module.bytes


def _declared(module: cst.Module, change: Declare) -> cst.Module:
    line, body = cst.parse_statement(change.text), list(module.body)
    if any(module.code_for_node(each.with_changes(leading_lines=())).strip() == change.text for each in body):
        return module
    kinds = [_kind(module, each) for each in body]
    limit = [*(index for index, kind in enumerate(kinds) if kind == "other"), len(body)][: change.before + 1][-1]
    is_an_import = _kind(module, line) == "import"
    after = ("docstring", "import") if is_an_import else ("docstring", "import", "setting")
    index = max((index + 1 for index in range(limit) if kinds[index] in after), default=0)
    if not is_an_import and kinds[index - 1] != "setting":
        line = line.with_changes(leading_lines=[cst.EmptyLine()])
    return module.with_changes(body=[*body[:index], line, *body[index:]])


def _kind(module: cst.Module, statement: cst.BaseStatement) -> str:
    if not isinstance(statement, cst.SimpleStatementLine):
        return "other"
    return kind_of(ast.parse(module.code_for_node(statement)).body[0])


def kind_of(statement: ast.stmt) -> str:
    """Sort a top-level statement. Declarations add only the first three kinds, so the others keep their numbers."""
    if isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant):
        return "docstring"
    is_setting = isinstance(statement, ast.Assign | ast.AugAssign | ast.Expr) and re.match(
        r"torch\.([\w.]*config|_inductor\.(decomposition|lowering))\.", ast.unparse(statement)
    )
    return "import" if isinstance(statement, ast.Import | ast.ImportFrom) else "setting" if is_setting else "other"


def _rewritten(module: cst.Module, tree: ast.Module, change: NodeChange) -> cst.Module:
    if (wanted := change.anchor.find(tree)) is None:
        raise NotApplicable("another edit changed its line")
    line = re.split(r"\r\n|\r|\n", module.code)[wanted.lineno - 1]
    start = wanted.lineno, len(line.encode()[: wanted.col_offset].decode())
    positions = MetadataWrapper(module, unsafe_skip_copy=True).resolve(PositionProvider)
    there = [node for node, span in positions.items() if (span.start.line, span.start.column) == start]
    if isinstance(wanted, ast.expr) and isinstance(change, Replace | Wrap | Pass):
        return _with_expression(module, there, wanted, change)
    statement = next((node for node in there if isinstance(node, cst.BaseStatement)), None)
    if statement is None or (isinstance(statement, cst.SimpleStatementLine) and len(statement.body) > 1):
        raise NotApplicable("it shares its line with another statement")
    for owner in positions:
        if isinstance(owner, cst.IndentedBlock | cst.Module) and statement in owner.body:
            index = list(owner.body).index(statement)
            end = index + 1 + (change.more if isinstance(change, Replace) else isinstance(change, Remove))
            body = [*owner.body[:index], *_statements(owner.body[index:end], change), *owner.body[end:]]
            return cst.ensure_type(module.deep_replace(owner, owner.with_changes(body=body)), cst.Module)
    otherwise = cst.Else(cst.IndentedBlock(_statements([statement], change)))  # It was an `elif`.
    return cst.ensure_type(module.deep_replace(statement, otherwise), cst.Module)


def _with_expression(
    module: cst.Module, nodes: list[cst.CSTNode], wanted: ast.expr, change: Replace | Wrap | Pass
) -> cst.Module:
    expressions = (node for node in nodes if isinstance(node, cst.BaseExpression))
    old = next((node for node in expressions if _dump(module.code_for_node(node)) == ast.dump(wanted)), None)
    if old is None:
        raise NotApplicable("its expression was not found")
    if isinstance(change, Pass):
        call = old if isinstance(old, cst.Call) else cst.Call(old)
        (added,) = cst.ensure_type(cst.parse_expression(f"f({change.text})"), cst.Call).args
        new: cst.BaseExpression = call.with_changes(args=_with_argument(call.args, added))
    elif isinstance(change, Wrap):
        new = cst.Call(cst.parse_expression(change.text), [cst.Arg(old)])
    else:
        new = cst.parse_expression(change.text).with_changes(lpar=old.lpar, rpar=old.rpar)
    return cst.ensure_type(module.deep_replace(old, new), cst.Module)


def _with_argument(arguments: Sequence[cst.Arg], added: cst.Arg) -> list[cst.Arg]:
    name = added.keyword.value if added.keyword else None
    if any(each.keyword and each.keyword.value == name for each in arguments):
        return [
            each.with_changes(value=added.value) if each.keyword and each.keyword.value == name else each
            for each in arguments
        ]
    if not arguments:
        return [added]
    *first, last = arguments
    ending = added.with_changes(comma=last.comma, whitespace_after_arg=last.whitespace_after_arg)
    plain = last.with_changes(comma=cst.MaybeSentinel.DEFAULT, whitespace_after_arg=cst.SimpleWhitespace(""))
    return [*first, plain, ending]


def _dump(code: str) -> str:
    try:
        return ast.dump(ast.parse(f"({code}\n)", mode="eval").body)
    except SyntaxError:
        return ""


def _statements(old: Sequence[Any], change: NodeChange) -> list[cst.BaseStatement]:
    leading, bare = old[0].leading_lines, old[0].with_changes(leading_lines=())
    if isinstance(change, Guard):
        return [cst.If(cst.parse_expression(change.test), cst.IndentedBlock([bare]), leading_lines=leading)]
    if isinstance(change, Unguard):
        if not isinstance(bare.body, cst.IndentedBlock):
            raise NotApplicable("its body is on the same line")
        first, *rest = list[Any](bare.body.body)
        return [
            first.with_changes(leading_lines=[*leading, *_comments([bare.body.header]), *first.leading_lines]),
            *rest,
        ]
    if isinstance(change, Decorate):
        return [old[0].with_changes(decorators=[*old[0].decorators, cst.Decorator(cst.parse_expression(change.text))])]
    if isinstance(change, Remove):
        leading = [*leading, *_comments([bare])]
        return [
            old[-1].with_changes(leading_lines=[*(each for each in leading if each.comment), *old[-1].leading_lines])
        ]
    first, *rest = cst.parse_module(change.text + "\n").body
    return [first.with_changes(leading_lines=[*leading, *_comments([bare, *old[1:]])]), *rest]


def _comments(nodes: Sequence[cst.CSTNode]) -> list[cst.EmptyLine]:
    found = (each for node in nodes for each in matchers.findall(node, matchers.Comment()))
    return [cst.EmptyLine(comment=cst.ensure_type(each, cst.Comment)) for each in found]
