"""What has been released keeps working. So a line of public_surface.txt is never changed or removed, only added."""

import dataclasses
import inspect
from pathlib import Path

import click

import torchglass
from torchglass.cli import main
from torchglass.diagnosis.findings import Finding


def parameters(owner, function):
    """A line each, so that a new one changes no other. Only a keyword is free to move."""
    for position, each in enumerate(inspect.signature(function).parameters.values()):
        place = "keyword" if each.kind is each.KEYWORD_ONLY else f"position {position}"
        yield f"{owner}({each.replace(annotation=each.empty)}): {place}"


def members(name, value):
    yield name
    if inspect.isfunction(value):
        yield from parameters(name, value)
    elif inspect.ismodule(value):
        for inner in value.__all__:
            yield from members(f"{name}.{inner}", getattr(value, inner))
    elif inspect.isclass(value):
        fields = dataclasses.fields(value) if dataclasses.is_dataclass(value) else ()
        for inner in {*vars(value), *(field.name for field in fields)}:
            # A user is handed those two, and does not make them.
            if inner[0] != "_" or (inner == "__init__" and value not in (torchglass.Dump, Finding)):
                yield from members(f"{name}.{inner}", getattr(value, inner, None))


def options(name, command):
    yield name
    for option in command.params:
        if isinstance(option, click.Option):
            takes = "count" if option.count else "flag" if option.is_flag else "values" if option.multiple else "value"
            choices = getattr(option.type, "choices", [takes])
            yield from (f"{name} {flag}: {each}" for flag in option.opts + option.secondary_opts for each in choices)


def surface():
    for name in dir(torchglass):
        yield from members(f"torchglass.{name}", getattr(torchglass, name))
    yield from members("Finding", Finding)
    yield from options("$ torchglass", main)
    context = click.Context(main)
    for name in [*main.list_commands(context), "MODULE:COMMAND"]:
        yield from options(f"$ torchglass {name}", main.get_command(context, name))


def test_the_names_signatures_and_options_are_those_released():
    assert sorted(surface()) == Path(__file__).with_name("public_surface.txt").read_text().splitlines()
