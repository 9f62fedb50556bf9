import compileall
import os
import signal
import warnings
from pathlib import Path

import pytest

import torchglass

pytest.register_assert_rewrite("support", "diagnosis.programs", "stepping.dumps", "stepping.terminals")


def pytest_configure():
    # A shell ignores SIGINT in what it starts in the background, and the tests' own processes would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # Or Inductor would build and load a probe for each set of vector instructions, in every new cache.
    os.environ.setdefault("TORCHINDUCTOR_VEC_ISA_OK", "1")
    # The decompiler checks its IR after each pass, and raises its own faults.
    os.environ.setdefault("_TORCHGLASS_STRICT", "1")
    # Where Python writes no bytecode, each process of each test would compile the package again.
    compileall.compile_dir(Path(torchglass.__file__).parent, quiet=2)


@pytest.fixture(scope="session")
def limits_named(tmp_path_factory):
    """An older PyTorch costs a warning in the first recording of a process."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "torchglass: torch .* cannot give")
        with torchglass.prepare_debug(tmp_path_factory.mktemp("first")):
            pass


@pytest.fixture
def dump(tmp_path, limits_named):
    """A path for a dump, with Dynamo as a new process would have it."""
    import torch

    torch.compiler.reset()
    yield tmp_path / "dump"
    torch.compiler.reset()


@pytest.fixture(scope="session")
def kernel_cache(tmp_path_factory):
    """A folder for Inductor's caches, which starts empty. Sharing it saves building the same kernels again."""
    return tmp_path_factory.mktemp("inductor")


KNOWN_FAULTS = [
    ("verified[backward_inside_the_compiled_function]", "2.16", "2.17"),
    ("the_fix_removes_it[dispatch-mode]", "2.14", "2.17"),
    ("the_fix_removes_it[autograd-call]", "2.16", "2.17"),  # It traces `requires_grad_()`, so one line is no finding.
    ("the_fix_removes_it[nothing-to-trace]", "2.14", "2.17"),  # It compiles that module, so there is no finding.
    ("inductors_matrix_products_count_for_their_own_lines", "2.8", "2.10"),
    ("the_fix_removes_it[uncalled-method]", "2.8", "2.11"),  # The break is logged as an error, so its id is another.
    ("the_fix_removes_it[script-module]", "2.8", "2.13"),
    *(
        (f"the_fix_removes_it[{rule}]", "2.8", "2.10")
        for rule in ("backend-changes", "parameter-made-inside", "dtensor-placements")
    ),
    *(
        (f"the_fix_removes_it[{rule}]", "2.8", "2.11")
        for rule in (
            *("backward-autocast", "autograd-call", "part-called-directly"),
            *("tensor-address", "sparse-tensor", "context-manager", "raises-exception"),
        )
    ),
]
"""Part of a test's name, the first release of PyTorch on which it fails, and the first on which it passes again."""


def pytest_collection_modifyitems(items):
    from support import before_torch

    # The quickest files go last, so that the workers of a parallel run end together.
    items.sort(key=lambda item: item.path.parent.name in ("decompiler", "dump"))
    reason = "a known fault on this release"
    for item in items:
        for part, since, until in KNOWN_FAULTS:
            if part in item.name and not before_torch(since) and before_torch(until):
                item.add_marker(pytest.mark.xfail(reason=reason, raises=AssertionError))
