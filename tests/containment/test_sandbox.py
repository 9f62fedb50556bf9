"""A contained command sees what it would see by itself, and leaves every file as it was."""

import os
import shutil
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path

import pytest
from containment import machines
from containment.folders import contained, run, stock
from support import write

from torchglass.containment.sandbox import CannotContain, Sandbox

OPERATIONS = Path(__file__).with_name("file_operations.py")
can_mount = pytest.mark.skipif(
    subprocess.run(["unshare", "-Urm", "true"], capture_output=True, timeout=60).returncode != 0,
    reason="mounting is not allowed here",
)


@pytest.fixture(params=[pytest.param(kind, marks=[can_mount] * (kind != "container")) for kind in machines.KINDS])
def kind(request):
    return request.param


def as_alone(kind, command, folder):
    """Run a command contained, and then by itself. Both must print the same."""
    before = stock(folder)
    inside = contained(kind, command, folder)
    assert inside.returncode == 0, inside.stderr
    assert inside.stderr.splitlines()[-1] == ("landlock" if kind == "container" else "overlay")
    assert stock(folder) == before
    assert inside.stdout.splitlines() == run(command, folder).stdout.splitlines() != []
    assert stock(folder) != before


@pytest.mark.parametrize("seed", range(int(os.environ.get("FUZZ_ROUNDS", 3))))
def test_random_operations_on_files(kind, seed, tmp_path):
    run([sys.executable, OPERATIONS, -seed - 1000, 60], tmp_path)
    as_alone(kind, [sys.executable, OPERATIONS, seed, 200], tmp_path)


def test_checkpoints_are_saved_read_back_and_rotated(kind, tmp_path):
    script = write(
        tmp_path / "train.py",
        """
        import importlib, os, pathlib, shutil, subprocess, sys, tempfile, numpy, torch
        from safetensors.torch import load_file, save_file
        from tokenizers import Tokenizer, models
        torch.save(torch.load("old.pt") + 1 if os.path.exists("old.pt") else torch.ones(2), "old.pt")
        os.makedirs("run/new")
        os.chdir("run/new")
        torch.save(torch.ones(3), pathlib.Path("é.pt"))
        save_file({"w": torch.ones(4)}, "model.safetensors")
        numpy.save("array", numpy.ones(5))
        Tokenizer(models.BPE()).save("tokenizer.json")
        os.chdir("../..")
        print(torch.load("old.pt", mmap=True), load_file("run/new/model.safetensors"), numpy.load("run/new/array.npy"))
        print(Tokenizer.from_file("run/new/tokenizer.json").get_vocab_size(), os.getcwd())
        pathlib.Path("generated.py").write_text("print('imported')")
        importlib.invalidate_caches()
        import generated
        sys.stdout.flush()
        subprocess.run([sys.executable, "-c", "import os; print(sorted(os.listdir('run/new'))); os.remove('kept')"])
        with tempfile.TemporaryDirectory() as folder:
            subprocess.run(["touch", f"{folder}/native"], check=True)
        print(os.path.exists("kept"), tempfile.gettempdir(), list(torch.utils.data.DataLoader([1], num_workers=1)))
        shutil.rmtree("run")
        """,
    )
    write(tmp_path / "kept", "mine")
    run([sys.executable, "-c", "import torch; torch.save(torch.ones(2), 'old.pt')"], tmp_path)
    as_alone(kind, [sys.executable, script], tmp_path)


def test_native_writers_change_nothing_anywhere(kind, tmp_path):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as memory, tempfile.TemporaryDirectory(dir=Path.home()) as home:
        folders = [tmp_path, Path(memory), Path(home)]
        changes = "echo new >a; mv b moved; rm c; chmod 600 d; touch e; truncate -s 0 f; mkdir made; ln g linked"
        for folder in folders:
            for name in "abcdefg":
                write(folder / name, "mine")
        before, left = stock(*folders), Path(f"/dev/shm/{uuid.uuid4()}")
        script = "".join(f"cd {folder}; {changes}; cat a; " for folder in folders) + f"touch {left}"
        result = contained(kind, ["sh", "-c", script], tmp_path)
        assert stock(*folders) == before and not left.exists()
    if kind == "container":
        names = (*"acdef", "moved", "made", "linked")
        assert {str(folder / name) for folder in folders for name in names} <= {*result.stderr.split()}
    else:
        assert result.stdout.split() == ["new"] * 3


def test_compile_caches_are_shared_unless_they_hold_the_working_folder(kind, tmp_path):
    (work := tmp_path / "work").mkdir()
    command = ["sh", "-c", 'touch "$TORCHINDUCTOR_CACHE_DIR/kernel"']
    for cache in (tmp_path / "cache", tmp_path):
        contained(kind, command, work, TORCHINDUCTOR_CACHE_DIR=cache)
    assert list(tmp_path.rglob("kernel")) == [tmp_path / "cache/kernel"]


def test_trackers_are_switched_off(tmp_path):
    result = contained("privileged", ["sh", "-c", "echo $WANDB_MODE $MLFLOW_TRACKING_URI"], tmp_path, **ONLINE)
    assert result.stdout.startswith("disabled file:")


ONLINE = {"WANDB_MODE": "online", "MLFLOW_TRACKING_URI": "http://localhost:1"}


def test_a_process_that_a_daemon_starts_stops_before_the_program(tmp_path):
    inside = contained("privileged", ["env", "-0"], tmp_path).stdout
    variables = dict(entry.split("=", 1) for entry in inside.split("\0") if entry)
    result = run([sys.executable, "-c", "open('written', 'w')"], tmp_path, **variables)
    assert result.returncode == 1 and "cannot be contained" in result.stderr and not stock(tmp_path)
    with pytest.raises(CannotContain, match="put torchglass inside"):
        Sandbox(tmp_path, ["srun", "python", "train.py"])


@pytest.mark.skipif(os.geteuid() != 0 or not shutil.which("unshare"), reason="it takes root to mount a folder")
@can_mount
@pytest.mark.parametrize("kind", machines.KINDS)
def test_a_working_folder_with_a_mount_in_it(kind, tmp_path):
    (tmp_path / "data, set").mkdir()
    write(tmp_path / "model.pt", "mine")
    program = "open('model.pt', 'w'); open('data, set/new', 'w')"
    write(tmp_path / "check.py", CHECK_MOUNT.format(kind=kind, program=program))
    script = f"mount -t tmpfs none 'data, set' && {sys.executable} check.py && ls 'data, set'"
    result = run(["unshare", "-m", "sh", "-c", script], tmp_path, PYTHONPATH=Path(__file__).parents[1])
    assert (result.returncode, result.stdout, (tmp_path / "model.pt").read_text()) == (0, "", "mine"), result.stderr


CHECK_MOUNT = """
import sys
from containment.folders import contained
result = contained({kind!r}, [sys.executable, "-c", {program!r}], ".")
sys.exit(result.returncode and result.stderr)
"""
