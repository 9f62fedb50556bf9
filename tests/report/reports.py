"""What the report's tests share."""

import base64
import json
import re
import runpy
import zlib
from pathlib import Path

import torch
from click.testing import CliRunner
from support import write

from torchglass import prepare_debug
from torchglass.cli.report import report

TRACES = Path(__file__).parents[2] / "../shared/traces"
VIEWS = ("overview", "source", "panes", "graph", "guards", "diff", "timeline", "config")


def recorded(folder, program, name="program.py", **options):
    torch.compiler.reset()
    with prepare_debug(folder / "dump", **options):
        runpy.run_path(str(write(folder / name, program)))
    torch.compiler.reset()
    return folder / "dump"


def run(*arguments):
    return CliRunner().invoke(report, list(map(str, arguments)), catch_exceptions=False)


def built(dump, output, *options):
    result = run(dump, "-o", output, *options)
    assert result.exit_code == 0, result.output
    return output


def append(dump, *events):
    with (dump / "events.jsonl").open("a", encoding="utf-8") as record:
        record.writelines(json.dumps(event) + "\n" for event in events)


def line_of(program, text):
    (number,) = (number for number, line in enumerate(program.lstrip("\n").split("\n"), 1) if text in line)
    return number


class Contents:
    """The data in a report, as its scripts would read it."""

    def __init__(self, report):
        page = report if isinstance(report, str) else report.read_text(encoding="utf-8")
        self.data = json.loads(re.search(r'id="data">(.*?)</script>', page)[1])
        blobs = re.findall(r'id="blob-\d+">(.*?)</script>', page)
        self.texts = [zlib.decompress(base64.b64decode(blob)).decode() for blob in blobs]
        self.everything = "\n".join([page, *self.texts])

    def json(self, blob):
        return json.loads(self.texts[blob])

    def model(self, process=0):
        return self.json(self.data["processes"][process]["model"])

    def listing(self, key, variant=0):
        return next(listing for listing in self.model()["variants"][variant]["listings"] if listing["key"] == key)

    def modules(self, key, label):
        """Of the drawn nodes with that label."""
        nodes = self.json(self.listing(key)["drawing"])["nodes"]
        return [node.get("module") for node in nodes if node["label"] == label]


def write_log(path, *records):
    """A TORCH_TRACE log of one compile. A record is its fields, and then its payload if it has one."""
    lines = []
    for fields, *payload in records:
        fields = {**fields, "frame_id": 0, "frame_compile_id": 0, **({"has_payload": ""} if payload else {})}
        lines.append(f"V1225 11:00:00.000000 1 torch/x.py:1] {json.dumps(fields)}")
        lines += [f"\t{line}" for text in payload for line in text.split("\n")]
    path.write_text("\n".join([*lines, lines[0], ""]), encoding="utf-8")
    return path
