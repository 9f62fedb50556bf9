"""Takes one code object through the stages, from bytecode to the statements of its body."""

from __future__ import annotations

import ast
import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from types import CodeType

from .decode.hints import is_annotate
from .emit.scopes import declarations, declaring_global
from .errors import Unsupported
from .expressions.conditions import reduce_conditions
from .expressions.inliner import Inliner
from .expressions.translate import Translator, as_expression
from .ir.blocks import Block, Op, Storage, reachable
from .ir.check import check, is_strict
from .ir.dataflow import bound_accesses
from .ir.dynamo_code import loads_of
from .ir.kinds import Kind
from .ir.lift import lift
from .recognise import handlers
from .recognise.comprehensions import extract_comprehensions
from .recognise.fold import fold, is_shuffled
from .recognise.iteration import merge_repeated_iter, step_explicitly
from .recognise.namespaces import Mode, join_returns, strip_endings
from .recognise.patterns import recognise_patterns
from .recognise.resumes import construct_resume_functions
from .source import Style
from .structure import structure
from .structure.regions import all_nodes, build_graph, hoist_endings
from .sugar import assignments, definitions, matches, statements, temporaries
from .sugar.annotations import annotate_variables
from .sugar.comprehensions import COMPREHENSIONS
from .sugar.lower import lower
from .syntax.names import NameAllocator, argument_names, docstring, is_class_body
from .syntax.nodes import all_suites, is_future_import

_Pass = Callable[[list[ast.stmt]], list[ast.stmt]]
_GLOBAL = (Storage.GLOBAL, Storage.NAME)


@dataclass(frozen=True)
class Passes:
    """The optional passes. Without one, the code is plainer and still correct."""

    use_finally: bool = True
    use_for: bool = True
    expressions: bool = True
    fold: bool = True
    nest_calls: bool = True
    share_endings: bool = True
    define_resumes: bool = True
    """If not, a resume function is made from its code object, which no `def` may be able to give."""
    keep_order: bool = True
    """If not, a `return` or `raise` comes as early as it can."""
    sugar: bool = True
    """If not, statements are left as the structure gave them. Only tests ask for that."""


@dataclass
class _Scope:
    """What a code object's body shares with the comprehensions inlined in it."""

    code: CodeType
    visible: frozenset[str]
    """Its variables, and those of the functions around it."""
    generated: bool
    can_return: bool
    silent: set[Op]
    """The accesses to names that cannot raise."""
    hidden: set[str] = field(default_factory=set)
    """The variables of its comprehensions."""
    ops: list[Op] = field(default_factory=list)
    """Its operations, except those that say nothing of its own variables."""

    def note_operations(self, entry: Block, *, is_inlined: bool) -> None:
        ops = (op for block in reachable(entry) for op in block.ops)
        self.ops += (op for op in ops if not (is_inlined and self._is_private_to_comprehension(op)))

    def _is_private_to_comprehension(self, op: Op) -> bool:
        if op.kind not in (Kind.LOAD, Kind.STORE):
            return False
        # A comprehension does not see the names of a class, so it reads globals that the class has not declared.
        return is_class_body(self.code) if op.attr[0] is Storage.GLOBAL else op.attr[1] in self.hidden


