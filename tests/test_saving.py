"""A file that the user named keeps its identity, and a read-only one its contents."""

import os

import pytest
from support import names, write

from torchglass import saving


def test_nothing_is_written_if_one_file_is_read_only(tmp_path):
    first, second = (write(tmp_path / name, "old") for name in "ab")
    second.chmod(0o444)
    with pytest.raises(PermissionError) as raised:
        saving.save({first: b"new", second: b"new"})
    assert raised.value.filename == str(second)
    assert (first.read_text(), second.read_text(), sorted(os.listdir(tmp_path))) == ("old", "old", ["a", "b"])


def test_a_hard_link_stays_one(tmp_path):
    file = write(tmp_path / "a", "older")
    os.link(file, tmp_path / "b")
    saving.save({file: b"new"})
    assert [(tmp_path / name).read_text() for name in names(tmp_path)] == ["new", "new"]


@pytest.mark.skipif(os.geteuid() != 0, reason="it takes root to give a file away")
def test_the_owner_stays(tmp_path):
    os.chown(file := write(tmp_path / "a", "old"), 1234, 5678)
    saving.save({file: b"new"})
    assert (file.stat().st_uid, file.stat().st_gid, file.read_text()) == (1234, 5678, "new")
