import pytest
from support import python, write


@pytest.fixture(params=["absent", "installed"])
def folder(request, tmp_path):
    """Where to run a program, with or without another package called depyf to be found."""
    if request.param == "installed":
        for module in ("__init__", "decompiler", "explain"):
            write(tmp_path / "depyf" / f"{module}.py", "raise SystemExit('the other depyf was imported')")
    return tmp_path


def test_every_form_of_import_gives_torchglass_and_none_imports_torch(folder):
    program = """
        import importlib.util, sys, torchglass
        torchglass.alias_depyf()
        finders = len(sys.meta_path)
        torchglass.alias_depyf()
        assert len(sys.meta_path) == finders
        assert importlib.util.find_spec("depyf")

        import depyf.decompiler
        from depyf import decompile, prepare_debug
        from depyf.decompiler import DecompilationError, Decompiler
        from depyf.optimization import TorchCompileWrapperWithCustomDispatcher as Wrapper
        assert Decompiler is depyf.Decompiler
        assert Wrapper is torchglass.optimization.TorchCompileWrapperWithCustomDispatcher
        assert depyf is torchglass
        assert depyf.decompiler is sys.modules["depyf.decompiler"] is sys.modules["torchglass.decompiler"]
        assert depyf.decompiler.__spec__.name == "torchglass.decompiler"
        assert (decompile, prepare_debug) == (torchglass.decompile, torchglass.prepare_debug)
        assert DecompilationError is torchglass.decompiler.DecompilationError
        print("torch" in sys.modules)
    """
    run = python(write(folder / "main.py", program), cwd=folder)
    assert (run.stdout, run.stderr) == ("False\n", "")


@pytest.mark.parametrize("module", ["depyf.explain", "depyf.cli"])
def test_other_submodules_are_refused_by_name(folder, module):
    run = python("-c", f"import torchglass; torchglass.alias_depyf(); import {module}", cwd=folder)
    assert f"ModuleNotFoundError: No module named '{module}': torchglass stands in for depyf" in run.stderr


def test_a_depyf_that_was_imported_first_is_replaced_with_a_warning(tmp_path):
    write(tmp_path / "depyf" / "__init__.py", "from . import decompiler")
    write(tmp_path / "depyf" / "decompiler.py", "")
    program = """
        import depyf, torchglass
        torchglass.alias_depyf()
        from depyf.decompiler import decompile
        print(decompile is torchglass.decompile)
    """
    run = python(write(tmp_path / "main.py", program), cwd=tmp_path)
    assert run.stdout == "True\n"
    assert "main.py:2: UserWarning: depyf was imported before alias_depyf()" in run.stderr
