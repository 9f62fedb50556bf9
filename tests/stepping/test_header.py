"""torchglass/debug.h, built into a real extension."""

import re
import signal
import subprocess
import sysconfig
from pathlib import Path

import pytest
from stepping.dumps import line_with
from stepping.terminals import Terminal
from support import PATIENCE, python, write

import torchglass

SOURCE = Path(__file__).with_name("probe.c")
BUILDS = {
    "C": ["gcc", "-std=c11", "-pedantic", "-Wshadow", "-O2"],
    "C, debug, short names": ["gcc", "-std=c99", "-DTORCHGLASS_DEBUG", "-DTORCHGLASS_SHORT_NAMES"],
    "C, limited API": ["gcc", "-DPy_LIMITED_API=0x030A0000"],
    "C++, debug": ["g++", "-xc++", "-std=c++20", "-pedantic", "-Wshadow", "-O2", "-DTORCHGLASS_DEBUG"],
    "C++, short names": ["g++", "-xc++", "-std=c++11", "-DTORCHGLASS_SHORT_NAMES"],
}
NO_CORE = "import resource; resource.setrlimit(resource.RLIMIT_CORE, (0, 0))"


def build(command, folder):
    includes = [f"-I{sysconfig.get_paths()['include']}", f"-I{torchglass.get_include()}"]
    flags = ["-Wall", "-Wextra", "-Werror", "-shared", "-fPIC", *includes, "-o", folder / "probe.so"]
    built = subprocess.run([*command, *flags, SOURCE], capture_output=True, text=True, timeout=PATIENCE)
    assert (built.returncode, built.stderr) == (0, "")


@pytest.fixture(scope="module", params=BUILDS)
def probe(request, tmp_path_factory):
    """Runs statements with the extension imported."""
    folder = tmp_path_factory.mktemp("probe")
    build(BUILDS[request.param], folder)

    def run(statements):
        return python("-c", f"{NO_CORE}; import probe, sys\n{statements}", cwd=folder)

    run.debugs = "-DTORCHGLASS_DEBUG" in BUILDS[request.param]
    return run


def at(pattern):
    return f"{SOURCE}:{line_with(SOURCE, re.escape(pattern))}: "


def test_checks_print_the_place_and_the_pending_error_and_abort(probe):
    assert probe("probe.check(1); probe.attribute('check')").returncode == 0
    failed = f"{at('USE(CHECK)')}check failed: PyLong_AsLong(value) > 0\n"
    for statement, complaint in {
        "probe.check(0)": failed,
        "probe.check('one')": f"{failed}TypeError: 'str' object cannot be interpreted as an integer\n",
        "probe.attribute('x')": f"{at('USE(NULL_CHECK)')}null pointer: found\n"
        "AttributeError: module 'probe' has no attribute 'x'\n",
    }.items():
        run = probe(statement)
        assert (run.returncode, run.stderr) == (-signal.SIGABRT, complaint)


def test_debug_macros_do_nothing_unless_switched_on(probe):
    run = probe("print(probe.debugging(True), flush=True); probe.debugging(False)")
    if probe.debugs:
        traces = f"{at('number %d')}debugging: number 1 of 7\n{at('plain')}debugging: 100%d plain\n"
        assert (run.returncode, run.stdout) == (-signal.SIGABRT, "3\n")
        assert run.stderr.startswith(f"{traces * 2}{at('USE(DEBUG_CHECK)')}check failed: ++evaluated &&")
    else:
        assert (run.returncode, run.stdout, run.stderr) == (0, "0\n", "")


def test_inspect_takes_the_gil_keeps_a_pending_error_and_leaks_nothing(probe):
    run = probe(
        "sys.breakpointhook = lambda: print(sys._getframe(1).f_locals['args'])\n"
        "thing = [1]; before = sys.getrefcount(thing)\n"
        "probe.inspect(thing)\n"
        "try: probe.inspect_in_trouble(thing)\n"
        "except KeyError as error: print(error, sys.getrefcount(thing) - before)"
    )
    assert (run.stdout, run.stderr) == ("([1], <class 'module'>, None)\n([1],)\n'pending' 0\n", "")


def test_inspect_opens_pdb_inside_compiled_code_and_restores_dynamo(tmp_path):
    build(BUILDS["C++, debug"], tmp_path)
    script = write(
        tmp_path / "native.py",
        """
        import warnings, probe, torch
        warnings.simplefilter("ignore")

        @torch.compile(backend="eager")
        def double(x):
            y = x * 2
            probe.inspect(y)
            return y + 1

        print(double(torch.ones(1)), torch._dynamo.utils.counters["stats"]["unique_graphs"])
        double(torch.ones(1))
        print("not reached")
        """,
    )
    with Terminal(script, cwd=tmp_path) as pdb:
        assert f"> <TG_INSPECT at {at('USE(INSPECT)(object, ')[:-2]}>" in pdb.opening
        assert pdb.say("p (lambda t: t * 5)(args[0])") == "tensor([10.])\n"
        assert "probe.inspect(y)" in pdb.say("up")
        assert "tensor([3.]) 2\n" in pdb.say("continue"), "the rest of the function compiled, and the lambda did not"
        output, status = pdb.finish("quit")
    assert (output.splitlines()[-1], status) == ("bdb.BdbQuit", 1)
