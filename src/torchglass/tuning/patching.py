"""Turns a choice into the new text of the program's files."""

from __future__ import annotations

import ast
import dataclasses
import json
import textwrap
from collections.abc import Iterator
from typing import Any

from torchglass.analysis import NotApplicable
from torchglass.fixing import rewriting
from torchglass.fixing.files import Files, Texts
from torchglass.rules.edits import Change, Declare, Decorate, Edit, Pass, Precede, Replace
from torchglass.tuning import settings
from torchglass.tuning.protocol import KEYWORDS, MORE_KEYWORDS, Choice, Region, Survey


def texts_for(choice: Choice, survey: Survey, files: Files) -> Texts:
    """Raises `NotApplicable`."""
    edits = list(_for_the_process(choice, survey))
    for name, region in survey.regions.items():
        if name in choice.regions:
            edits.append(_compiling(region, settings.keywords(region, choice, survey)))
        elif region.own:
            if region.own.removal is None:
                raise NotApplicable(f"the existing compile of {name} cannot be removed automatically")
            edits.append(region.own.removal)
    if settings.BFLOAT16 in choice.settings:
        edits = _with_autocast(edits, survey)
    edits = [each for each in edits if each.changes]
    return files.edited([*edits, *(each for edit in edits for each in _import_for(edit, files))])


def _for_the_process(choice: Choice, survey: Survey) -> Iterator[Edit]:
    lines = [f"torch.{module}.{name} = {value}" for (module, name), value in settings.configuration(choice).items()]
    lines += [settings.TF32_STATEMENT] if settings.TF32 in choice.settings else []
    if lines:
        if survey.start is None:
            raise NotApplicable("the setting needs a statement that runs just once before the first step")
        file, anchor = survey.start
        # `import torch` alone does not bring this one.
        modules = [module for module, _ in settings.configuration(choice) if module == settings.OF_AUTOGRAD]
        imports = (Declare(f"import torch.{each}", anchor.start[0]) for each in modules)
        yield Edit(file, (*imports, Precede(anchor, "\n".join(lines))), "settings")


def _compiling(region: Region, keywords: dict[str, Any]) -> Edit:
    given = [f"{name}={_literal(value)}" for name, value in keywords.items()]
    if region.own:
        if region.own.call is None:
            return Edit("", (), region.name)
        file, anchor = region.own.call
        return Edit(file, tuple(Pass(anchor, each) for each in given), region.name)
    if region.option and not given:
        return region.option
    assert region.edit
    return dataclasses.replace(region.edit, changes=tuple(_filled(each, given) for each in region.edit.changes))


def _filled(change: Change, keywords: list[str]) -> Change:
    if not isinstance(change, Precede | Decorate):
        return change
    text = change.text if keywords else change.text.replace(f"torch.compile({KEYWORDS})", "torch.compile")
    text = text.replace(KEYWORDS, ", ".join(keywords)).replace(MORE_KEYWORDS, "".join(f", {x}" for x in keywords))
    return dataclasses.replace(change, text=text)


def _literal(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_literal(key)}: {_literal(each)}" for key, each in value.items()) + "}"
    if not isinstance(value, str | bool | int | float | None):
        raise NotApplicable("one of its options cannot be written as a literal")
    return json.dumps(value) if isinstance(value, str) else repr(value)


def _with_autocast(edits: list[Edit], survey: Survey) -> list[Edit]:
    autocast = survey.autocast
    assert autocast
    if autocast.option:
        return [*edits, autocast.option]
    assert autocast.statements
    (file, anchor, text), others = autocast.statements, []
    for edit in edits:  # The statements may have become a call of a compiled function.
        calls = [
            each for each in edit.changes if isinstance(each, Replace) and (edit.file, each.anchor) == (file, anchor)
        ]
        text = calls[0].text if calls else text
        others.append(dataclasses.replace(edit, changes=tuple(each for each in edit.changes if each not in calls)))
    block = f'with torch.autocast("{autocast.device}", torch.bfloat16):\n{textwrap.indent(text, "    ")}'
    return [*others, Edit(file, (Replace(anchor, block),), "autocast")]


def _import_for(edit: Edit, files: Files) -> Iterator[Edit]:
    """Yield what imports `torch`, if an edit uses that name and the file does not have it above."""
    using = [each for each in edit.changes if isinstance(each, Precede | Decorate | Replace) and "torch." in each.text]
    if not using:
        return
    line = min(each.anchor.start[0] for each in using)
    imports = (each for each in rewriting.parse(files.original(edit.file)).body if isinstance(each, ast.Import))
    names = (name for each in imports if each.lineno < line for name in each.names)
    if not any((each.asname or each.name.partition(".")[0]) == "torch" for each in names):
        yield Edit(edit.file, (Declare("import torch", line),), "import torch")
