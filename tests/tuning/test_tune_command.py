"""`torchglass tune` on whole programs."""

import signal
import subprocess
import sys

import pytest
from click.testing import CliRunner
from support import PATIENCE, python, write
from tuning.programs import LAYER, TOWER, place, row, tune, winner

from torchglass.cli import main
from torchglass.dump.events import Start
from torchglass.dump.journal import Journal
from torchglass.dump.measurements import Tuned
from torchglass.tuning import dumping


def printed(folder):
    done = python("train.py", cwd=folder)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.slow
def test_a_compiled_model_gives_way_to_its_blocks_and_keeps_its_checkpoints(tmp_path):
    source = TOWER.replace("model = Tower()", "model = Tower()\nmodel = torch.compile(model)")
    source += "torch.save(model.state_dict(), 'weights.pt')\n"
    place(tmp_path, source).write_bytes(b"\xef\xbb\xbf" + source.replace("    ", "\t").replace("\n", "\r\n").encode())
    before = printed(tmp_path)
    (tmp_path / "weights.pt").unlink()
    done, found = tune(tmp_path, "--apply", "--steps", "300", COMPILE_SECONDS=1)
    assert done.returncode == 0 and found["confirmed"] and not (tmp_path / "weights.pt").exists()
    assert winner(found)["name"] == "each Block" and winner(found)["compared"] >= 3
    assert row(found, "eager")["best_from"] == 1 and found["step"]["description"] == "ends with the step of SGD"
    patch = b"for block in model.blocks:\r\n\tblock.compile()\r\nmodel = torch.compiler.disable(model)\r\n"
    assert patch in (tmp_path / "train.py").read_bytes()
    assert printed(tmp_path) == before and "_orig_mod.blocks.0.mix.weight" in before


def test_the_body_of_a_loop_in_a_script_becomes_a_function(tmp_path):
    source = """
        from toy import costly
        from torch import ones

        state = ones(4)
        for step in range(20):
            rate = costly(state).sin()  # The slow part.
            state = state - 0.1 * costly(rate)
        print(state)
    """
    original = place(tmp_path, source).read_text()
    done, found = tune(tmp_path)
    assert done.returncode == 1 and (tmp_path / "train.py").read_text() == original
    assert "+import torch\n" in found["patch"] and "+    rate, state = loop_body_6(state)\n" in found["patch"]
    assert "* the loop's body at train.py:6" in done.stderr and "# The slow part." in found["patch"]


def test_a_program_without_a_step_is_told_so(tmp_path):
    write(tmp_path / "train.py", "import torch\nprint(torch.nn.Linear(2, 2)(torch.ones(2)))")
    done = python("-m", "torchglass", "tune", "train.py", cwd=tmp_path)
    assert done.returncode == 2 and "no repeated step" in done.stderr and not done.stdout


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--memory", "lots"], "not a size"),
        (["--memory", "0GB"], "not a size"),
        (["--minutes", "nan"], "not a positive number"),
        (["--steps", "0"], "--steps"),
        (["--calls", "2"], "--calls"),
        ([], "no script"),
    ],
)
def test_bad_input_is_named(options, words):
    result = CliRunner().invoke(main, ["tune", *options, "absent.py"])
    assert result.exit_code == 2 and words in result.output


@pytest.mark.slow
def test_a_candidate_that_crashes_hangs_or_is_wrong_is_a_row(tmp_path):
    functions = {"wrong": "tan", "crashes": "sinh", "hangs": "cosh", "fills": "erf", "right": "cos"}
    source = "import torch\nfrom toy import costly\n"
    source += "".join(f"def {name}(x):\n    return costly(x).{method}()\n" for name, method in functions.items())
    place(tmp_path, source + "for _ in range(6):\n" + "".join(f"    {name}(torch.ones(3))\n" for name in functions))
    _, found = tune(tmp_path, "--steps", "3000", "--minutes", "4")
    assert "the result differs from eager" in row(found, "wrong()")["ruled_out"]
    assert "was ended by signal 6" in row(found, "crashes()")["ruled_out"]
    assert "given up after" in row(found, "hangs()")["ruled_out"]
    assert row(found, "fills()")["ruled_out"] == "it runs out of memory"
    assert row(found, "right()")["ruled_out"] is None and row(found, "right()")["compared"]


