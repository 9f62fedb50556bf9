"""What to do with the temporaries that inlining leaves: replace them by variables, release them, name them."""

from __future__ import annotations

import ast
from collections import Counter, defaultdict
from collections.abc import Mapping

from ..expressions.inliner import Inliner
from ..source import Style
from ..syntax import nodes
from ..syntax.evaluation import Slot
from ..syntax.names import NameAllocator
from ..syntax.nodes import Movable, assign, ends_flow, is_temporary, line_of, load, store
from ..syntax.trees import Rewriter, in_order, walk
from .paths import suggested_names


def _mentions(suite: list[ast.stmt]) -> tuple[dict[str, list[tuple[int, ast.Name]]], dict[str, list[int]]]:
    """Find the statements that read each temporary, and those that assign or delete each name."""
    reads: dict[str, list[tuple[int, ast.Name]]] = defaultdict(list)
    writes: dict[str, list[int]] = defaultdict(list)
    for index, statement in enumerate(suite):
        for node in walk(statement):
            if isinstance(node, ast.Name):
                if not isinstance(node.ctx, ast.Load):
                    writes[node.id].append(index)
                elif is_temporary(node):
                    reads[node.id].append((index, node))
            elif isinstance(node, (ast.ExceptHandler, ast.MatchAs, ast.MatchStar)) and node.name:
                writes[node.name].append(index)
            elif isinstance(node, ast.MatchMapping) and node.rest:
                writes[node.rest].append(index)
            elif isinstance(node, ast.alias):
                writes[node.asname or node.name.partition(".")[0]].append(index)
    return reads, writes


class _Substitution(Rewriter):
    def __init__(self, values: Mapping[str, ast.expr]) -> None:
        self._values = values

    def visit_Name(self, node: ast.Name) -> ast.expr:
        value = self._values.get(node.id, node)
        return ast.Constant(value.value) if isinstance(value, ast.Constant) else value

    def visit_Constant(self, node: ast.Constant) -> ast.expr:
        return node


def propagate(suite: list[ast.stmt], inliner: Inliner, movable: set[ast.expr], variables: set[str]) -> list[ast.stmt]:
    """Use a constant, or one of the local `variables` that keeps the value, in place of a temporary."""
    if not any(isinstance(s, ast.Assign) and is_temporary(s.targets[0]) for s in suite):
        return suite
    reads, writes = _mentions(suite)
    values: dict[str, ast.expr] = {}
    kept = []
    for index, statement in enumerate(suite):
        if isinstance(statement, ast.Assign) and is_temporary(temporary := statement.targets[0]):
            places = reads[temporary.id]
            if inliner.definitions[temporary.id] == 1 and places and len(places) == inliner.uses[temporary.id]:
                last = places[-1][0]
                # A plain assignment reads its value before it stores anything.
                last -= _stores_last(suite[last], temporary.id)
                copies = [t.id for t in statement.targets if isinstance(t, ast.Name) and t.id in variables]
                value = statement.value
                if isinstance(value, ast.Name) and value in movable:
                    copies.append(value.id)
                steady = [name for name in copies if not any(index < write <= last for write in writes[name])]
                if steady or isinstance(value, ast.Constant | nodes.Cell):
                    values[temporary.id] = Movable(steady[0]) if steady else value
                    del statement.targets[0]
                    if not statement.targets:
                        continue
        kept.append(statement)
    substitution = _Substitution(values)
    return inliner.run(substitution.visit(statement) for statement in kept) if values else suite


def _stores_last(statement: ast.stmt, temporary: str) -> bool:
    if not isinstance(statement, ast.Assign) or any(isinstance(n, ast.NamedExpr) for n in walk(statement)):
        return False
    return not any(is_temporary(n) and n.id == temporary for target in statement.targets for n in walk(target))


def return_directly(suite: list[ast.stmt], inliner: Inliner) -> list[ast.stmt]:
    """Drop Dynamo's `del graph_out_0` where the function returns at once, so that it splits no expression."""
    match suite[-2:]:
        case [ast.Delete([ast.Name(name)]), last] if name.startswith("graph_out_") and _returns_at_once([last]):
            del suite[-2:]
            inliner.append(suite, last)
    return suite


