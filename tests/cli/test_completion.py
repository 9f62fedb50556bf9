import subprocess
import sys

import pytest
from click.testing import CliRunner
from support import PATIENCE, write

from torchglass.cli import main


def ask(instruction, **variables):
    result = CliRunner().invoke(main, prog_name="torchglass", env={"_TORCHGLASS_COMPLETE": instruction, **variables})
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("rec", ["plain,record"]),
        ("record --ru", ["plain,--run-source"]),
        ("debug --stage ", ["plain,captured", "plain,aot"]),
        ("record -o du", ["dir,du"]),
        ("record --run-source tra", ["file,tra"]),
        ("record train.py --ru", ["file,--ru"]),
        ("why du", ["file,du"]),
    ],
)
def test_what_is_offered(typed, offered):
    assert (
        ask("bash_complete", COMP_WORDS=f"torchglass {typed}", COMP_CWORD=str(typed.count(" ") + 1)).split() == offered
    )


@pytest.mark.parametrize("shell", ["zsh", "fish"])
def test_other_shells_get_a_script(shell):
    assert f"_TORCHGLASS_COMPLETE={shell}_complete" in ask(f"{shell}_source")


def test_bash_completes_with_the_documented_line(tmp_path):
    write(tmp_path / "torchglass", f'#!/bin/sh\nexec "{sys.executable}" -m torchglass "$@"').chmod(0o755)
    script = """
        PATH=$PWD:$PATH
        eval "$(_TORCHGLASS_COMPLETE=bash_source torchglass)"
        COMP_WORDS=(torchglass record --sta) COMP_CWORD=2
        "$(complete -p torchglass | sed 's/.*-F \\([^ ]*\\).*/\\1/')" torchglass
        echo "${COMPREPLY[@]}"
    """
    run = subprocess.run(["bash", "-c", script], cwd=tmp_path, capture_output=True, text=True, timeout=PATIENCE)
    assert (run.stdout, run.stderr) == ("--stage\n", "")
