"""Each feature, on a program whose kernels are Triton's."""

import json

import pytest
from diagnosis.programs import command
from report.reports import Contents, built
from support import python, record, text_of, write

import torchglass
from torchglass.formats.wrappers import parse_wrapper

TRAIN = """
from setting import DEVICE, MODE
import torch

@torch.compile(mode=MODE)
def step(x):
    y = x.sin()
    return (y * 3).sum(-1)

for size in (8,) * 10 + (9,):
    x = torch.ones(4, size, device=DEVICE, requires_grad=True)
    loss = step(x).sum()
    loss.backward()
print(f"{loss.item():.4f} {x.grad.sum().item():.4f}")
"""
PRINTED = "90.8789 58.3526\n"


def test_recording_why_and_the_report(folder):
    write(folder / "train.py", TRAIN)
    result = record("--provenance", "train.py", cwd=folder)
    assert result.stdout == PRINTED, result.stderr
    dump = folder / "torchglass_dump"
    assert [each.rule for each in torchglass.load(dump).findings if each.kind != "cache_miss"] == ["size-changes"]
    wrapper = parse_wrapper(text_of(dump, "__compiled_fn_1.kernel_0.py"))
    assert [call.name[:7] for call in wrapper.calls] == ["triton_"] and not wrapper.unparsed
    contents = Contents(built(dump, folder / "report.html"))
    listing = next(each for each in contents.model()["variants"][0]["listings"] if each["key"].startswith("kernel"))
    (call,) = contents.json(listing["outline"])
    assert call["name"] == wrapper.calls[0].name and call["kernel"]
    assert "sin" in contents.json(listing["provenance"])["byHandle"][call["handle"]]


def test_a_breakpoint_on_a_line_of_the_program_stops_at_its_kernel_in_every_call(folder):
    write(folder / "train.py", TRAIN)
    commands = [part for each in ("b train.py:6", "ignore 1 8", "c", "q") for part in ("-c", each)]
    result = python("-m", "torchglass", "debug", *commands, "train.py", cwd=folder)
    assert "-> triton_" in result.stdout and "of train.py:6: y = x.sin()" in result.stdout, result.stderr


def test_an_edit_to_a_kernel_runs_inside_debug_alone(folder):
    write(
        folder / "train.py",
        """
        from setting import DEVICE, MODE
        import torch, torchglass

        triple = torch.compile(lambda x: x * 3, mode=MODE)
        def results():
            return {triple(torch.ones(2, device=DEVICE)).sum().item() for _ in range(4)}

        with torchglass.prepare_debug("dump") as dump:
            print(results())
        (file,) = dump.path.glob("*kernel_0.py")
        file.write_text(file.read_text().replace("3.0", "8.0"))
        with torchglass.debug():
            print(results())
        print(results())
        """,
    )
    result = python("train.py", cwd=folder, PYTHONBREAKPOINT=0)
    assert result.stdout.split() == ["{6.0}", "{16.0}", "{6.0}"], result.stderr


def test_the_checks_pass_a_healthy_program_and_trace_a_nan(folder):
    write(folder / "train.py", TRAIN + "torch.compile(lambda x: (x - 2).log() * 2, mode=MODE)(x.detach())\n")
    result = record("--numerics", "nan", "--numerics", "eager", "train.py", cwd=folder)
    assert result.stdout == PRINTED, result.stderr
    why = json.loads(command("why", "--json", folder / "torchglass_dump").stdout)
    assert [(each["kind"], each["line"]) for each in why["findings"] if each["kind"] in ("nonfinite", "mismatch")] == [
        ("nonfinite", 14)
    ]
    assert "not checked" not in command("why", folder / "torchglass_dump").stdout


def test_the_checks_issue_no_index_that_is_out_of_range(folder):
    write(
        folder / "train.py",
        """
        from setting import DEVICE, MODE
        import torch

        @torch.compile(mode=MODE)
        def look_up(table, x):
            big = x + 1e8
            return table[(big - 1e8).long()] * (x / 3).cumsum(0).half().float().half()

        table = torch.ones(1, device=DEVICE)
        print(look_up(table, torch.full((5,), 0.75, device=DEVICE)).sum().item(), table.sum().item())
        """,
    )
    result = record("--numerics", "eager", "train.py", cwd=folder)
    assert result.stdout == "3.75 1.0\n", result.stderr


def test_profile_counts_the_calls_and_compares_with_eager(folder):
    write(folder / "train.py", TRAIN)
    result = python("-m", "torchglass", "profile", "train.py", cwd=folder)
    assert "Results agree with eager" in result.stdout, result.stderr
    why = json.loads(command("why", "--json", folder / "torchglass_dump").stdout)
    (function,) = why["functions"]
    assert function["calls"] == 11 and function["speedup"] > 0
    if "interpreted" in text_of(folder, "setting.py"):
        assert {line["line"] for line in why["lines"]} == {6, 7}


@pytest.mark.parametrize("folder", ["interpreted"], indirect=True)  # Lines are not timed on a GPU.
def test_a_fused_backward_is_shared_among_all_the_lines_that_it_differentiates(folder):
    write(
        folder / "train.py",
        """
        from setting import DEVICE
        import torch
        from torchglass.profiling import wrapper_lines

        @torch.compile
        def step(x):
            y = x * 3
            z = y * y
            return z.sin()

        def noting(file, *rest, of_wrapper=wrapper_lines.of_wrapper):
            shares = of_wrapper(file, *rest)
            for share in shares.values():
                print(wrapper_lines.direction(open(file).read()), sorted({at.line for at in share}))
            return shares

        wrapper_lines.of_wrapper = noting
        for _ in range(5):
            step(torch.ones(4, device=DEVICE, requires_grad=True)).sum().backward()
        """,
    )
    result = record("--profile", "train.py", cwd=folder)
    assert set(result.stdout.splitlines()) == {"forward [7, 8, 9]", "backward [7, 8, 9]"}, result.stderr
