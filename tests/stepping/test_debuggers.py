"""Breakpoints in every file that the index says runs, with pdb and with debugpy."""

import re

import pytest
from stepping.dumps import line_with, only, said_to_run
from stepping.terminals import MODEL, Editor, Terminal, stop_in
from support import EXAMPLES, write

BACKENDS = ("eager", "aot_eager", "inductor")
EVERY_BACKEND = f"""
    import os, runpy, torch, torchglass

    for backend in {BACKENDS}:
        os.environ["BACKEND"] = backend
        program = runpy.run_path({MODEL!r})
        with torchglass.prepare_debug(backend):
            program["main"]()
        torch._dynamo.utils.counters.clear()
        with torchglass.debug():
            program["main"]()
        print("frames offered to the compiler:", torch._dynamo.utils.counters["frames"]["total"])
        torch.compiler.reset()
"""
ENDING = "done 2.7747\nframes offered to the compiler: 0\n"
FILES = {"eager": 4, "aot_eager": 6, "inductor": 6}
FIRST_TENSOR = "next(value for value in list(locals().values()) if isinstance(value, torch.Tensor))"
NEEDS_NO_COMPILE = f"(lambda tensor: (tensor * 0).sum() + 7)({FIRST_TENSOR})"


def stops(dump):
    """For each file that runs, the line of its last `return`, or of the first where it branches."""
    pattern = r"^ {8}return|^ {4}return graph"
    return {name: line_with(dump / name, pattern) for name in said_to_run(dump)}


@pytest.mark.slow
def test_pdb_on_a_cold_cache_and_debugpy_on_a_warm_one(tmp_path, kernel_cache):
    script = write(tmp_path / "driver.py", EVERY_BACKEND)

    with Terminal(script, cwd=tmp_path, TORCHINDUCTOR_CACHE_DIR=kernel_cache) as pdb:
        pause = pdb.opening
        for backend in BACKENDS:
            dump = tmp_path / backend
            wanted = stops(dump)
            assert stop_in(pause) == "driver.py", "the pause is in the user's frame"
            assert set(re.findall(rf"^  {dump}/(.*)", pause, re.MULTILINE)) == set(wanted)
            assert len(wanted) == FILES[backend]
            for name, line in wanted.items():
                assert "Breakpoint" in pdb.say(f"break {dump / name}:{line}")
            while wanted:
                del wanted[stop_in(pdb.say("continue"))]
                assert "tensor(7" in pdb.say(f"p {NEEDS_NO_COMPILE}")
            if backend != BACKENDS[-1]:
                pause = pdb.say("continue")
                assert ENDING in pause
        assert pdb.finish() == (ENDING, 0)
    assert "replayed from PyTorch's cache" not in (dump / "index.md").read_text()

    with Editor(script, cwd=tmp_path, TORCHINDUCTOR_CACHE_DIR=kernel_cache) as editor:
        for backend in BACKENDS:
            assert editor.run()[0] == "driver.py"
            wanted = stops(tmp_path / backend)
            assert len(wanted) == FILES[backend]
            for name, line in wanted.items():
                editor.set_breakpoints(tmp_path / backend / name, line)
            while wanted:
                name, line = editor.run()
                assert wanted.pop(name) == line
                assert editor.evaluate(NEEDS_NO_COMPILE).startswith("tensor(7")
        output, status = editor.finish()
    assert (output.count(ENDING), status) == (3, 0)
    assert "replayed from PyTorch's cache" in (dump / "index.md").read_text()


def test_the_example_prints_every_name_and_compiles_nothing_at_the_prompt(tmp_path):
    with Terminal(EXAMPLES / "step_through.py", cwd=tmp_path) as pdb:
        entry = only(tmp_path / "torchglass_dump", "*_for_toy_example.py")
        pdb.say(f"b {entry}:{line_with(entry, r'^ +if ')}")
        assert stop_in(pdb.say("c")) == entry.name
        assert "tensor([1., 1., 1.])" in pdb.say("p a")
        assert "function" in pdb.say(f"p {re.search(r'__compiled_fn_[0-9]+', entry.read_text())[0]}")
        assert "tensor([2., 2., 2.])" in pdb.say("p (lambda t: t * 2)(a)")
        assert "tensor([1., 1.])" in pdb.say("p toy_example(torch.zeros(2), -torch.ones(2))"), "a new size, and arm"
        whole = "p torch.compile(lambda t: t + 1, backend='eager', fullgraph=True)(a)"
        assert "found no compiled frames" in pdb.say(whole)
        assert "'total': 2," in pdb.say("p torch._dynamo.utils.counters['frames']")
        output, status = pdb.finish()
    assert "tensor([2.5232, 2.5232, 2.5232])" in output and status == 0


def test_debugpy_survives_code_that_dynamo_made_unhashable(tmp_path):
    script = write(
        tmp_path / "closure.py",
        """
        import torch, torchglass

        @torch.compile(backend="eager")
        def close_over(x, when):
            y = x * len(when)
            return y, lambda: y

        x = torch.ones(1)
        close_over(x, "unrecorded")
        with torchglass.prepare_debug("dump"):
            close_over(x, "recorded")
        entries = torch._dynamo.eval_frame._debug_get_cache_entry_list(close_over.__wrapped__.__code__)
        assert all(dict in map(type, entry.code.co_consts) for entry in entries)
        with torchglass.debug():
            results = [close_over(x, when)[1]().item() for when in ("unrecorded", "recorded", "new", "new", "newer")]
            print(results)
        """,
    )
    with Editor(script, cwd=tmp_path) as editor:
        assert editor.run() == ("closure.py", 15)
        editor.set_breakpoints(script, 16)
        assert editor.run() == ("closure.py", 16)
        output, status = editor.finish()
    before, _, inside = output.partition("these files now run")
    assert "unhashable" in before, "so it does fail on Dynamo's own code"
    assert "unhashable" not in inside
    assert (inside.splitlines()[-1], status) == ("[10.0, 8.0, 3.0, 3.0, 5.0]", 0)