@dataclass
class BodyBuilder:
    name: str
    """The name of the outermost `def`."""
    passes: Passes
    names: NameAllocator
    style: Style
    mode: Mode
    """How the code that was asked for was compiled."""
    fixed_globals: frozenset[str]
    """Dynamo's globals, which nothing rebinds."""
    _global_names: set[str] = field(default_factory=set)

    def build(self, code: CodeType, outer: frozenset[str] | None = None) -> list[ast.stmt]:
        """`outer` has the variables of the functions around `code`, if it is nested in what was asked for."""
        is_function = bool(code.co_flags & inspect.CO_OPTIMIZED)
        entry = lift(code, shares_endings=self.passes.share_endings or code.co_name == "<lambda>")
        names_dynamo = not self.fixed_globals.isdisjoint(code.co_names)
        generated = names_dynamo or is_shuffled(entry)
        can_return = is_function or (outer is None and self.mode == "eval")
        _run(
            entry,
            (generated and self.passes.fold, partial(fold, arguments=argument_names(code), fixed=self.fixed_globals)),
            (not can_return, partial(strip_endings, is_class=is_class_body(code))),
            (can_return and not is_function, join_returns),
        )
        blocks = reachable(entry)
        visible = (outer or frozenset()).union(
            code.co_freevars, code.co_cellvars, code.co_varnames if is_function else ()
        )
        silent = bound_accesses(blocks, argument_names(code)) | loads_of(self.fixed_globals, blocks)
        scope = _Scope(code, visible, generated, can_return, silent)
        scope.hidden.update(op.attr[1] for block in blocks for op in block.ops if op.kind is Kind.SAVE)
        body = self._statements(entry, scope, is_inlined=False)
        if outer and code.co_name in COMPREHENSIONS:
            outer = frozenset()  # it can declare nothing, so all that counts is what it assigns
        prologue = declarations(code, scope.ops, scope.hidden, outer)
        self._global_names.update(op.attr[1] for op in scope.ops if op.kind is Kind.LOAD and op.attr[0] in _GLOBAL)
        if is_function:
            if outer is None and code.co_freevars and self.name in self._global_names - visible:
                # The function that binds the free variables would otherwise bind this name too.
                prologue = declaring_global(self.name, prologue)
            text = None if names_dynamo and outer is None else docstring(code)
            return [*([] if text is None else [ast.Expr(ast.Constant(text))]), *prologue, *body]
        if can_return:
            expression = as_expression(body)
            if expression is None:
                raise Unsupported("an expression needs statements")
            return [ast.Expr(expression)]
        heading, body = definitions.namespace_body(body, is_class=is_class_body(code))
        annotate_variables(body, code, sets_up=any(op.kind is Kind.SETUP_ANNOTATIONS for op in scope.ops))
        futures = sum(map(is_future_import, body))
        return [*heading, *body[:futures], *prologue, *body[futures:]]

    def _statements(self, entry: Block, scope: _Scope, *, is_inlined: bool) -> list[ast.stmt]:
        def nested(part: CodeType | Block) -> list[ast.stmt]:
            if isinstance(part, Block):
                return self._statements(part, scope, is_inlined=True)
            return self.build(part, scope.visible)

        code = scope.code
        is_expression = is_inlined or code.co_name in COMPREHENSIONS
        recognised = handlers.Handlers({}, {})
        _run(
            entry,
            (True, merge_repeated_iter),
            # Before loops are rewritten: a comprehension's loop must stay a `for`.
            (True, extract_comprehensions),
            (not is_expression, partial(step_explicitly, every_loop=not self.passes.use_for)),
            # Before handlers and patterns absorb the stores of the names that they bind.
            (True, partial(scope.note_operations, is_inlined=is_inlined)),
            (not self.passes.define_resumes, construct_resume_functions),
            (True, partial(handlers.recognise, found=recognised, use_finally=self.passes.use_finally)),
            (True, recognise_patterns),
        )
        translator = Translator(reachable(entry), nested, scope.silent)
        start = build_graph(entry, recognised, translator.statements, self.names, is_expression=is_expression)
        scope.ops += translator.implied_stores
        inliner = Inliner(translator.uses, translator.definitions, walrus=is_expression or not scope.generated)
        inliner.nests_calls = self.passes.nest_calls or not _takes_statements(code) or is_inlined
        for node in reversed(all_nodes(start)):
            node.body = inliner.run(inliner.drop_unused(node.body))
        reduce_conditions(start, inliner, expressions=self.passes.expressions or is_expression)
        if not self.passes.keep_order:
            hoist_endings(start)
        body = structure(start, inliner, self.names, can_return=scope.can_return)

        variables = {name for op in scope.ops if (name := op.local)} | (scope.hidden if is_inlined else set())
        variables -= set(code.co_cellvars)
        sugar = self.passes.sugar or is_expression
        parallel = partial(
            assignments.parallel, uses=inliner.uses, definitions=inliner.definitions, variables=variables
        )
        rewrites: list[tuple[bool, _Pass]] = [
            # First, while the temporaries still show which values were computed together.
            (sugar, partial(temporaries.return_directly, inliner=inliner) if scope.generated else parallel),
            # While the subject is still one temporary that all its cases share.
            (True, partial(matches.match_statements, inliner=inliner)),
            (sugar, partial(temporaries.propagate, inliner=inliner, movable=translator.movable, variables=variables)),
            (sugar, statements.asserts),
            (sugar, statements.with_items),
            (sugar, statements.except_and_finally),
            # After every pass that removes a temporary.
            (sugar, partial(temporaries.release, inliner=inliner)),
            (sugar, statements.deletions),
            (sugar, statements.idle_loops),
            (sugar, statements.bare_returns),
        ]
        for is_wanted, rewrite in rewrites:
            for suite in all_suites(body) if is_wanted else ():
                if suite:
                    suite[:] = rewrite(suite)
        body = lower(body, self.names)
        taken = {*code.co_names, *code.co_freevars, *code.co_cellvars, *argument_names(code)}
        is_dynamos = self.passes.fold and not is_inlined and not self.fixed_globals.isdisjoint(code.co_names)
        numbered = {name for name in variables - taken if re.fullmatch(r"tmp_\d+", name)} if is_dynamos else None
        temporaries.name_temporaries(body, self.names, self.style, taken, numbered)
        return body


def _run(entry: Block, *passes: tuple[bool, Callable[[Block], None]]) -> None:
    """Run the wanted passes on the IR, in order."""
    for is_wanted, run in passes:
        if is_wanted:
            run(entry)
            if is_strict():
                check(entry, getattr(run, "func", run).__name__)


def _takes_statements(code: CodeType) -> bool:
    return bool(code.co_flags & inspect.CO_OPTIMIZED) and code.co_name.isidentifier() and not is_annotate(code)
