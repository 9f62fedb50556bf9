"""Makes long TORCH_TRACE logs, and measures the commands that read them."""

import hashlib
import os
import re
import shutil
import subprocess
import sys
import threading
from typing import NamedTuple

PATIENCE = 1800


class Usage(NamedTuple):
    seconds: float
    """Of CPU time."""
    megabytes: float
    """At the peak."""


def usage(*command):
    """That of the quickest of three runs."""
    return min(_usage(list(map(str, command))) for _ in range(3))


def _usage(command):
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    deadline = threading.Timer(PATIENCE, process.kill)
    deadline.start()
    _, status, used = os.wait4(process.pid, 0)
    deadline.cancel()
    if status:
        sys.exit(f"failed: {' '.join(command)}")
    return Usage(used.ru_utime + used.ru_stime, used.ru_maxrss / 1024)


def torchglass(*arguments):
    return usage(sys.executable, "-m", "torchglass", *arguments)


def tlparse(log):
    program = shutil.which("tlparse", path=os.path.dirname(sys.executable)) or sys.exit("pip install tlparse")
    return usage(program, log, "--no-browser", "--overwrite", "-o", log.with_name("tlparse"))


def recorded(folder, program):
    """Runs a program on cold caches, unless that was done before. Gives its dump and its log."""
    if not (folder / "dump").exists():
        (folder / "program.py").write_text(program)
        settings = {"TORCH_TRACE": str(folder / "trace"), "TORCHINDUCTOR_CACHE_DIR": str(folder / "cache")}
        command = [sys.executable, "-m", "torchglass", "record", "-o", "dump", "program.py"]
        subprocess.run(
            command, cwd=folder, env=os.environ | settings, check=True, capture_output=True, timeout=PATIENCE
        )
    return folder / "dump", max((folder / "trace").iterdir(), key=os.path.getsize)


def lengthened(log, path, size):
    """Copies of a log whose batch size is 2. Each has its own frames and batch size, so no graph or kernel repeats."""
    records = [record.partition(b"\n") for record in re.split(rb"\n(?=V\d{4} )", log.read_bytes().rstrip(b"\n"))]
    with path.open("wb") as stream:
        copy = 0
        while stream.tell() < size:
            for header, _, payload in records:
                payload = re.sub(rb"(?<=[\[(])2, ", b"%d, " % (copy + 2), payload)
                checksum = hashlib.md5(payload[1:].replace(b"\n\t", b"\n")).hexdigest().encode()
                header = re.sub(rb'(?<="has_payload": ")\w+', checksum, header)
                header = re.sub(rb'(?<="frame_id": )(?=\d)', b"%d00" % copy if copy else b"", header)
                stream.write(b"\n".join(filter(None, [header, payload])) + b"\n")
            copy += 1
    return path
