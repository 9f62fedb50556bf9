"""`profile`, `fix` and `reduce` keep the user's files, and end when they are told to."""

import contextlib
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from containment.folders import run, stock, torchglass
from support import PATIENCE, wait_until, write

TRAINER = """
import glob, os, torch
step = torch.compile(lambda x: x / x.abs().max().item(), backend="eager")
done = len(open("log.txt").readlines())
for _ in range(8):
    step(torch.ones(2))
torch.save(done, f"checkpoint_{done}.pt")
for old in sorted(glob.glob("*.pt"))[:-1]:
    os.remove(old)
print("one more", file=open("log.txt", "a"))
"""


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["privileged", "container"])
def test_only_the_run_that_profile_shows_changes_files(kind, tmp_path):
    write(tmp_path / "train.py", TRAINER)
    log, _ = write(tmp_path / "log.txt", "one\n"), write(tmp_path / "checkpoint_0.pt", "days of work")
    before = stock(tmp_path)
    for command, status in (("fix --unsafe", 1), ("reduce", 1), ("profile --calls 7", 0)):
        result = run(torchglass(kind, *command.split(), "train.py"), tmp_path)
        assert (result.returncode, stock(tmp_path)) == (status, before), result.stderr
        assert "network requests are still sent" in result.stderr and "refused" not in result.stderr
    assert "7 calls" in result.stdout and (tmp_path / "torchglass_dump/index.md").exists()
    assert run(torchglass(kind, "profile", "train.py"), tmp_path).returncode == 0
    assert (log.read_text(), [each.name for each in tmp_path.glob("*.pt")]) == ("one\none more\n", ["checkpoint_1.pt"])


@pytest.mark.parametrize("command", ["profile", "fix", "reduce"])
def test_where_nothing_can_be_enforced_the_program_starts_only_with_allow_writes(command, tmp_path):
    write(tmp_path / "train.py", "open('started', 'w')")
    result = run(torchglass("old container", command, "train.py"), tmp_path)
    assert result.returncode == 2 and "--allow-writes" in result.stderr and not (tmp_path / "started").exists()
    run(torchglass("old container", command, "--allow-writes", "train.py"), tmp_path)
    assert (tmp_path / "started").exists()


def test_a_native_write_that_cannot_be_contained_is_refused_with_its_path(tmp_path):
    write(tmp_path / "train.py", "import sqlite3\nsqlite3.connect('runs.db').execute('create table runs (loss)')")
    result = run(torchglass("container", "fix", "train.py"), tmp_path)
    assert result.returncode == 2 and f"a write to {tmp_path}/runs.db was refused" in result.stderr
    assert not (tmp_path / "runs.db").exists()


@pytest.mark.slow
def test_calls_ends_a_program_that_catches_everything_and_has_a_pool(tmp_path):
    source = """
    import multiprocessing, time, torch
    step = torch.compile(lambda x: x + 1, backend="eager")
    def work(_):
        while True:
            try:
                step(torch.ones(2))
            except:
                open("model.pt", "w")
    if __name__ == "__main__":
        with multiprocessing.get_context("spawn").Pool(2) as pool:
            pool.map(work, range(2))
    """
    write(tmp_path / "train.py", source)
    options = ("--calls", "9", "--no-eager", "--allow-writes", "-o", ".")
    result = run(torchglass("old container", "profile", *options, "train.py"), tmp_path)
    assert result.returncode == 0 and "9 calls" in result.stdout and not (tmp_path / "model.pt").exists()


# The handler sets a flag, since PyTorch's guards swallow an exception that is raised while they run.
SAVES_WHEN_STOPPED = """
import signal, torch
received = []
for number in signal.SIGINT, signal.SIGTERM:
    signal.signal(number, lambda *_: received.append(True))
step = torch.compile(lambda x: x + 1, backend="eager")
while not received:
    step(torch.ones(2))
    open("running", "w")
print("saved", file=open("model.pt", "a"))
"""


@pytest.mark.slow
@pytest.mark.parametrize(("number", "send"), [(signal.SIGINT, os.killpg), (signal.SIGTERM, os.kill)])
def test_a_signal_ends_profile_though_the_program_handles_it(number, send, tmp_path):
    write(tmp_path / "train.py", SAVES_WHEN_STOPPED)
    command = torchglass("old container", "profile", "--allow-writes", "train.py")
    with subprocess.Popen(command, cwd=tmp_path, start_new_session=True, stdout=subprocess.PIPE) as process:
        try:
            wait_until((tmp_path / "running").exists)
            send(process.pid, number)
            shown = process.communicate(timeout=PATIENCE)[0]
        finally:
            process.kill()
    assert (tmp_path / "model.pt").read_text() == "saved\n" and b"<lambda>" in shown


def processes_with(word):
    found = []
    for file in Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            found += [file] if file.read_bytes().endswith(word.encode() + b"\0") else []
    return found


@pytest.mark.parametrize("command", ["fix", "reduce", "profile", "profile --calls 5"])
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_no_process_outlives_the_command(command, number, tmp_path):
    if (command, number) == ("profile", signal.SIGTERM):
        pytest.skip("the user's own run gets the signal, and what becomes of its children is its own affair")
    word = f"{tmp_path}/daemon"
    daemon = [sys.executable, "-c", f"import time; time.sleep({PATIENCE * 2})", word]
    write(tmp_path / "train.py", f"import subprocess\nsubprocess.run({daemon}, start_new_session=True)")
    (temporary := tmp_path / "tmp").mkdir()
    arguments, variables = torchglass("privileged", *command.split(), "train.py"), {"TMPDIR": str(temporary)}
    with subprocess.Popen(arguments, cwd=tmp_path, env=os.environ | variables, start_new_session=True) as process:
        wait_until(lambda: processes_with(word))
        os.killpg(process.pid, number)
    assert process.returncode == -number
    wait_until(lambda: not processes_with(word))
    if command != "profile":
        wait_until(lambda: not list(temporary.glob("torchglass-*")))


@pytest.mark.slow
@pytest.mark.skipif(os.geteuid() != 0, reason="it takes root to give a folder away")
def test_without_root_a_checkpoint_can_go_below_another_owners_folder(tmp_path):
    (mine := tmp_path / "users/me").mkdir(parents=True)
    os.chown(mine.parent, 1234, 1234)
    saves = f"open({str(mine / 'model.pt')!r}, 'w')\n"
    script = write(tmp_path / "work/train.py", TRAINER.partition("done =")[0] + "step(torch.ones(2))\n" + saves)
    for named, restarts in (([], True), ([f"--out={mine}"], False)):
        result = run(torchglass("unprivileged", "fix", "train.py", *named), script.parent)
        assert (result.returncode, "under Landlock" in result.stderr) == (1, restarts), result.stderr
    assert not list(mine.iterdir())
