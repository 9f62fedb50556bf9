"""The messages between a command and the process that serves it."""

from torchglass.trials import channel
from torchglass.trials.channel import Channel


def test_long_work_is_shown_once_for_each_note_until_the_answer_is_there(tmp_path, monkeypatch, capsys):
    command, server = Channel(tmp_path), Channel(tmp_path)
    assert list(server.counted("ab", "trying letter")) == ["a", "b"] and not command.has_answer()
    monkeypatch.setattr(channel, "_QUIET_SECONDS", -1)
    for _ in server.counted("ab", "trying letter"):
        assert not command.has_answer() and not command.has_answer()
    server.send("done")
    assert command.has_answer() and command.receive() == "done"
    assert capsys.readouterr().err == "torchglass: trying letter 1 of 2\ntorchglass: trying letter 2 of 2\n"
