"""`clean_wild_fx_code`, `log_bytecode` and DEPYF_REMOVE_TEMP."""

import sys

import dill
import pytest
import torch
from recording.programs import branch, eager
from support import before_torch, history_of, index_of, names
from torch._dynamo import convert_frame

from torchglass import prepare_debug

pytestmark = pytest.mark.filterwarnings("error:torchglass")


def call_branch():
    return torch.compile(branch, backend="aot_eager")(torch.zeros(1), torch.ones(1))


def load(file, kind):
    with open(f"{file}.{kind}_bytecode", "rb") as stream:
        return dill.load(stream)


def test_code_objects_lie_beside_each_file(dump):
    def facts(x):
        y = x + 1
        torch._dynamo.graph_break()
        return y * 2, y.dtype, y.shape

    seen = []
    with convert_frame.register_bytecode_hook(lambda *codes: seen.append(codes)), prepare_debug(dump, True, True):
        eager(facts)(torch.ones(1))
    files = [dump / frame.file for frame in history_of(dump).transformed]
    assert len(files) == 2
    for file, codes in zip(files, seen, strict=True):
        for kind, code in zip(("original", "transformed"), codes, strict=True):
            assert (load(file, kind).co_code, load(file, kind).co_consts) == (code.co_code, code.co_consts)
            assert f"{file.name}.{kind}_bytecode" in index_of(dump)
        recompiled = load(file, "decompiled_and_compiled_back")
        assert (recompiled.co_filename, recompiled.co_argcount) == (str(file), codes[0].co_argcount)

    torch.compiler.reset()
    with prepare_debug(dump):
        call_branch()
    assert names(dump, "*bytecode") == []


def test_code_that_cannot_be_pickled_costs_only_that_file(dump):
    def add_constant(original, code):
        return code.replace(co_consts=(*code.co_consts, (step for step in range(2))))

    with (
        convert_frame.register_bytecode_hook(add_constant),
        pytest.warns(RuntimeWarning, match="could not record its transformed_bytecode"),
        prepare_debug(dump, log_bytecode=True),
    ):
        assert eager(lambda x: x + 1)(torch.ones(1)) == 2
    assert len(names(dump, "*bytecode")) == 2
    assert "**Missing**: its transformed_bytecode" in index_of(dump)


def test_without_dill_it_says_how_to_get_it(dump, monkeypatch):
    monkeypatch.setitem(sys.modules, "dill", None)
    with pytest.raises(ModuleNotFoundError, match="pip install dill"):
        prepare_debug(dump, log_bytecode=True)


@pytest.mark.skipif(before_torch("2.8"), reason="this PyTorch makes other graphs along the way")
@pytest.mark.parametrize(("clean", "variable"), [(False, "1"), (True, "0")])
def test_intermediate_files_are_kept_on_request(dump, monkeypatch, clean, variable):
    with prepare_debug(dump.with_name("plain")):
        call_branch()
    assert names(dump.with_name("plain"), "fx_graph_code_*") == []

    torch.compiler.reset()
    monkeypatch.setenv("DEPYF_REMOVE_TEMP", variable)
    with prepare_debug(dump, clean_wild_fx_code=clean):
        call_branch()
    texts = [file.read_text() for file in dump.glob("fx_graph_code_*.py")]
    assert any("a_.tanh()" in text for text in texts) and any("x_ + l_b_" in text for text in texts)
    assert names(dump, "__compiled_fn_*.pre_insert_deferred_runtime_asserts.0.py")
    for file in dump.glob("*.py"):
        compile(file.read_bytes(), file, "exec")
        assert file.name in index_of(dump)
