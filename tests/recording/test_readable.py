"""A model's files are in the program's own names."""

import itertools
import operator
import re
import time

import pytest
import torch
from support import before_torch, events_of, index_of, text_of

import torchglass
from torchglass.dump.events import Recompiled

pytestmark = pytest.mark.skipif(before_torch("2.8"), reason="older releases keep modules inside the graph")


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layers, self.seen = torch.nn.ModuleList(torch.nn.Linear(2, 2) for _ in range(12)), None

    def forward(self, x, mode):
        for layer in self.layers:
            x = layer(x)
        self.seen = mode
        return x * len(mode)


def record(dump):
    with torchglass.prepare_debug(dump):
        net = torch.compile(Net(), backend="aot_eager")
        net(torch.ones(2), "a"), net(torch.ones(2), "bb")


def test_transformed_code_names_its_locals_and_marks_its_sections(dump):
    record(dump)
    text = text_of(dump, "__transformed_code_0_*")
    assert "tmp_" not in text and "UNVERIFIED" not in text and "_layers_11_weight = " in text
    assert "# Changes: self.seen.\n" in text and re.search(r"# Calls: __compiled_fn_\d+\.\n", text)
    sections = re.findall(r"# --- (.*)", text)
    assert sections[:2] == ["Gather the graph's inputs", "Call the graph"] and sections[-1] == "Replay side effects"


def test_dynamos_names_stay_on_request(dump, monkeypatch):
    monkeypatch.setenv("DEPYF_REMOVE_TEMP", "0")
    record(dump)
    assert "tmp_" in text_of(dump, "__transformed_code_0_*")


def test_a_graph_has_one_input_on_each_line_and_no_aliases(dump):
    record(dump)
    captured, forward = (min(dump.glob(pattern)).read_text() for pattern in ("*Captured*", "*Forward*"))
    assert re.search(r"\n +self_layers_3_bias: .*,  # self\.layers\[3\]\.bias\n", captured)
    assert "L_" not in captured and "_modules_" not in captured
    assert before_torch("2.13") or "): self.layers[3].bias\n" in forward


def test_full_code_folds_the_layers_and_shows_a_later_variant_by_its_differences(dump):
    record(dump)
    text = text_of(dump, "full_code_for_*")
    compile(text, "full_code", "exec")
    assert text.count(".bias, ") == 1 and "self.layers[i].bias" in text and "for i in range(12))" in text
    assert text.count("def __transformed_code") == 1 and "This is how it differs from" in text.replace("\n# ", " ")


def test_a_recompile_takes_no_more_room_for_coming_after_many(dump):
    step = torch.compile(lambda x, name: x * len(name), backend="eager")
    with torchglass.prepare_debug(dump), torch._dynamo.config.patch(recompile_limit=50):
        for number in range(24):
            step(torch.ones(1), f"step {number}")
    assert [len(each.reasons) for each in events_of(dump, Recompiled)][-7:] == [16] * 7
    assert text_of(dump, "index.md").rpartition("###")[2].count("guard failed") == 4


def test_the_index_opens_with_the_findings_whatever_each_compile_took(dump):
    def first(x):
        return x * 2

    def second(x):
        return x + 1

    def index_when_slow(slow):
        def backend(graph, inputs):
            time.sleep(0.3 * any(node.target is slow for node in graph.graph.nodes))
            return graph

        torch.compiler.reset()
        with torchglass.prepare_debug(dump):
            for function, size in itertools.product((first, second), (2, 3, 4)):
                torch.compile(function, backend=backend, dynamic=False)(torch.ones(size))
        return index_of(dump).partition("\n## ")[0]  # Below, graphs are numbered on through the process.

    index = index_when_slow(operator.mul)
    assert "\n2 findings. `torchglass why`" in index and index.count("recompile") >= 2
    assert index == index_when_slow(operator.add)
