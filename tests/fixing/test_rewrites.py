"""What each rewrite makes, and what it refuses because some input could tell the difference."""

import subprocess
import textwrap
import time

import pytest
from fixing.proposals import rewritten
from support import PATIENCE, write

from torchglass.analysis import NotApplicable
from torchglass.fixing import printed
from torchglass.fixing.files import Files
from torchglass.rules.graph_break import empty_skip, logging_call, print_call, tensor_assert, tensor_branch, tensor_item
from torchglass.rules.recompile import value_changes

HEAD = "import logging\nimport torch\n\nlog = logging.getLogger()\n\n\ndef f(self, x, y):\n"
LOOP = "for e in range(4):\n    rows = torch.where(y == e)[0]\n    if rows.numel() == 0:  # here\n        continue\n"
SPREAD = "    x.index_add_(0, rows, self.experts[e](x[rows]))"


def body_after(tmp_path, rewrite, body, **finding):
    file = write(tmp_path / "model.py", HEAD + textwrap.indent(body, "    ") + "\n")
    edit, text = rewritten(file, rewrite, **finding)
    return edit and textwrap.dedent(text.decode().removeprefix(HEAD)).replace("# here\n", "").strip()


@pytest.mark.parametrize(
    ("rewrite", "body", "expected"),
    [
        (
            tensor_branch.to_selection,
            "if x.sum() > 0:  # here\n    return x * 2\nelif not x.any():\n    return -x\nreturn x - 1",
            "return torch.where(x.sum() > 0, x * 2, torch.where(~x.any().bool(), -x, x - 1))",
        ),
        (
            tensor_branch.to_selection,
            "if x.max().item() > 0.1:  # here\n    # Why.\n    t = x.log()\n    x = t + 1\nreturn x",
            "# Why.\nx = torch.cond(x.max().double() > 0.1, lambda: x.log() + 1, lambda: x.clone())\nreturn x",
        ),
        (
            tensor_branch.to_selection,
            "if self.on:\n    x = y\nelif x.any():  # here\n    x = -x\nreturn x",
            "if self.on:\n    x = y\nelse:\n        x = torch.where(x.any().bool(), -x, x)\nreturn x",
        ),
        (
            tensor_branch.to_selection,
            "return x[y] if y.max() < 4 else x[:1]  # here",
            "return torch.cond(y.max() < 4, lambda: x[y].clone(), lambda: x[:1].clone())",
        ),
        (
            tensor_assert.to_assert,
            "if y is not None and y.isnan().any():  # here\n    raise ValueError('bad')",
            "if y is not None:\n    is_valid = ~y.isnan().any()\n"
            '    if torch.version.hip or torch.__version__ < "2.10":  # There, Inductor drops the assert.\n'
            "        torch._check(bool(is_valid), lambda: 'bad')\n    torch._assert_async(is_valid, 'bad')",
        ),
        (
            tensor_item.drop_item,
            "top = x.abs().max().item()  # here\nreturn x / top",
            "top = x.abs().max().detach()  return x / top",
        ),
        (
            logging_call.skip_when_compiled,
            "log.info(\n    'at %s', x.shape)  # here",
            "if not torch.compiler.is_compiling():\n    log.info(\n        'at %s', x.shape)",
        ),
        (empty_skip.always_work, LOOP + SPREAD, LOOP.partition("    if")[0] + "    " + SPREAD),
    ],
)
def test_a_rewrite_gives(tmp_path, rewrite, body, expected):
    assert body_after(tmp_path, rewrite, body).split() == expected.split()


