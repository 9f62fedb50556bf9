"""Matrix products go to an external kernel, so most of these need no C++ compiler."""

import re

import pytest
import torch
from support import EXAMPLES, events_of, history_of, index_of, names, python, record
from torch._inductor.utils import fresh_cache

from torchglass import prepare_debug
from torchglass.dump import events

pytestmark = pytest.mark.filterwarnings("error:torchglass")


@pytest.fixture(autouse=True)
def empty_cache():
    with fresh_cache():
        yield


def product(a, b):
    return a @ b


def forward(size):
    torch.compiler.reset()
    return torch.compile(product)(torch.ones(size, size, requires_grad=True), torch.ones(size, size))


def backward(result):
    result.backward(torch.ones_like(result))


def stages(compile):
    return [artifact.file.split(".", 1)[1].removesuffix(".py") for artifact in compile.artifacts]


def test_cold_then_warm(dump):
    with prepare_debug(dump):
        backward(forward(8))
    assert stages(history_of(dump).compiles[0]) == [
        *("Captured_Graph.0", "BEFORE_PRE_GRAD.0", "AFTER_PRE_GRAD.0"),
        *("Joint_graph.0", "Forward_graph.0", "Backward_graph.0"),
        *("BEFORE_POST_GRAD.0", "AFTER_POST_GRAD.0", "kernel_0"),
        *("BEFORE_POST_GRAD.1", "AFTER_POST_GRAD.1", "kernel_1"),
    ]
    assert "Absent" not in index_of(dump)
    for file in dump.glob("*.py"):
        compile(file.read_bytes(), file, "exec")

    with prepare_debug(dump):
        backward(forward(8))
    assert [a.direction for a in history_of(dump).compiles[0].artifacts if a.direction] == ["forward", "backward"]
    assert (
        "Absent: BEFORE_PRE_GRAD, AFTER_PRE_GRAD, BEFORE_POST_GRAD. "
        "PyTorch skipped them on a hit in the AOTAutograd cache."
    ) in index_of(dump)


def test_recording_hits_a_cache_that_was_filled_without_it(dump):
    backward(forward(8))
    with prepare_debug(dump):
        backward(forward(8))
    lookups = events_of(dump, events.CacheLookup)
    assert {(lookup.cache, lookup.state) for lookup in lookups} == {("aotautograd", "hit"), ("fx_graph", "hit")}
    assert len(names(dump, "*kernel*")) == 2


def test_a_late_backward_is_filed_under_its_own_forward(dump):
    with prepare_debug(dump):
        first, _ = forward(8), forward(16)
        backward(first)
    early, late = history_of(dump).compiles.values()
    assert early.started.label == late.started.label, "the reset gave both the same id"
    assert (stages(early)[-1], stages(late)[-1]) == ("kernel_1", "kernel_0")
    assert early.backward_finished and not late.backward_finished
    assert "(8, 8)" in (dump / early.artifacts[-1].file).read_text()
    assert index_of(dump).count("Inductor builds it at the first backward()") == 1


def test_the_backward_of_an_earlier_forward_is_kept_apart(dump):
    result = forward(8)
    with prepare_debug(dump):
        backward(result)
    assert "__compiled_fn_other.kernel_0.py" in index_of(dump).partition("## Outside any recorded frame")[2]


@pytest.mark.slow
def test_two_recordings_of_the_quickstart_agree(tmp_path):
    """The first fills the cache, and has more stages. The other two find it warm."""
    script = EXAMPLES / "quickstart.py"
    runs = [record("-o", folder, script, cwd=tmp_path) for folder in ("cold", "warm", "again")]
    assert {run.stdout for run in runs} == {python(script, cwd=tmp_path).stdout}
    assert all("recorded 3 compiled frames of 1 function, all verified" in run.stderr for run in runs)

    def contents(folder, pattern):
        return {file.name: file.read_bytes() for file in (tmp_path / folder).glob(pattern)}

    assert contents("warm", "*.py") == contents("again", "*.py")
    assert index_of(tmp_path / "warm") == index_of(tmp_path / "again")
    assert contents("cold", "__transformed*") == contents("warm", "__transformed*")
    assert contents("cold", "full_code*") == contents("warm", "full_code*")
    skipped = {name.split(".")[1] for name in set(names(tmp_path / "cold")) ^ set(names(tmp_path / "warm"))}
    listed = re.search(r"Absent: (.*)\. PyTorch skipped them", index_of(tmp_path / "warm"))[1]
    assert skipped == set(listed.split(", "))
    assert all(b'extern "C"' in kernel for kernel in contents("cold", "*kernel_0.py").values())
