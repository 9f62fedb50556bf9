"""Defines the cell magic `%%torchglass`."""

from __future__ import annotations

import ast
import importlib
import shlex
from typing import Any

from torchglass.dump.reader import DumpError
from torchglass.dump.stages import BACKENDS
from torchglass.recording.session import prepare_debug


def load_ipython_extension(shell: Any) -> None:
    """Register the magic. IPython calls this for `%load_ext torchglass`."""
    arguments = importlib.import_module("IPython.core.magic_arguments")
    usage_error = importlib.import_module("IPython.core.error").UsageError
    display = importlib.import_module("IPython.display").display

    parser = arguments.MagicArgumentParser(prog="%%torchglass")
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

    def torchglass(line: str, cell: str) -> object:
        try:
            options = parser.parse_args(_words(line))
            recording = prepare_debug(
                options.output, stage=options.stage, numerics=options.numerics, provenance=options.provenance
            )
        except (ValueError, DumpError) as error:
            raise usage_error(str(error)) from None
        statements, last = _compiled(shell, cell)
        dump = None
        try:
            with recording as dump:
                exec(statements, shell.user_global_ns, shell.user_ns)
                return eval(last, shell.user_global_ns, shell.user_ns)
        except DumpError as error:
            raise (error if dump else usage_error(str(error))) from None
        finally:
            if dump:  # The report matters most when the cell fails.
                display(dump)

    torchglass.__doc__ = f"Run the cell, and show the report of what torch.compile did in it.\n\n{parser.format_help()}"
    shell.register_magic_function(torchglass, "cell")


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