@pytest.mark.parametrize(
    ("rewrite", "body", "reason"),
    [
        (
            tensor_branch.to_selection,
            "if x.any():  # here\n    y.add_(1)\n    x = -x\nreturn x",
            "does more than compute",
        ),
        (tensor_branch.to_selection, "if x.any():  # here\n    x *= 2\nreturn x", "does more than compute"),
        (tensor_branch.to_selection, "if x.any():  # here\n    x = y.mul_(2)\nreturn x", "side effect"),
        (tensor_branch.to_selection, "if x.any():  # here\n    x = -x\nx[0] = 1\nreturn x", "later write"),
        (tensor_branch.to_selection, "if x.any():  # here\n    z = -x\nreturn z", "no value on one path"),
        (tensor_branch.to_selection, "if x.any():  # here\n    _ = self.count(x)\n    x = -x\nreturn x", "dropped"),
        (tensor_branch.to_selection, "if x.any():  # here\n    x = x + self.bias\nx.backward()", "zero gradient"),
        (tensor_branch.to_selection, "if y.max() < 4 and x[y].any():  # here\n    x = -x\nreturn x", "protect"),
        (tensor_branch.to_selection, "if x.any():  # here\n    return 1\nreturn 2", "not tensors"),
        (tensor_branch.to_selection, "return x if y is None else -x  # here", "not a tensor's"),
        (
            tensor_assert.to_assert,
            "try:\n    if x.any():  # here\n        raise KeyError\nexcept KeyError:\n    pass",
            "catch",
        ),
        (logging_call.skip_when_compiled, "log.info(self.queue.pop())  # here", "may have an effect"),
        (print_call.print_afterwards, "print(x)  # here\nx.add_(1)", "write in place"),
        (empty_skip.always_work, LOOP + SPREAD + "\n    self.used += 1", "effect even for an empty"),
        (empty_skip.always_work, LOOP + SPREAD + "\nx.backward()", "zero gradient"),
        (value_changes.count_in_a_tensor, "self.n = 0\nself.n += 1  # here\ny.append(self.n)", "as a number"),
    ],
)
def test_a_rewrite_refuses(tmp_path, rewrite, body, reason):
    with pytest.raises(NotApplicable, match=reason):
        body_after(tmp_path, rewrite, body)


def test_a_number_that_meets_another_tensor_stays_a_number(tmp_path):
    assert body_after(tmp_path, tensor_item.drop_item, "return y * x.max().item()  # here") is None


SOURCE = "from torch import nn\n\ndef f(x):\n    é = 'é'\n    if x.any():  # here, é\n        x = -x\n    return x\n"
FIXED = (
    "from torch import nn\nimport torch\n\ndef f(x):\n    é = 'é'\n    # here, é\n"
    "    x = torch.where(x.any().bool(), -x, x)\n    return x\n"
)


@pytest.mark.parametrize(
    "saved",
    [
        str.encode,
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.replace("    ", "\t").encode(),
        lambda text: text.rstrip().encode(),
        lambda text: f"# coding: latin-1\n{text}".encode("latin-1"),
    ],
    ids=["plain", "CRLF", "CR", "byte-order mark", "tabs", "no last newline", "Latin-1"],
)
def test_a_file_keeps_its_form_and_git_takes_the_patch(tmp_path, monkeypatch, saved):
    monkeypatch.chdir(tmp_path)
    (file := tmp_path / "my model.py").write_bytes(saved(SOURCE))
    edit, text = rewritten(file, tensor_branch.to_selection)
    assert text == saved(FIXED)
    patch, _ = Files(time.time() + 1).patch({edit.file: text})
    subprocess.run(["git", "apply"], input=patch, check=True, timeout=PATIENCE)
    assert file.read_bytes() == text


def test_nothing_is_written_if_a_file_changed_since_it_was_read(tmp_path):
    first, second = (write(tmp_path / name, "a = 1\n") for name in ("a.py", "b.py"))
    files = Files(time.time() + 1)
    texts = {str(each): files.original(str(each)) + b"b = 2\n" for each in (first, second)}
    second.write_text("a = 3\n")
    with pytest.raises(NotApplicable, match="has changed"):
        files.write(texts)
    assert {each.name: each.read_text() for each in tmp_path.iterdir()} == {"a.py": "a = 1\n", "b.py": "a = 3\n"}


def test_printed_numbers_may_differ_by_rounding_only_unless_they_are_times():
    assert printed.differing_numbers(b"step 2 loss 0.1235 in 3.1 s", b"step 2 loss 0.1234 in 4.7 s") == set()
    assert printed.differing_numbers(b"step 2 loss 0.13 steps", b"step 2 loss 0.11 steps") == {1}
    assert printed.differing_numbers(b"step 100001", b"step 100000") == {0}
    assert printed.differing_numbers(b"tensor(2)", b"2") is None
