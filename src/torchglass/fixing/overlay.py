"""Turns edits of installed libraries into one module beside the user's script. The libraries are never written to."""

from __future__ import annotations

import ast
import copy
import hashlib
import itertools
import os
import re
import textwrap
from collections.abc import Iterator
from importlib import resources
from pathlib import Path

from torchglass.analysis import NotApplicable, syntax
from torchglass.analysis.syntax import FUNCTIONS, Function
from torchglass.fixing import rewriting
from torchglass.fixing.files import Files, Texts, text_of
from torchglass.formats.files import is_library, module_name_of
from torchglass.rules.edits import Declare

_HEAD = '''\
"""Functions of {packages}, patched so that torch.compile can trace them. `torchglass fix` wrote this file.

Importing it puts them in place, in this process only. If the source of a library is not the one that they were made
from, it does nothing but warn. Each function keeps the decorators and default values that the library gave it.
The same change as a diff, for the maintainers of the library, is at the end.
"""
'''
_NOTICE = re.compile(r"copyright|licen[cs]e", re.IGNORECASE)


def delivered(files: Files, texts: Texts, script: str, line: int, is_in_a_package: bool) -> Texts:
    """Return what to write for a version of the program. `line` is where the script leads to `torch.compile`."""
    libraries = {file: text for file, text in texts.items() if is_library(file)}
    if not libraries:
        return texts
    own = {file: text for file, text in texts.items() if file not in libraries}
    stem = re.sub(r"\W|^(?=\d)", "_", Path(script).stem) + "_patches"
    names = (Path(script).with_name(f"{stem}{f'_{number}' if number > 1 else ''}.py") for number in itertools.count(1))
    module = next(each for each in names if not os.path.lexists(each) and not each.with_suffix("").exists())
    files.add(str(module))
    statement = f"{'from . ' if is_in_a_package else ''}import {module.stem}"
    own[script] = rewriting.changed(own.get(script) or files.original(script), (Declare(statement, line),))
    return {**own, str(module): _module(files, libraries).encode()}


def upstream_diff(files: Files, texts: Texts) -> str:
    """Return the edits of libraries as a diff, with paths that start at each package."""
    diffs = (
        files.patch({file: text}, str(Path(file).parents[_depth(file)]))[0]
        for file, text in sorted(texts.items())
        if is_library(file)
    )
    return b"".join(diffs).decode(errors="replace")


def _depth(file: str) -> int:
    return module_name_of(file).count(".") + (Path(file).stem == "__init__")


def _module(files: Files, libraries: Texts) -> str:
    modules = {
        module_name_of(file): (text_of(files.original(file)), text_of(text)) for file, text in sorted(libraries.items())
    }
    packages = ", ".join(dict.fromkeys(name.partition(".")[0] for name in modules))
    digests = "".join(
        f'    "{name}": "{hashlib.sha256(old.encode()).hexdigest()}",\n' for name, (old, _) in modules.items()
    )
    runtime = (resources.files(__package__) / "overlay_head.txt").read_text("utf-8").replace("    # SOURCES\n", digests)
    parts = [_HEAD.format(packages=packages) + "\n" + runtime.rstrip()]
    for name, (old, new) in modules.items():
        parts += _section(name, old, new)
    diff = "".join(f"# {line}".rstrip() + "\n" for line in upstream_diff(files, libraries).splitlines())
    return "\n\n\n".join([*parts, diff])


def _section(name: str, old: str, new: str) -> Iterator[str]:
    before, after = syntax.parse(old), syntax.parse(new)
    assert before and after
    heading = itertools.takewhile(lambda line: not line.strip() or line.startswith("#"), old.split("\n"))
    notice = [line for line in heading if line.strip() and not re.match(r"#!|#.*coding[:=]", line)]
    notice += [f"# {line.strip()}" for line in (ast.get_docstring(before) or "").split("\n") if _NOTICE.search(line)]
    yield "\n".join([f"# From {name}, under its own licence.", *notice])
    known = {ast.dump(each) for each in before.body}
    for statement in after.body:
        if ast.dump(statement) not in known and not isinstance(statement, (*FUNCTIONS, ast.ClassDef, ast.If, ast.Try)):
            yield f'_run_in("{name}", {ast.unparse(statement)!r})'
    originals, patched = list(_functions(before.body, ())), list(_functions(after.body, ()))
    if [path for path, _ in originals] != [path for path, _ in patched]:
        raise NotApplicable("an edit adds or removes a function of a library")
    for (path, original), (_, function) in zip(originals, patched, strict=True):
        if ast.dump(original) != ast.dump(function):
            first_line = min(each.lineno for each in (original, *original.decorator_list))
            text = f'@_replaces("{name}", {first_line})\n{_definition(function, new)}'
            for owner in reversed(path[:-1]):  # For `super()`, and for names that begin with two underscores.
                text = f"class {owner}:\n{textwrap.indent(text, '    ')}"
            yield text


def _functions(body: list[ast.stmt], path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Function]]:
    for statement in body:
        if isinstance(statement, FUNCTIONS):
            yield (*path, statement.name), statement
        elif isinstance(statement, ast.ClassDef):
            yield from _functions(statement.body, (*path, statement.name))
        else:
            yield from _functions(
                [each for each in ast.iter_child_nodes(statement) if isinstance(each, ast.stmt)], path
            )


def _definition(function: Function, source: str) -> str:
    """Write a function so that defining it needs nothing from its library."""
    bare = copy.deepcopy(function)
    bare.decorator_list, bare.returns, bare.body = [], None, syntax.statements_of(bare) or [ast.Pass()]
    for argument in (node for node in ast.walk(bare.args) if isinstance(node, ast.arg)):
        argument.annotation = None
    bare.args.defaults = [ast.Constant(...) for _ in bare.args.defaults]
    bare.args.kw_defaults = [each and ast.Constant(...) for each in bare.args.kw_defaults]
    plain = ast.unparse(bare)
    body = textwrap.dedent("\n".join(source.split("\n")[bare.body[0].lineno - 1 : function.end_lineno]))
    as_written = plain.partition("\n")[0] + "\n" + textwrap.indent(body, "    ")
    # The library's own layout and comments stay, unless a string of several lines would change with the indentation.
    tree = syntax.parse("if 1:\n" + textwrap.indent(as_written, " " * 17))
    return as_written if tree and ast.dump(getattr(tree.body[0], "body", [tree])[0]) == ast.dump(bare) else plain
