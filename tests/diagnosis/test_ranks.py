import shutil
import sys
import tracemalloc

import pytest
from diagnosis.programs import command
from support import record, write

import torchglass
from torchglass.diagnosis.run import diagnose
from torchglass.dump.discovery import processes_in

JOB = """
import torch, torch.distributed as dist
from torch.distributed._functional_collectives import all_reduce
import torchglass

dist.init_process_group("gloo")
rank = dist.get_rank()

class Net(torch.nn.Linear):
    def forward(self, x):
        return super().forward(x).sum()

@torch.compile(backend="eager")
def noisy(x):
    print("both ranks break here")
    return x + 1

model = torch.compile(torch.nn.parallel.DistributedDataParallel(Net(8, 1)), backend="eager")
for step in range(3):
    batch = 3 if rank == 1 and step == 2 else 4
    model(torch.ones(batch, 8)).backward()
noisy(torch.ones(2))

@torch.compile(backend="eager")
def share(x):
    x = x + 1
    return all_reduce(x, "sum", alone) if rank else x

alone = dist.new_group([1])
with torchglass.prepare_debug("one_folder"):
    share(torch.ones(2))
    torch.compiler.reset()
    torch.nn.parallel.DistributedDataParallel(torch.compile(Net(8, 1), backend="eager"))(torch.ones(4, 8)).backward()
dist.barrier()
dist.destroy_process_group()
"""


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    """Two real ranks. Both have graph breaks, and rank 1 alone gets a short batch and calls a collective."""
    folder = tmp_path_factory.mktemp("job")
    write(folder / "train.py", JOB)
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--local-addr=127.0.0.1"]
    rendezvous = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0"]
    result = record("--", *launcher, *rendezvous, "train.py", cwd=folder, GLOO_SOCKET_IFNAME="lo")
    assert result.returncode == 0, result.stderr
    assert "ranks diverge" in result.stderr
    return folder


def essence(path):
    return [(each.kind, each.line, each.ranks, each.summary) for each in torchglass.load(path).findings]


def test_a_divergence_names_the_rank_and_the_cause_and_equal_findings_merge(job):
    findings = torchglass.load(job / "torchglass_dump").findings
    assert {each.kind: each.ranks for each in findings} == {
        "rank_divergence": [1],
        "recompile": [1],
        "graph_break": [0, 1],
    }
    assert len(findings) == 4
    assert any("compile the module first" in each.fix for each in findings)
    assert findings[0].summary == (
        "ranks diverge in Net.forward: rank 1 compiled 2 frames; rank 0 compiled 1 frame. "
        "On rank 1, Net.forward recompiled once: x.size(0) changed from 4 to 3 (assigned at train.py:19)"
    )
    assert "same shapes" in findings[0].fix


def test_a_collective_on_one_rank_alone_is_a_divergence(job):
    (finding,) = torchglass.load(job / "one_folder").findings
    assert "rank 1 had all_reduce as collective 1; rank 0 had nothing as collective 1" in finding.summary


def test_ranks_that_do_the_same_do_not_diverge(job, tmp_path):
    for rank in range(2):
        shutil.copytree(job / "torchglass_dump" / "rank_0", tmp_path / f"rank_{rank}")
    assert [(each.kind, each.ranks) for each in torchglass.load(tmp_path).findings] == [("graph_break", [0, 1])] * 2


def test_folders_from_several_machines_merge(job, tmp_path):
    for rank in range(2):
        shutil.copytree(job / "torchglass_dump" / f"rank_{rank}", tmp_path / f"node {rank}" / "dump" / f"rank_{rank}")
    record = tmp_path / "node 1" / "dump" / "rank_1" / "events.jsonl"
    record.write_text(record.read_text().replace(str(job), "/mounted/elsewhere"))
    assert essence(tmp_path) == essence(job / "torchglass_dump")
    assert command("why", tmp_path / "node 0", tmp_path / "node 1").output == command("why", tmp_path).output


def test_two_ranks_can_be_compared(job):
    result = command("diff", *(job / "torchglass_dump" / f"rank_{rank}" for rank in range(2)))
    assert result.exit_code == 1
    assert "x.size(0) changed from 4 to 3" in result.output
    assert "Net.forward: 1 compile in A, 2 in B" in result.output
    assert "noisy" not in result.output


def test_256_ranks_are_read_in_the_memory_of_a_few(job, tmp_path):
    def copy(rank, of):
        folder = shutil.copytree(job / "one_folder" / f"rank_{of:d}", tmp_path / f"rank_{rank}")
        with (folder / "events.jsonl").open("ab") as file:
            file.write(padding)

    def peak():
        tracemalloc.start()
        try:
            return diagnose(processes_in(tmp_path)), tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    padding = b'{"event": "SourceText", "file": "large.py", "text": "%s"}\n' % (b"x" * 200_000)
    for rank in range(4):
        copy(rank, of=0)
    _, few = peak()
    for rank in range(4, 256):
        copy(rank, of=rank in (100, 200))
    diagnosis, many = peak()
    assert many - few < 252 * len(padding) / 50
    assert [finding.ranks for finding in diagnosis.findings] == [[100, 200]]
    assert "ranks 0-99, 101-199, 201-255 had" in diagnosis.findings[0].summary
