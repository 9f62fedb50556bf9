"""Long statements of a graph are wrapped, and read as they were printed."""

import ast

import pytest

from torchglass.formats import fx, fx_wrapping
from torchglass.formats.generated_code import NormalizedCode

NAMES = [f"self_attention_weight_{number}" for number in range(14)]
LISTED, FREED = ", ".join(NAMES), " = ".join([*NAMES, "None"])
STATEMENTS = {
    "a call": f'y: "f32[4, 2][2, 1]cpu" = torch.nn.functional.attend({LISTED}, mask = None);  {FREED}',
    "a list in a call": f"y = torch.cat([{LISTED}], dim = 1);  {FREED}",
    "only the releases": f"y = torch.sin(x);  {FREED}",
    "strings": f"""y = torch.einsum('a, (b, # c', "], ", {LISTED}, ';  x = None')""",
    "an index": f"x[({LISTED})] = 1;  setitem = x;  x = None",
    "a module": f'y = getattr(self.layers, "0")({LISTED})',
    "a result": f"return ({LISTED})",
}


def graph_with(statement):
    inputs = "".join(f"        {name},\n" for name in ("self", "x", *NAMES))
    return f"class G(Module):\n    def forward(\n{inputs}    ):\n        {statement}\n        z = x + 1\n"


@pytest.mark.parametrize("statement", STATEMENTS.values(), ids=STATEMENTS)
def test_wrapping_changes_only_the_layout(statement):
    printed = graph_with(statement)
    wrapped = fx_wrapping.wrapped(printed)
    assert max(map(len, wrapped.split("\n"))) <= 120 < max(map(len, printed.split("\n")))
    assert ast.dump(ast.parse(wrapped)) == ast.dump(ast.parse(printed))
    assert fx_wrapping.unwrapped(wrapped) == printed
    assert fx.assigned_names(wrapped) == fx.assigned_names(printed)
    assert NormalizedCode(wrapped).numbered == NormalizedCode(printed).numbered
    ((ours,), (theirs,)) = map(fx.parse_graphs, (wrapped, printed))
    assert [each._replace(line=0) for each in ours.nodes.values()] == [
        each._replace(line=0) for each in theirs.nodes.values()
    ]
    assert wrapped.split("\n")[ours.nodes["z"].line - 1].strip() == "z = x + 1"
    assert len(ours.unparsed) == len(theirs.unparsed)
