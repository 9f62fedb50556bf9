import sys

import pytest
import torch
from stepping.terminals import Terminal
from support import write
from torch._dynamo.utils import counters

import torchglass


def traced(x):
    y = x * 2
    torchglass.set_trace(y, "note")
    return y + 1


def test_the_hook_gets_real_tensors_on_every_call_with_dynamo_suspended(dump, monkeypatch):
    stops = []

    def hook():
        frame = sys._getframe(1)
        y, note = frame.f_locals["args"]
        callback = torch._C._dynamo.eval_frame.get_eval_frame_callback()
        stops.append((type(y), y.item(), note, callback, frame.f_back.f_code.co_name))

    monkeypatch.setattr(sys, "breakpointhook", hook)
    counters.clear()
    compiled = torch.compile(traced, backend="eager")
    assert [compiled(torch.tensor([x])).item() for x in (1.0, 2.0)] == [3, 5]
    assert stops == [(torch.Tensor, y, "note", None, "traced") for y in (2, 4)]
    assert (counters["frames"]["total"], counters["stats"]["unique_graphs"]) == (2, 2), "the hook was back after it"


def test_fullgraph_is_told_why_not(dump):
    with pytest.raises(torch._dynamo.exc.Unsupported, match="set_trace runs between graphs"):
        torch.compile(traced, backend="eager", fullgraph=True)(torch.ones(1))


def test_in_pdb_even_if_it_was_imported_before_pytorch(tmp_path):
    script = write(
        tmp_path / "early.py",
        """
        from torchglass import set_trace
        import torch

        @torch.compile(backend="eager")
        def double(x):
            y = x * 2
            set_trace(y)
            return y + 1

        print(double(torch.ones(1)), double(torch.zeros(1)))
        """,
    )
    graphs = "p torch._dynamo.utils.counters['stats']['unique_graphs']"
    with Terminal(script, cwd=tmp_path) as pdb:
        assert "its objects are in `args`" in pdb.opening
        assert pdb.say("p args") == "(tensor([2.]),)\n"
        assert pdb.say("p torch.compile(lambda t: t + 5, backend='eager')(*args)") == "tensor([7.])\n"
        assert pdb.say(graphs) == "1\n"
        pdb.say("continue")
        assert pdb.say("p args") == "(tensor([0.]),)\n"
        assert pdb.finish() == ("tensor([3.]) tensor([1.])\n", 0)
