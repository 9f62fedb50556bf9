"""What `reduce` says of a script: that it holds in a new process, the stage, and a workaround."""

import pytest
from reduction.programs import Reduced, backend, captured
from support import PATIENCE, write

from torchglass.reduction import stage, verdicts, workarounds
from torchglass.reduction.confirmation import objection
from torchglass.reduction.reducer import reduce_graphs
from torchglass.reduction.verdicts import Verdict

pytestmark = pytest.mark.slow


def test_a_failure_that_a_new_process_does_not_show_gets_no_script(tmp_path, capsys):
    only_with_us = backend(where="node.target == 'asinh' and 'torchglass' in os.sys.modules")
    captured(tmp_path, "torch.compile(lambda x: x.asinh(), backend=faulty)(torch.ones(2))", only_with_us)
    assert reduce_graphs(tmp_path, PATIENCE) is None
    assert "no script is written: in a new process, it passes with the compiler." in capsys.readouterr().err


@pytest.mark.parametrize(
    ("script", "said"),
    [
        ("raise KeyError(1)", "it fails without the compiler too: KeyError: 1"),
        ("import os; os.environ['TORCHDYNAMO_DISABLE']", None),
        ("import os; assert os.getenv('TORCHDYNAMO_DISABLE')", "it fails in another way: AssertionError"),
    ],
)
def test_both_outcomes_are_confirmed(tmp_path, script, said):
    verdict = Verdict(True, "KeyError: TORCHDYNAMO", exception="KeyError")
    assert objection(write(tmp_path / "reduced.py", script), verdict, [], PATIENCE) == said


def test_the_guilty_function_is_named_as_a_workaround(tmp_path):
    program = """
        def odd(x):
            return x.asinh()
        torch.compile(lambda x: odd(x + 1) * 2, backend=faulty)(torch.ones(3))
        """
    reduced = Reduced(tmp_path, program, backend("raise KeyError('no lowering')"))
    found = workarounds.first_that_works(reduced.shrinker.trials, reduced.script)
    assert found.advice == "put @torch.compiler.disable on odd (train.py:3)"


PLANTED = """
import os, torch
from torch._inductor.decomposition import decompositions
os.environ.update(CI={in_ci!r}, TORCHINDUCTOR_CACHE_DIR={cache!r})

@torch.library.custom_op("plants::hand_on", mutates_args=())
def hand_on(x: torch.Tensor) -> torch.Tensor:
    return x.clone()
hand_on.register_fake(lambda x: torch.empty_like(x))

decompositions[torch.ops.aten.hardswish.default] = lambda x: x.t().t()
"""


@pytest.mark.parametrize("in_ci", ["", "true"])
def test_a_wrong_decomposition_is_turned_off_as_a_workaround_in_lines_of_code(tmp_path, in_ci):
    write(tmp_path / "plants.py", PLANTED.format(in_ci=in_ci, cache=str(tmp_path / "cache")))
    program = """
        import plants
        torch.compile(lambda x: torch.nn.functional.hardswish(plants.hand_on(x)))(torch.randn(2, 2))
        """
    shrinker = captured(tmp_path, program).first_failing()
    assert shrinker.verdict.kind == verdicts.WRONG
    lines = workarounds.first_that_works(shrinker.trials, shrinker.script).lines("A workaround")
    assert "    torch._inductor.decomposition.decompositions.pop(torch.ops.aten.hardswish.default, None)" in lines
    assert len(lines) == 5 and max(map(len, lines)) < 140
    # The workaround has left nothing in the caches for the script to find.
    assert shrinker.trials.run_again(shrinker.script).kind == verdicts.WRONG


@pytest.mark.parametrize("fault", ["node.target = torch.ops.aten.neg.default", "raise KeyError('no pattern')"])
def test_the_pass_of_inductors_that_fails_is_named(tmp_path, fault):
    program = f"""
        def careless(graph):
            for node in graph.find_nodes(op="call_function", target=torch.ops.aten.sin.default):
                {fault}
        torch._inductor.config.post_grad_custom_post_pass = careless
        torch.compile(lambda x: x.sin())(torch.ones(2))
        """
    shrinker = captured(tmp_path, program).first_failing()
    assert stage.search(shrinker.trials, *shrinker.best()) == "Inductor's post-grad pass `careless`"
