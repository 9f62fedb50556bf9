"""Ranks from other launchers, machines that share a folder, and sharded models on real ranks."""

import errno
import fcntl
import os
import sys

import pytest
import torch
from support import events_of, names, python, record, write

import torchglass
from torchglass.dump import events, folders
from torchglass.recording.runs import launched_rank, run_id

SLURM = {"SLURM_JOB_ID": 7, "SLURM_STEP_ID": 0, "SLURM_STEP_NUM_TASKS": 4, "SLURM_PROCID": 2}


@pytest.fixture
def launch(monkeypatch):
    def launch(variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, str(value))

    return launch


@pytest.mark.parametrize(
    ("variables", "rank"),
    [
        (SLURM, 2),
        ({"SLURM_JOB_ID": 7, "SLURM_NTASKS": 4, "SLURM_PROCID": 0}, None),
        ({**SLURM, "SLURM_STEP_NUM_TASKS": 1, "SLURM_PROCID": 0}, None),
        ({**SLURM, "OMPI_COMM_WORLD_RANK": 5, "OMPI_COMM_WORLD_SIZE": 8}, 5),
        ({"PMI_RANK": 1, "PMI_SIZE": 2}, 1),
        ({**SLURM, "RANK": 17, "WORLD_SIZE": 32}, 17),
    ],
    ids=["srun", "a batch script", "one task", "mpirun under Slurm", "PMI", "torchrun under srun"],
)
def test_the_rank_is_the_innermost_launchers(launch, variables, rank):
    launch(variables)
    assert launched_rank() == rank


@pytest.mark.parametrize(
    "variables",
    [SLURM, {"RANK": 2, "WORLD_SIZE": 4, "LOCAL_WORLD_SIZE": 2, "MASTER_PORT": 1}],
    ids=["srun", "torchrun"],
)
def test_the_machines_of_a_job_share_its_id_and_a_rerun_replaces_the_rank(launch, variables, tmp_path):
    launch(variables)
    script = write(tmp_path / "id.py", "from torchglass.recording.runs import run_id\nprint(run_id())")
    assert python(script, cwd=tmp_path).stdout.strip() == run_id()
    earlier(tmp_path / "dump", run_id(), rank=2, has_ended=True)
    earlier(tmp_path / "dump", run_id(), rank=3, has_ended=True)
    compile_into(tmp_path / "dump")
    assert names(tmp_path / "dump") == ["rank_2", "rank_3"]
    assert events_of(tmp_path / "dump/rank_2", events.Start)[0].pid == os.getpid()


def earlier(root, run, rank, has_ended, machine="elsewhere", pid=1):
    writer, _ = folders.claim(root, events.Start(run, pid, 0, rank, machine=machine), afresh=False)
    writer.write("graph.py", "")
    if has_ended:
        writer.append(events.End(1))
    writer.close()


def compile_into(root):
    with torchglass.prepare_debug(root):
        torch.compile(lambda x: x + 1, backend="eager")(torch.ones(1))
    torch.compiler.reset()


def test_another_machines_folder_is_cleared_only_once_it_has_ended(tmp_path):
    earlier(tmp_path, "live", rank=1, has_ended=False)
    earlier(tmp_path, "over", rank=2, has_ended=True)
    with pytest.warns(RuntimeWarning, match="rank_1 is kept"):
        compile_into(tmp_path)
    assert names(tmp_path, "rank_*") == ["rank_1"] and (tmp_path / "rank_1/graph.py").exists()


def test_without_locks_a_living_process_keeps_its_folder(tmp_path, monkeypatch):
    def no_locks(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr(fcntl, "flock", no_locks)
    earlier(tmp_path, "live", rank=1, has_ended=False, machine=folders.this_machine(), pid=os.getppid())
    earlier(tmp_path, "killed", rank=2, has_ended=False, machine=folders.this_machine(), pid=2**22 + 1)
    compile_into(tmp_path)
    assert names(tmp_path, "rank_*") == ["rank_1"]


SHARDED = """
import torch, torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import Replicate, Shard, distribute_tensor

dist.init_process_group("gloo")
mesh = init_device_mesh("cpu", (2,))
torch.manual_seed(0)
model = torch.nn.Sequential(*(torch.nn.TransformerEncoderLayer(8, 2, 16, dropout=0) for _ in range(2)))
for layer in model:
    layer.compile(backend="aot_eager")
    fully_shard(layer, mesh=mesh)
fully_shard(model, mesh=mesh)
optimizer = torch.optim.SGD(model.parameters(), 0.1)
for _ in range(3):
    (loss := model(torch.randn(3, 2, 8)).pow(3).mean()).backward()
    optimizer.step()

@torch.compile(backend="aot_eager")
def project(x):
    return (x @ x).relu()

sums = [project(distribute_tensor(torch.eye(4), mesh, [each])).full_tensor().sum() for each in (Shard(0), Replicate())]
with open(f"result_{dist.get_rank()}.txt", "a") as file:
    print(loss.item(), sums, dict(torch._dynamo.utils.counters["stats"]), file=file)
dist.destroy_process_group()
"""


@pytest.mark.slow
def test_fsdp2_and_dtensor_on_two_ranks_are_recorded_and_unchanged(tmp_path):
    write(tmp_path / "train.py", SHARDED)
    launcher = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--local-addr=127.0.0.1"]
    job = [*launcher, "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "train.py"]
    assert python(*job, cwd=tmp_path, GLOO_SOCKET_IFNAME="lo").returncode == 0
    result = record("--numerics", "nan", "--profile", "--", sys.executable, *job, cwd=tmp_path, GLOO_SOCKET_IFNAME="lo")
    assert result.returncode == 0 and "could not record" not in result.stderr, result.stderr
    for rank in range(2):
        alone, recorded = (tmp_path / f"result_{rank}.txt").read_text().splitlines()
        assert alone == recorded
    findings = torchglass.load(tmp_path / "torchglass_dump").findings
    assert ("dtensor-placements", [0, 1]) in [(each.rule, each.ranks) for each in findings]
    assert "rank_divergence" not in [each.kind for each in findings]
