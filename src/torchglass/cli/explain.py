"""`torchglass explain`."""

from __future__ import annotations

import click

from torchglass import rules
from torchglass.cli import terminal
from torchglass.cli.errors import BadInput
from torchglass.messages import suggestion
from torchglass.rules import manual

_ROLES = {"+": "added", "-": "removed"}


@click.command()
@click.argument("rule", required=False)
def explain(rule: str | None) -> None:
    """Explain a rule, with a failing and a fixed example.

    RULE is the name in brackets after a finding, such as tensor-branch. Without it, the rules are listed.
    """
    id = (rule or "").strip("[]").replace("_", "-").lower()
    if id in rules.kinds_by_id():
        _show(manual.entry(id))
    elif not rule or rule in rules.KINDS:
        _list([rule] if rule else list(rules.KINDS))
    else:
        raise BadInput(f"no rule {rule!r}.{suggestion(id, list(rules.kinds_by_id()))} `torchglass explain` lists them.")


def _list(kinds: list[str]) -> None:
    for kind in kinds:
        terminal.say(kind, "summary")
        for entry in map(manual.entry, rules.of_kind(kind)):
            terminal.show([(entry.id, "place"), (f"  {entry.summary}", "")], indent=2)


def _show(entry: manual.Entry) -> None:
    terminal.show([(entry.id, "place"), (f"  ({entry.kind})", "aside")])
    for paragraph in filter(None, [entry.summary, *entry.explanation.split("\n\n")]):
        print()
        for line in paragraph.splitlines() if paragraph.startswith(("- ", "    ")) else [" ".join(paragraph.split())]:
            terminal.say(line)
    if entry.example:
        print()
        terminal.say(f"An example for `{entry.command}`. Its - lines have the finding, and its + lines fix it:")
        print()
        for line in entry.example.splitlines():
            terminal.say(line, _ROLES.get(line[:1], ""), indent=4 if line else 0)