def release(suite: list[ast.stmt], inliner: Inliner) -> list[ast.stmt]:
    """Delete each temporary after its last use, so that it keeps no tensor alive for longer than the stack did."""
    if not any(isinstance(s, ast.Assign) and any(map(is_temporary, walk(s.targets[0]))) for s in suite):
        return suite
    reads, _ = _mentions(suite)
    dying: dict[int, list[ast.Name]] = defaultdict(list)
    for statement in suite:
        for target in statement.targets if isinstance(statement, ast.Assign) else ():
            for node in walk(target):
                if is_temporary(node) and isinstance(node.ctx, ast.Store) and inliner.definitions[node.id] == 1:
                    places = reads[node.id]
                    last = suite[places[-1][0]] if places else None
                    # A value whose truth is tested is no large tensor.
                    tested = isinstance(last, ast.If) and any(n is places[-1][1] for n in walk(last.test))
                    if places and len(places) == inliner.uses[node.id] and not tested:
                        dying[places[-1][0]].append(ast.Name(node.id, ast.Del()))
    result: list[ast.stmt] = []
    for index, statement in enumerate(suite):
        if index in dying and (box := _box(statement, dying[index])):
            boxed = {item.id for item in box.get().elts if is_temporary(item)}
            name = f"$box{id(statement)}"
            result.append(assign(store(name), box.get(), line_of(statement)))
            result.append(ast.Delete([node for node in dying[index] if node.id in boxed]))
            dying[index] = [node for node in dying[index] if node.id not in boxed] + [ast.Name(name, ast.Del())]
            box.set(load(name))
        result.append(statement)
        if index in dying and not ends_flow(statement) and not _returns_at_once(suite[index + 1 : index + 3]):
            result.append(ast.Delete([*dying[index]]))
    return result


def _box(statement: ast.stmt, dying: list[ast.Name]) -> Slot | None:
    """A list argument that takes over dying temporaries. The callee may empty it to free them early."""
    call = statement.value if isinstance(statement, ast.Assign | ast.Return) else None
    if not isinstance(call, ast.Call):
        return None
    reads = Counter(node.id for node in walk(statement) if is_temporary(node))
    for index, argument in enumerate(call.args):
        if isinstance(argument, ast.List) and all(
            isinstance(item, Movable) or is_temporary(item) for item in argument.elts
        ):
            boxed = Counter(item.id for item in argument.elts if is_temporary(item))
            if boxed and all(reads[name] == count for name, count in boxed.items()):
                return Slot(call, "args", index) if any(node.id in boxed for node in dying) else None
    return None


def _returns_at_once(rest: list[ast.stmt]) -> bool:
    first = next((statement for statement in rest if not isinstance(statement, ast.Delete)), None)
    return isinstance(first, ast.Return) and not any(isinstance(node, ast.Call) for node in walk(first))


def name_temporaries(
    body: list[ast.stmt], names: NameAllocator, style: Style, taken: set[str], numbered: set[str] | None
) -> None:
    """Name each temporary after the parameter that it is passed to, unless that is `taken`, or else after its value.

    `numbered` are Dynamo's own temporaries, which are named too. It is None for code that is not Dynamo's.
    """
    found = in_order(body)
    if not (numbered or any(map(is_temporary, found))):
        return
    taken = taken | {node.id for node in found if isinstance(node, ast.Name)}
    chosen: dict[str, str] = {}
    if style.temporary_prefix is not None:
        chosen = {
            name: names.numbered(style.temporary_prefix)
            for name in dict.fromkeys(n.id for n in found if is_temporary(n))
        }
    for node in found:
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
            for argument, name in zip(node.args, style.parameters.get(node.func.id, ()), strict=False):
                free = name not in taken and name.isidentifier() and not name.startswith("__")
                if is_temporary(argument) and argument.id not in chosen and free:
                    chosen[argument.id] = name
                    taken.add(name)
    if numbered is not None and style.temporary_prefix is None:
        variables = dict.fromkeys(node.id for node in found if isinstance(node, ast.Name))
        unnamed = [name for name in variables if (name[0] == "$" or name in numbered) and name not in chosen]
        chosen |= {name: names.like(f"_{word}") for name, word in suggested_names(body, unnamed).items()}
    for node in found:
        if isinstance(node, ast.Name) and node.id in chosen:
            node.id = chosen[node.id]
        elif isinstance(node, ast.Assign) and is_temporary(first := node.targets[0]) and first.id not in chosen:
            if hint := _hint(node.value):
                chosen[first.id] = names.like(f"_{hint}")
        elif is_temporary(node):
            chosen[node.id] = names.numbered("_t")
            node.id = chosen[node.id]


def _hint(value: ast.expr) -> str | None:
    """A name for `value`: `fc_weight` for `self._modules["fc"]._parameters["weight"]`."""
    match value:
        case ast.Subscript(ast.Attribute(owner, "_parameters" | "_buffers"), ast.Constant(str() as word)):
            word = f"{_hint(owner) or ''}_{word}" if isinstance(owner, ast.Subscript) else word
        case ast.Name(word) | ast.Attribute(attr=word) | ast.Subscript(slice=ast.Constant(str() as word)):
            pass
        case ast.List():
            word = "values"
        case _:
            return None
    return word.strip("_") if word.isascii() and word.isidentifier() else None
