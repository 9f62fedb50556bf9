"""The rules, in a folder for each kind of finding. An id is in the JSON, so it never changes.

A kind's `__init__.py` defines the evidence that its detector gathers, and lists its rules in the order in which they
are tried. The last applies where no other does. A rule's file has all there is to know about it:

- Its docstring is its documentation, for `explain` and docs/rules.md: one line, and then paragraphs.
- `EXAMPLE` is a whole program as a diff, and the rule's test. With its `-` lines it has the finding, at the line
  marked `# reported`. With its `+` lines it has none, and prints the same.
- `COMMAND` says how to run example.py, if a plain `torchglass record example.py` would not show the finding. `NEEDS`
  names what else it takes, such as a GPU.
- `LOOKALIKES` turn the example into programs that resemble it, and that the rule must not match. Each maps pieces of
  the example's text to what replaces them.
- `advise(evidence, context)` returns `Advice`, or None if the rule does not apply. It goes by the record's facts and
  by what `analysis` finds, and never by how a variable is spelled.
- Its edits are functions that yield `Edit`s, narrowest first, or raise `NotApplicable` to say what stands in the way.
  `why` puts an edit into words and `fix` tries it, so the two cannot disagree.
"""

import functools
import importlib
from types import ModuleType

KINDS = (
    *("nonfinite", "mismatch", "compile_error", "rank_divergence", "slower_than_eager", "not_compiled", "recompile"),
    *("graph_break", "cudagraph_skip", "large_graph", "cache_miss"),
)


def of_kind(kind: str) -> tuple[str, ...]:
    ids: tuple[str, ...] = importlib.import_module(f"{__name__}.{kind}").RULES
    return ids


@functools.cache
def kinds_by_id() -> dict[str, str]:
    return {id: kind for kind in KINDS for id in of_kind(kind)}


def module_of(id: str) -> ModuleType:
    return importlib.import_module(f"{__name__}.{kinds_by_id()[id]}.{id.replace('-', '_')}")
