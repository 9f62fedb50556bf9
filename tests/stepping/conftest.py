import pytest


@pytest.fixture(autouse=True)
def no_debugger(monkeypatch):
    monkeypatch.setenv("PYTHONBREAKPOINT", "0")
