"""Code that is compiled ahead of time, or loaded, is described as what it is."""

import pytest
from diagnosis.programs import command
from support import index_of, names, record, text_of, write

import torchglass

pytestmark = pytest.mark.slow

AOT_COMPILE = """
import os, torch
def f(x):
    return x.t()
if not os.path.exists("f.bin"):
    torch.compile(f, fullgraph=True).aot_compile(((torch.ones(2, 2),), {})).save_compiled_function("f.bin")
else:
    torch.compiler.load_compiled_function(open("f.bin", "rb"))(torch.ones(2, 2))
"""
PRECOMPILE = """
import torch
from torch._dynamo.precompile_context import PrecompileContext
torch._dynamo.config.caching_precompile = True
@torch.compile
def f(x):
    return x.t()
f(torch.ones(2, 2))
PrecompileContext.save_to_dynamo_cache()
"""


@pytest.mark.parametrize(
    ("source", "notes"),
    [
        (
            AOT_COMPILE,
            ["f (train.py:2) was compiled ahead of time", "(train.py:2) was loaded by load_compiled_function"],
        ),
        (PRECOMPILE, ["1 frame compiled", "(train.py:4) was loaded by caching_precompile"]),
    ],
    ids=["aot_compile", "caching_precompile"],
)
def test_the_first_run_compiles_and_the_second_loads(tmp_path, source, notes):
    write(tmp_path / "train.py", source)
    for note in notes:
        result = record("-o", "dump", "train.py", cwd=tmp_path, TORCHINDUCTOR_CACHE_DIR=tmp_path / "cache")
        assert result.returncode == 0, result.stderr
        assert {each.rule for each in torchglass.load(tmp_path / "dump").findings} <= {"cold-cache"}
        assert note in " ".join(command("why", tmp_path / "dump").stdout.split())
    assert notes[-1] in index_of(tmp_path / "dump")


def test_the_kernels_of_aot_inductor_are_in_the_dump(tmp_path):
    write(
        tmp_path / "train.py",
        """
        import torch
        program = torch.export.export(torch.nn.Tanh(), (torch.ones(8),))
        torch._inductor.aot_compile(program.module(), (torch.ones(8),), options={"aot_inductor.package_cpp_only": True})
        """,
    )
    result = record("-o", "dump", "train.py", cwd=tmp_path, TORCH_TRACE=tmp_path / "trace")
    assert result.returncode == 0, result.stderr
    assert names(tmp_path / "dump", "*.cpp") == ["inductor_aot_kernel_0.cpp", "inductor_aot_wrapper_0.cpp"]
    assert "cpp_fused_tanh" in text_of(tmp_path / "dump", "inductor_aot_wrapper_0.cpp")  # Those for the CPU are in it.
    assert "AOTInductor's kernels" in index_of(tmp_path / "dump")
    assert torchglass.load(tmp_path / "trace").findings == []
