"""Each kind of patch is written and run, whether or not its row would win on this machine."""

import contextlib
import sys
import time

import pytest
from tuning.programs import TOWER, place

from torchglass.containment.sandbox import Sandbox
from torchglass.fixing.files import Files
from torchglass.tuning import patching, settings
from torchglass.tuning.program import Program
from torchglass.tuning.protocol import Choice, Trial
from torchglass.tuning.search import Goal, Search

pytestmark = pytest.mark.slow

NET = """
import torch
from toy import costly

class Net(torch.nn.Linear):
    def forward(self, x, labels=None):
        return {"loss": costly(super().forward(x)).square().mean()}
"""


def sandboxed(folder, source, monkeypatch):
    command = [sys.executable, str(place(folder, source))]
    monkeypatch.chdir(folder)
    (scratch := folder / "scratch").mkdir()
    return Sandbox(scratch, command), command


@contextlib.contextmanager
def surveyed(folder, source, monkeypatch):
    program = Program(*sandboxed(folder, source, monkeypatch), 6, time.monotonic() + 600)
    try:
        yield program, program.survey()
    finally:
        program.end()


def patched(choice, survey):
    return patching.texts_for(choice, survey, Files(time.time() + 1))


def test_the_optimizer_a_budget_and_bfloat16_go_into_one_patch(tmp_path, monkeypatch):
    source = TOWER.replace("torch.optim.SGD", "Slow").replace(
        "torch.manual_seed(0)",
        "class Slow(torch.optim.SGD):\n"
        "    def step(self):\n"
        "        for each in self.param_groups[0]['params'][:4]:\n"
        "            each.data.sub_(costly(each.grad), alpha=0.01)\n\n"
        "torch.manual_seed(0)",
    )
    with surveyed(tmp_path, source, monkeypatch) as (program, survey):
        exact = Choice(frozenset(["each Block", "the step of Slow"]), (settings.DYNAMIC, "activation budget 0.4"))
        rounded = Choice(exact.regions, (*exact.settings, settings.BFLOAT16))
        first, second = (program.measure(Trial(each, frozenset(survey.units), 100)) for each in (exact, rounded))
        assert (first.problem, first.limit, second.problem) == (None, None, None) and 0 < second.error < 0.1
        (text,) = (texts := patched(rounded, survey)).values()
        confirmation = program.confirm(texts, False, 10)
    assert confirmation.problem is None and confirmation.graphs == second.graphs
    for line in (
        b"optimizer.step = torch.compile(optimizer.step, dynamic=True)",
        b"\nimport torch._functorch.config\n",
        b"torch._functorch.config.activation_memory_budget = 0.4",
        b'    with torch.autocast("cpu", torch.bfloat16):\n        loss = model(',
    ):
        assert line in text


def test_the_best_so_far_is_confirmed_when_the_minutes_are_over(tmp_path, monkeypatch):
    measure = Program.measure

    def and_then_the_time_is_over(program, trial):
        found = measure(program, trial)
        if "each Block" in trial.choice.regions:
            program._deadline = 0
        return found

    monkeypatch.setattr(Program, "measure", and_then_the_time_is_over)
    search = Search(*sandboxed(tmp_path, TOWER, monkeypatch), 6, Goal(None, None, 30, False))
    search.run()
    assert "--minutes" in search.stop and search.rows[-1].name == "each Block"
    assert search.winner.name == "each Block" and search.confirmation.graphs == search.winner.graphs > 0


def test_trainer_gets_its_own_options(tmp_path, monkeypatch):
    pytest.importorskip("transformers")
    source = NET + (
        "from transformers import Trainer, TrainingArguments\n"
        "arguments = TrainingArguments('out', use_cpu=True, report_to=[], max_steps=9, per_device_train_batch_size=2)\n"
        "trainer = Trainer(Net(4, 4), arguments, train_dataset=[{'x': torch.ones(4)}] * 20)\n"
        "trainer.train()\n"
    )
    with surveyed(tmp_path, source, monkeypatch) as (program, survey):
        (text,) = patched(Choice(frozenset(["Net"])), survey).values()
        assert b"per_device_train_batch_size=2, torch_compile=True)" in text
        (text,) = (texts := patched(Choice(settings=(settings.BFLOAT16,)), survey)).values()
        assert b", bf16=True)" in text and program.confirm(texts, False, 10).problem is None


def test_the_compile_of_an_accelerator_gives_way_to_another(tmp_path, monkeypatch):
    pytest.importorskip("accelerate")
    source = TOWER.replace(
        "# Train it.",
        "import accelerate\n"
        "accelerator = accelerate.Accelerator(dynamo_backend='eager')\n"
        "model, optimizer = accelerator.prepare(model, optimizer)",
    )
    with surveyed(tmp_path, source, monkeypatch) as (program, survey):
        (text,) = (texts := patched(Choice(frozenset(["each Block"])), survey)).values()
        confirmation = program.confirm(texts, True, 10)
    assert b'Accelerator(dynamo_backend="no")' in text and b"block.compile(" in text
    assert confirmation.problem is None and confirmation.graphs and confirmation.compared
