"""Defines the cell magic `%%torchglass`."""

from __future__ import annotations

import ast
import contextlib
import importlib
import itertools
import re
import shlex
from typing import Any

from torchglass.dump.reader import DumpError
from torchglass.dump.stages import BACKENDS
from torchglass.reading import own_copy_of
from torchglass.recording.session import prepare_debug
from torchglass.trials import live

_CELL_MAGIC = re.compile(r"%%(\w+)(?:\s(.*))?", re.DOTALL)
_RUNNING_THEIR_CELL = ("torchglass", "time", "prun", "capture")
"""The cell magics that run the rest of their cell once, in the notebook's own namespace."""
_OURS = "get_ipython().find_cell_magic('torchglass')"


def load_ipython_extension(shell: Any) -> None:
    """Register the magic. IPython calls this for `%load_ext torchglass`."""
    shell.register_magic_function(_Magic(shell), "cell", "torchglass")
    rewriter = _Rewriter()

    def others(transformers: list[Any]) -> list[Any]:
        return [each for each in transformers if getattr(each, "__module__", None) != __name__]

    shell.input_transformers_cleanup[:] = [
        rewriter.count_blank_lines,
        *others(shell.input_transformers_cleanup),
        rewriter.as_ordinary_cell,
    ]
    shell.input_transformers_post[:] = [*others(shell.input_transformers_post), rewriter.restore_blank_lines]


class _Rewriter:
    """Rewrites cells so that Python's line numbers are those of the editor. IPython drops leading blank lines."""

    def __init__(self) -> None:
        self._blank = 0

    def count_blank_lines(self, lines: list[str]) -> list[str]:
        self._blank = next((number for number, line in enumerate(lines) if line.strip()), 0)
        return lines

    def restore_blank_lines(self, lines: list[str]) -> list[str]:
        return [*["\n"] * self._blank, *lines]

    def as_ordinary_cell(self, lines: list[str]) -> list[str]:
        """Put a call in the place of the magic's line. The cell then keeps its number, its lines and its `await`."""
        head = list(itertools.takewhile(lambda line: line.startswith("%%") or not line.strip(), lines))
        magics = list(filter(None, map(_CELL_MAGIC.fullmatch, head)))
        names = [magic[1] for magic in magics]
        if names == ["torchglass"]:
            return [f"{_OURS}.begin({(magics[0][2] or '').strip()!r})\n", *lines[1:]]
        if "torchglass" in names and set(names) <= set(_RUNNING_THEIR_CELL):
            # Another magic would compile the code under a name of its own, with no source and with other line numbers.
            body = "\n" * (self._blank + len(head)) + "".join(lines[len(head) :])
            return [*(magic[0] for magic in magics), f"{_OURS}.run({body!r})\n"]
        return lines


class _Magic:
    def __init__(self, shell: Any) -> None:
        self._shell = shell
        self._usage_error = importlib.import_module("IPython.core.error").UsageError
        self._display = importlib.import_module("IPython.display").display
        self._parser = parser = importlib.import_module("IPython.core.magic_arguments").MagicArgumentParser(
            prog="%torchglass"  # IPython's help puts another percent sign in front.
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
        with self._recording(line):
            return self.run(f"\n{cell}")

    def run(self, code: str) -> object:
        """Run code as that of the present cell, and return the value of its last expression."""
        shell = self._shell
        statements, last = _compiled(shell, code)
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
            if options.profile and (run := own_copy_of(dump)):
                stack.enter_context(live.verdict_afterwards(run))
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
    name = shell.compile.cache(text, shell.displayhook.prompt_count, raw_code=cell)
    tree = shell.transform_ast(shell.compile.ast_parse(text, name))
    shows = tree.body and isinstance(tree.body[-1], ast.Expr) and not text.rstrip().endswith(";")
    last = ast.Expression(tree.body.pop().value if shows else ast.Constant(None))
    return shell.compile(tree, name, "exec"), shell.compile(ast.fix_missing_locations(last), name, "eval")