@pytest.mark.slow
def test_the_network_inside_a_wrapper_is_compiled_together_with_the_loss(tmp_path):
    source = """
        import torch
        from torch import nn
        from toy import costly

        class Net(nn.Linear):
            def forward(self, x):
                return costly(costly(costly(super().forward(x))))

        class Books(nn.Module):
            def __init__(self):
                super().__init__()
                self.net, self.log = Net(4, 4), []

            def forward(self, x):
                y = self.net(x)
                self.log.append(y.detach().erf().sum())
                return y

        def loss_of(y):
            return costly(costly(y)).square().mean()

        def main():
            torch.manual_seed(0)
            model = Books()
            for batch in torch.utils.data.DataLoader(torch.randn(37, 4), batch_size=4):
                y = model(batch)
                print(end="")
                loss_of(y).backward()
            print(model.net.bias.grad, list(model.state_dict()))

        main()
    """
    place(tmp_path, source)
    before = printed(tmp_path)
    _, found = tune(tmp_path, "--apply")
    assert (
        winner(found)["places"] == ["Net inside Books", "loss_of()"] and "waiting for data" in found["step"]["seconds"]
    )
    keywords = ", ".join(winner(found)["settings"])  # The last batch is smaller, so `dynamic=True` may start sooner.
    assert f"    model.net.compile({keywords})\n    for batch" in (tmp_path / "train.py").read_text()
    assert printed(tmp_path) == before


@pytest.mark.slow
def test_memory_rules_rows_out_and_lower_precision_has_its_error(tmp_path):
    place(tmp_path, LAYER)
    done, found = tune(tmp_path, "--unsafe", "--memory", "100B")
    assert done.returncode == 0 and not found["patch"] and "every row is ruled out" in done.stderr
    assert all(each["peak_bytes"] > 100 and "needs more than" in each["ruled_out"] for each in found["candidates"])
    assert 1e-5 < row(found, "eager, bfloat16")["relative_error"] < 0.1


@pytest.mark.slow
def test_ctrl_c_gives_the_best_so_far_and_writes_nothing(tmp_path):
    original = place(tmp_path, TOWER.replace("x.square()", "x.cosh()")).read_text()
    command = [sys.executable, "-m", "torchglass", "tune", "--apply", "train.py"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if "trying Tower" in line)
        process.send_signal(signal.SIGINT)
        patch, said = process.communicate(timeout=PATIENCE)
    assert process.returncode == -signal.SIGINT and "+    block.compile()" in patch
    assert "* each Block" in said and "has not been run" in said and (tmp_path / "train.py").read_text() == original


@pytest.mark.slow
def test_a_patch_that_fails_in_the_program_is_not_given(tmp_path):
    place(tmp_path, LAYER + "assert not torch._dynamo.utils.counters['stats'], 'compiled'\n")
    done, found = tune(tmp_path, "--apply", "--steps", "20000")
    assert done.returncode == 0 and not found["patch"] and winner(found)["as_it_is"]
    assert "the patched program exited with status 1: AssertionError" in row(found, "Layer")["ruled_out"]


def test_the_result_replaces_an_earlier_result_but_never_a_recording(tmp_path):
    assert dumping.folder_in(tmp_path / "absent") == tmp_path / "absent"
    for name, added in (("tuned", [Tuned("the best is f().")]), ("recorded", [])):
        journal = Journal.begin(tmp_path / name, Start("run", 1, 0), print, afresh=True)
        for event in added:
            journal.add(event)
        journal.close()
    assert dumping.folder_in(tmp_path / "tuned") == tmp_path / "tuned"
    assert dumping.folder_in(tmp_path / "recorded") == tmp_path / "recorded" / "tune"
