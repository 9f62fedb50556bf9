"""Reads the documentation out of the rules' files, for `explain`, SARIF and the page of rules.

`python -m torchglass.rules.manual` prints that page, which `make rules` writes to docs/rules.md.
"""

from __future__ import annotations

import inspect
from typing import NamedTuple

from torchglass import rules

MARK = "# reported"
"""The comment on the line that an example's finding names."""
RECORD = "torchglass record example.py"
_INTRODUCTION = f"""\
# Rules

Each [finding](why.md) names the rule that gave its advice, and `torchglass explain RULE` prints that rule's section of
this page. The rules of a kind are tried in the order given here.

An example is a whole program, shown as a diff. With its `-` lines it has the finding, at the line marked
`{MARK}`. With its `+` lines it has none, and prints the same. The tests run both, unless the
example says that it needs something more.

<!-- `make rules` makes this page from src/torchglass/rules/. -->"""


class Entry(NamedTuple):
    id: str
    kind: str
    summary: str
    explanation: str
    example: str
    """A diff with no headers."""
    command: str
    """What to run, with the example saved as example.py."""
    needs: str
    """What else it takes to show the finding, such as "a GPU"."""
    lookalikes: tuple[dict[str, str], ...]

    def program(self, fixed: bool) -> str:
        left_out = "-" if fixed else "+"
        return "".join(f"{line[1:]}\n" for line in self.example.splitlines() if not line.startswith(left_out))

    def lookalike_programs(self) -> list[str]:
        programs = []
        for changes in self.lookalikes:
            programs.append(self.program(fixed=False))
            for old, new in changes.items():
                assert old in programs[-1], f"the example of {self.id} does not have {old!r}"
                programs[-1] = programs[-1].replace(old, new)
        return programs

    @property
    def markdown(self) -> str:
        example = f"```diff\n{self.example}\n```" if self.example else ""
        command = f"It shows under `{self.command}`." if self.command != RECORD else ""
        needs = f"The example needs {self.needs}." if self.needs else ""
        return "\n\n".join(filter(None, [self.summary, self.explanation, example, command, needs]))


def entry(id: str) -> Entry:
    module = rules.module_of(id)
    summary, _, explanation = (inspect.getdoc(module) or "").partition("\n\n")
    example = getattr(module, "EXAMPLE", "").strip("\n")
    return Entry(
        id,
        rules.kinds_by_id()[id],
        summary,
        explanation,
        example,
        getattr(module, "COMMAND", RECORD),
        getattr(module, "NEEDS", ""),
        getattr(module, "LOOKALIKES", ()),
    )


def entries() -> list[Entry]:
    return [entry(id) for id in rules.kinds_by_id()]


def page() -> str:
    parts = [_INTRODUCTION]
    for kind in rules.KINDS:
        parts.append(f"## `{kind}`")
        parts += [f"### {id}\n\n{entry(id).markdown}" for id in rules.of_kind(kind)]
    return "\n\n".join(parts)


if __name__ == "__main__":
    print(page())
