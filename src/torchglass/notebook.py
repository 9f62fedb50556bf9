"""Defines the cell magic `%%torchglass`."""

from __future__ import annotations

import ast
import contextlib
import importlib
import re
import shlex
from typing import Any

from torchglass.dump.reader import DumpError
from torchglass.dump.stages import BACKENDS
from torchglass.recording.session import prepare_debug
from torchglass.trials import live

_FIRST_LINE = re.compile(r"%%torchglass(?:\s(.*))?", re.DOTALL)


def load_ipython_extension(shell: Any) -> None:
    """Register the magic. IPython calls this for `%load_ext torchglass`."""
    magic = _Magic(shell)
    shell.register_magic_function(magic, "cell", "torchglass")
    others = (each for each in shell.input_transformers_cleanup if each is not _as_ordinary_cell)
    shell.input_transformers_cleanup[:] = [*others, _as_ordinary_cell]


def _as_ordinary_cell(lines: list[str]) -> list[str]:
    """Put a call in the place of the magic's line. The cell then keeps its number, its lines and its `await`."""
    found = _FIRST_LINE.fullmatch(lines[0]) if lines else None
    if found is None or "".join(lines[1:]).lstrip().startswith("%%"):
        return lines
    return [f"get_ipython().find_cell_magic('torchglass').begin({(found[1] or '').strip()!r})\n", *lines[1:]]


class _Magic:
    def __init__(self, shell: Any) -> None:
        self._shell = shell
        self._usage_error = importlib.import_module("IPython.core.error").UsageError
        self._display = importlib.import_module("IPython.display").display
        self._parser = parser = importlib.import_module("IPython.core.magic_arguments").MagicArgumentParser(
            prog="%%torchglass"
        )
        parser.add_argument("-o", "--output", metavar="DIR", default="torchglass_dump", help="The folder of the dump.")
        parser.add_argument("--provenance", action="store_true", help="Link kernels exactly. Changes cache keys.")
        parser.add_argument("--stage", choices=list(BACKENDS), help="Stop compiling at this stage.")
        parser.add_argument(
            "--numerics",
            metavar="CHECK",
            action="append",
            default=[],
            help="`nan` finds the first NaN, and `eager` where compiled code differs from eager. Repeatable.",
        )
        parser.add_argument("--profile", action="store_true", help="Say whether compiling pays, and if results stay.")
        parser.add_argument("-h", "--help", action="store_true", help="Show this, and record nothing.")
        self.__doc__ = f"Run the cell, and show the report of what torch.compile did in it.\n\n{parser.format_help()}"

    def __call__(self, line: str, cell: str) -> object:
        """Run a cell that IPython hands over as text, as for `run_cell_magic`."""
        shell = self._shell
        statements, last = _compiled(shell, cell)
        with self._recording(line):
            exec(statements, shell.user_global_ns, shell.user_ns)
            return eval(last, shell.user_global_ns, shell.user_ns)

    def begin(self, line: str) -> None:
        """Record until the cell that is running has ended."""
        recording, events = self._recording(line), self._shell.events

        def end(result: Any) -> None:
            events.unregister("post_run_cell", end)
            error = getattr(result, "error_in_exec", None)
            recording.__exit__(error and type(error), error, None)

        events.register("post_run_cell", end)

    def _recording(self, line: str) -> contextlib.ExitStack:
        """Start to record. Leaving the result shows the report, which matters most when the cell has failed."""
        with contextlib.ExitStack() as stack:
            try:
                options = self._parser.parse_args(_words(line))
                if options.help:
                    print(self.__doc__)
                    return stack
                recording = prepare_debug(
                    options.output,
                    stage=options.stage,
                    numerics=options.numerics,
                    provenance=options.provenance,
                    profile=options.profile,
                )
                dump = recording.__enter__()
            except (ValueError, DumpError) as error:
                raise self._usage_error(str(error)) from None
            stack.callback(self._display, dump)
            if options.profile:
                stack.enter_context(live.verdict_afterwards(dump.path))
            stack.push(recording)
            return stack.pop_all()


def _words(line: str) -> list[str]:
    """Split as a shell does, but keep a backslash that is not before a space: Windows has them in paths."""
    words = shlex.shlex(line.replace("\\ ", "' '"), posix=True)
    words.escape, words.commenters, words.whitespace_split = "", "", True
    return list(words)


def _compiled(shell: Any, cell: str) -> tuple[Any, Any]:
    """Compile the cell's statements, and its last expression. Its text is registered, so that the dump has it."""
    text = shell.transform_cell(cell)
    name = shell.compile.cache(text, shell.execution_count, raw_code=cell)
    tree = shell.transform_ast(shell.compile.ast_parse(text, name))
    shows = tree.body and isinstance(tree.body[-1], ast.Expr) and not text.rstrip().endswith(";")
    last = ast.Expression(tree.body.pop().value if shows else ast.Constant(None))
    return shell.compile(tree, name, "exec"), shell.compile(ast.fix_missing_locations(last), name, "eval")
