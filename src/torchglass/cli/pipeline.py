"""`torchglass run`, `torchglass show` and `torchglass MODULE:COMMAND`."""

from __future__ import annotations

import contextlib
import functools
import gc
import sys
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from torchglass.cli.errors import BadInput
from torchglass.cli.references import resolve
from torchglass.pipeline import settings
from torchglass.pipeline.errors import OptionError
from torchglass.pipeline.options import Options, prepare

if TYPE_CHECKING:
    from torchglass.pipeline.driver import Driver

_EPILOG = """\b
Steps:
  parse       Dynamo captures the graph.
  resolve     Calls become ATen operators.
  infer       Every node gets its dtype and shape.
  specialize  Symbolic sizes and scalars are fixed to those given.
  opt         Graph passes run. With no --pipeline, this is the last step.
  cconv       Parameters and closed-over tensors become inputs.
  codegen     Inductor generates code.

Any value may be MODULE:VARIABLE or path/to/file.py:VARIABLE. Separate several values with commas. If the text
has a `;`, it is split there instead."""

_COMPILING = [
    click.argument("function", required=False, metavar="[MODULE:FUNCTION]"),
    click.option("-f", "--fn", metavar="MODULE:FUNCTION", help="The function, method or nn.Module."),
    click.option(
        "-a", "--args", metavar="VALUES", multiple=True, help="The arguments: literals, variables, or NAME=VALUE."
    ),
    click.option(
        "-t",
        "--types",
        metavar="TYPES",
        multiple=True,
        help="Their types: i64, f32, bf16, bool, torch's own names, or f32[4,n], where a name is a dynamic size.",
    ),
    click.option("--shapes", metavar="SHAPES", multiple=True, help="Their shapes, as in '4x6;4x6'."),
    click.option("--scalar", is_flag=True, help="Treat numbers, and types with no shape, as Python scalars."),
    click.option(
        "-p",
        "--pipeline",
        metavar="STEPS",
        multiple=True,
        help="The steps to run. !STEP runs all steps up to STEP, -STEP leaves one out, and MODULE:NAME adds your own.",
    ),
    click.option(
        "-O",
        "--opt",
        metavar="PASSES",
        multiple=True,
        help="The passes of `opt`: inline, cse, dce, fold, Inductor's by name (such as remove_noop_ops), or "
        "MODULE:FUNCTION. The default is cse,fold,dce.",
    ),
    click.option(
        "-g",
        "--grad",
        count=True,
        help="Differentiate, once per occurrence, with respect to the first argument or the one that --wrt names. "
        "Non-scalar outputs are summed.",
    ),
    click.option("--wrt", metavar="ARGUMENT", help="The argument for -g, by name or by position from 0."),
    click.option(
        "-c",
        "--config",
        metavar="FILE|MODULE:DICT",
        multiple=True,
        help="Read options from a TOML file or a dictionary. The command line overrides them.",
    ),
]


def _drawing(hidden: bool) -> list[Callable[..., Any]]:
    """`run` accepts these too, and has nothing to draw."""
    option = functools.partial(click.option, hidden=hidden)
    return [
        option("--beautify/--no-beautify", default=True, help="Hide (default) or show getitem and tuple nodes."),
        option("--function-nodes", is_flag=True, help="Draw each operator as a node with an edge into its calls."),
    ]


_DISPLAYING = [
    click.option("--diff", is_flag=True, help="Display what each step and pass changed."),
    click.option("--text", is_flag=True, help="Print the code in the terminal. This is the default without a display."),
    click.option("-o", "--output", metavar="FILE", help="Write FILE: .html, or the last step as .svg or .dot."),
]


class _Command(click.Command):
    allow_extra_args = True

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if args and not args[0].startswith("-") and not ctx.resilient_parsing:
            with _refusing():  # Before click trips over the script's own options.
                settings.refuse_script(args[0])
        if (extra := super().parse_args(ctx, args)) and not ctx.resilient_parsing:
            raise BadInput(f"{extra[0]!r} is not part of an option. Separate values with commas, as in --args 4,7.")
        return extra


def _command(*options: Callable[..., Any]) -> Callable[[Callable[..., None]], click.Command]:
    def decorate(function: Callable[..., None]) -> click.Command:
        for option in reversed(options):
            function = option(function)
        return click.command(cls=_Command, epilog=_EPILOG)(function)

    return decorate


@_command(*_COMPILING, *_drawing(hidden=True))
def run(**given: Any) -> None:
    """Take one function through the compiler's steps, and run it.

    It executes what the last step produced, and never the original function.

    \b
        torchglass run x:hibou --args 4,7
        torchglass run x:cube --args 2.0 -gg
    """
    with _driving(_read(given)) as driver:
        result = driver.run()
    _say(driver.result.notes)
    click.echo(f"Result: {result}")


@_command(*_COMPILING, *_drawing(hidden=False), *_DISPLAYING)
def show(**given: Any) -> None:
    """Show one function's graph after each of the compiler's steps.

    \b
        torchglass show x:hibou --types f32,f32 --shapes '4x6;4x6' -g
        torchglass show x:hibou --pipeline '!opt' --args x:x2,x:x3 -O inline --diff
    """
    from torchglass.cli import display  # With the viewer and the highlighter, which `--help` can do without.

    options = _read(given)
    display.check(options)
    with _driving(options) as driver, contextlib.redirect_stdout(sys.stderr):  # What the function prints is not code.
        driver.trace()
    display.show(driver.result, options)


@_command(*_COMPILING, *_drawing(hidden=False), *_DISPLAYING)
def custom(**given: Any) -> None:
    """Call a function of your own with these options, as a torchglass.pipeline.Options."""
    name = str(click.get_current_context().info_name)
    command = resolve(name)
    if not callable(command):
        raise BadInput(f"{name} is not callable. Name a function that takes an Options.")
    options = _read(given)
    try:
        command(options)
    except OptionError as error:
        raise BadInput(str(error)) from None
    except (click.ClickException, BrokenPipeError):
        raise
    except Exception as error:
        from torchglass.pipeline.failures import explain  # It imports PyTorch.

        advice = "" if options["fn"] else f"\n{name} was called as a command. To compile it: torchglass run {name}"
        raise BadInput(explain(error) + advice) from None


def _read(given: dict[str, Any]) -> Options:
    context = click.get_current_context()
    typed = {name: given[name] for name in given if context.get_parameter_source(name) is not ParameterSource.DEFAULT}
    if (function := typed.pop("function", None)) and typed.setdefault("fn", function) != function:
        raise BadInput(f"two functions are named, {function} and {typed['fn']}. Keep one.")
    with _refusing(), _importing():
        return settings.read(typed, resolve)


@contextlib.contextmanager
def _refusing() -> Iterator[None]:
    try:
        yield
    except OptionError as error:
        raise BadInput(str(error)) from None


@contextlib.contextmanager
def _importing() -> Iterator[None]:
    """The cycle collector would spend a fifth of the start-up on PyTorch's modules, and free nothing."""
    with contextlib.ExitStack() as stack:
        if gc.isenabled() and "torch._dynamo" not in sys.modules:
            gc.disable()
            stack.callback(gc.enable)
            stack.callback(gc.freeze)
        yield


@contextlib.contextmanager
def _driving(options: Options) -> Iterator[Driver]:
    with _refusing(), _importing():
        driver = prepare(options)
    try:
        yield driver
    except (Exception, SystemExit) as error:
        _say(driver.result.notes)
        raise BadInput(driver.explain(error)) from None


def _say(notes: list[str]) -> None:
    for note in notes:
        click.echo(f"torchglass: {note}", err=True)
