"""The manual is true: its commands run and print what it shows, its excerpts are real, and its links lead somewhere."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import click
import pytest
from docs.pages import PAGES, ROOT, blocks, first_missing, prose
from support import PATIENCE

from torchglass.cli import main

# The tests themselves run under make, and .ci/packages installs the package in each way.
SHELL = 'make() { command make --dry-run --directory "$ROOT" "$@"; }; pip() { command pip "$1" --help; }; '


def run(command, folder, cache):
    environment = {name: value for name, value in os.environ.items() if not name.endswith("DISPLAY")} | {
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
        "ROOT": str(ROOT),
        "GLOO_SOCKET_IFNAME": "lo",
        "TORCHINDUCTOR_CACHE_DIR": str(cache),
    }
    return subprocess.run(
        ["bash", "-c", SHELL + command.line],
        cwd=folder,
        env=environment,
        input="".join(line.replace("...", str(folder)) + "\n" for line in command.typed),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=PATIENCE,
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if re.search(r"^```(sh|console)$", page.read_text(), re.MULTILINE)],
    ids=lambda page: page.name,
)
def test_the_commands_print_what_the_page_shows(page, tmp_path, kernel_cache):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    for block in blocks(page):
        if block.own_file:
            with (tmp_path / block.own_file).open("a") as file:
                file.write(block.text)
    for block in blocks(page):
        for command in block.commands:
            done = run(command, tmp_path, kernel_cache)
            finds_something = re.match(r"torchglass (diff|check) |python \S*reproduce_", command.line) and command.shown
            assert done.returncode in ((0, 1) if finds_something else (0,)), f"{command.line}\n{done.stdout}"
            assert first_missing(command.shown, done.stdout) is None, f"{command.line}\n{done.stdout}"
        if block.quoted_file:
            assert first_missing(block.text.splitlines(), (tmp_path / block.quoted_file).read_text()) is None


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere_and_every_page_is_linked():
    linked = set()
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", prose(page)):
            target = (page.parent / path).resolve() if path else page
            assert target.exists() and (not anchor or anchor in anchors(target)), (page.name, path, anchor)
            if page == PAGES[0]:
                linked.add(target)
    assert linked >= set(PAGES[1:])


def test_the_reference_has_every_command_with_its_options_and_no_others():
    _, *sections = re.split(r"^## ", prose(ROOT / "docs/commands.md"), flags=re.MULTILINE)
    context = click.Context(main)
    for name in main.list_commands(context):
        params = main.get_command(context, name).params
        visible = [each for each in params if isinstance(each, click.Option) and not each.hidden]
        text = "".join(each for each in sections if name in re.findall(r"\w+", each.partition("\n")[0]))
        cells = " ".join(re.findall(r"^\| (`-.*?) \|", text, re.MULTILINE))
        listed = set(re.findall(r"`(-[\w-]+)", cells))
        assert text and listed == {flag for each in visible for flag in each.opts + each.secondary_opts}, name
