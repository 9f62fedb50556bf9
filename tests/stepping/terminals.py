"""Drives real debuggers as their users do: pdb on a terminal, and debugpy through its protocol."""

import contextlib
import itertools
import json
import os
import re
import socket
import subprocess
import sys

import pexpect
from support import EXAMPLES, PATIENCE, wait_until

MODEL = str(EXAMPLES / "train_step.py")


def environment(**variables):
    inherited = {name: value for name, value in os.environ.items() if name != "PYTHONBREAKPOINT"}
    return {**inherited, **{name: str(value) for name, value in variables.items()}}


class Terminal(contextlib.closing):
    """Python on a terminal. `opening` is what it printed before the first prompt."""

    def __init__(self, *arguments, cwd, **variables):
        self.child = pexpect.spawn(
            sys.executable,
            list(map(str, arguments)),
            cwd=cwd,
            env=environment(TERM="dumb", **variables),
            timeout=PATIENCE,
            encoding="utf-8",
            echo=False,
        )
        self.child.delaybeforesend = None
        super().__init__(self.child)

    def __enter__(self):
        self.opening = self._until("(Pdb) ")
        return self

    def _until(self, end):
        self.child.expect_exact(end)
        return self.child.before.replace("\r\n", "\n")

    def say(self, command):
        self.child.sendline(command)
        return self._until("(Pdb) ")

    def finish(self, command="continue"):
        """The last output, and the exit status."""
        self.child.sendline(command)
        output = self._until(pexpect.EOF)
        return output, self.child.wait()


def stop_in(output):
    """The name of the file in which pdb says that it stopped."""
    return os.path.basename(re.search(r"^> (.*)\(\d+\)\S+\(\)", output, re.MULTILINE)[1])


class Editor:
    """What VS Code does: a client of the Debug Adapter Protocol, attached on loopback to a script under debugpy."""

    def __init__(self, script, *arguments, cwd, **variables):
        with socket.create_server(("127.0.0.1", 0)) as placeholder:
            self._address = placeholder.getsockname()
        listen = ["--listen", "{}:{}".format(*self._address), "--wait-for-client"]
        listen += ["--configure-subProcess", "false"]  # Or the helpers that Inductor starts would wait for us too.
        self._log = cwd / "debuggee.log"
        with self._log.open("w") as log:
            self._process = subprocess.Popen(
                [sys.executable, "-Xfrozen_modules=off", "-m", "debugpy", *listen, script, *arguments],
                cwd=cwd,
                env=environment(**variables),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        self._socket = self._stream = self._thread = self._frame = None
        self._numbers = itertools.count(1)
        self._inbox = []

    def __enter__(self):
        try:
            wait_until(self._connect)
            self._stream = self._socket.makefile("rb")
            self.request("initialize", adapterID="debugpy", pathFormat="path", linesStartAt1=True)
            self._send("attach", justMyCode=False)
            self._await(event="initialized")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception):
        for end in filter(None, (self._stream, self._socket)):
            end.close()
        self._process.kill()
        self._process.wait(PATIENCE)

    def _connect(self):
        assert self._process.poll() is None, self._log.read_text()
        with contextlib.suppress(ConnectionRefusedError):
            self._socket = socket.create_connection(self._address, PATIENCE)
        return self._socket

    def _send(self, command, **arguments):
        number = next(self._numbers)
        body = json.dumps({"seq": number, "type": "request", "command": command, "arguments": arguments}).encode()
        self._socket.sendall(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
        return number

    def _await(self, **fields):
        while not (found := [message for message in self._inbox if fields.items() <= message.items()]):
            header = self._stream.readline()
            assert header, f"the debugger left before {fields}:\n{self._log.read_text()}"
            self._stream.readline()
            self._inbox.append(json.loads(self._stream.read(int(header.split(b":")[1]))))
        self._inbox.remove(found[0])
        return found[0]

    def request(self, command, **arguments):
        response = self._await(request_seq=self._send(command, **arguments))
        assert response["success"], response
        return response.get("body")

    def set_breakpoints(self, path, *lines):
        reply = self.request("setBreakpoints", source={"path": str(path)}, breakpoints=[{"line": n} for n in lines])
        assert all(point["verified"] for point in reply["breakpoints"]), reply

    def run(self):
        """Start or go on. Returns the name of the file, and the line, of the next stop."""
        self.request("configurationDone" if self._thread is None else "continue", threadId=self._thread)
        self._thread = self._await(event="stopped")["body"]["threadId"]
        self._frame = self.request("stackTrace", threadId=self._thread)["stackFrames"][0]
        return os.path.basename(self._frame["source"]["path"]), self._frame["line"]

    def evaluate(self, expression):
        return self.request("evaluate", expression=expression, frameId=self._frame["id"], context="watch")["result"]

    def finish(self):
        """All that the script printed, and its exit status."""
        self.request("continue", threadId=self._thread)
        status = self._process.wait(PATIENCE)
        return self._log.read_text(), status
