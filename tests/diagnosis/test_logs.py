import gzip
import os
import random
import re
import shutil
import tracemalloc
import warnings
from pathlib import Path

import pytest
from diagnosis.programs import command

import torchglass
from torchglass.dump.discovery import processes_in
from torchglass.dump.reader import LONGEST_LINE
from torchglass.dump.torch_trace import records

PUBLISHED = Path(__file__).parents[3] / "shared" / "traces"


@pytest.fixture(scope="module")
def log(troubled):
    return (troubled.path.parent / "trace.log").read_bytes()


def essence(path):
    return sorted(
        (finding.kind, finding.file, finding.line, finding.count) for finding in torchglass.load(path).findings
    )


def saved(folder, data, name="trace.log"):
    (folder / name).write_bytes(data)
    return folder / name


def each_line(log, prefix):
    return b"".join(prefix + line for line in log.splitlines(keepends=True))


def test_a_log_gives_the_findings_and_graphs_of_a_dump_and_says_once_what_it_lacks(troubled):
    log = troubled.path.parent / "trace.log"
    assert essence(log) == essence(troubled.path)
    assert command("why", log).output.count("no code objects") == 1
    assert not re.search("Graphs|Kernels", command("diff", log, troubled.path).output)


VARIANTS = {
    "gzip": gzip.compress,
    "CRLF": lambda log: log.replace(b"\n", b"\r\n"),
    "CR": lambda log: log.replace(b"\n", b"\r"),
    "byte-order mark": lambda log: b"\xef\xbb\xbf" + log,
    "blank lines": lambda log: b"\n" + log.replace(b"\n", b"\n\n"),
    "prefix on every line": lambda log: each_line(log, b"[rank0]:"),
    "prefix and space": lambda log: each_line(log, b"[default0]:[rank0]: "),
    "prefix on headers": lambda log: re.sub(rb"(?m)^V", b"[rank0]:V", log),
    "unknown kind": lambda log: log + b'V0101 00:00:00.000000 1 a.py:1] {"from_the_future": {"a": 1}}\n',
    "long thread id": lambda log: re.sub(rb"(?m)^(V\S+ \S+ )\d+", rb"\g<1>140737350492160", log),
    "no last newline": lambda log: log.rstrip(b"\n"),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("block", [257, 2**20])
@pytest.mark.parametrize("variant", VARIANTS)
def test_another_spelling_loses_nothing(troubled, log, tmp_path, monkeypatch, variant, block):
    monkeypatch.setattr(records, "_BLOCK", block)
    (original,) = processes_in(saved(tmp_path, log, "original.log"))
    file = saved(tmp_path, VARIANTS[variant](log))
    (process,) = processes_in(file)
    assert essence(file) == essence(troubled.path)
    graph = "__compiled_fn_1.Captured_Graph.0.py"
    assert process.text(graph) == original.text(graph) is not None


def in_a_payload(log, text):
    return log.replace(b"\n\t    def forward", b"\n" + text + b"\n\t    def forward", 1)


DAMAGE = {
    "cut in a header": lambda log: log + log[:70],
    "cut in a payload": lambda log: log + log[: log.index(b"\n\t") + 9],
    "cut gzip": lambda log: gzip.compress(log)[:-4],
    "corrupt header": lambda log: log.replace(b'{"describe_tensor": {', b'{"describe_te\xff', 1),
    "header lost before its payload": lambda log: re.sub(rb"V[^\n]*chromium_event[^\n]*", b"\0\0", log, count=1),
    "stray line in a payload": lambda log: in_a_payload(log, b"loss: 0.5"),
    "field of a wrong type": lambda log: log + b'V0101 00:00:00.000000 1 a.py:1] {"compilation_metrics": 3}\n',
    "huge number": lambda log: re.sub(rb'"duration_us": \d+|"describer_id": \d+', b'"a": %d' % 10**400, log, count=1),
    "deep JSON": lambda log: log + b'V0101 00:00:00.000000 1 a.py:1] {"a": ' + b"[" * 100_000 + b"\n",
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_damage_loses_only_its_own_record_and_is_counted(troubled, log, tmp_path, damage):
    file = saved(tmp_path, DAMAGE[damage](log))
    with pytest.warns(RuntimeWarning, match="skipped 1 damaged record$"):
        assert essence(file) == essence(troubled.path)
    assert "skipped 1 damaged record" in command("why", file).output


def test_an_edited_payload_is_kept_and_named(log, tmp_path):
    (process,) = processes_in(saved(tmp_path, in_a_payload(log, b"\t# edited")))
    assert "# edited" in process.text("__compiled_fn_1.Captured_Graph.0.py")
    assert "kept 1 record whose text does not match its checksum" in process.damage[0]


def test_an_oversized_line_is_skipped_in_bounded_memory(troubled, log, tmp_path):
    middle = log.index(b"\nV", len(log) // 2) + 1
    with gzip.open(tmp_path / "trace.log.gz", "wb", compresslevel=1) as file:
        file.writelines([log[:middle], *[b"x" * 2**20] * (3 * LONGEST_LINE >> 20), b"\n", log[middle:]])
    tracemalloc.start()
    with pytest.warns(RuntimeWarning, match="skipped 1 record of over 64 MiB"):
        found = essence(tmp_path / "trace.log.gz")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found == essence(troubled.path)
    assert peak < 1.5 * LONGEST_LINE


def test_a_folder_may_hold_ranks_and_unrelated_files(troubled, log, tmp_path):
    saved(tmp_path, log, "dedicated_log_torch_trace_rank_0_abc.log")
    saved(tmp_path, gzip.compress(log), "dedicated_log_torch_trace_rank_1_def.log.gz")
    for name, data in {"notes.log": b"V is for victory\n", "empty.log": b"", "model.pt": bytes(range(256))}.items():
        saved(tmp_path, data, name)
    assert [finding.ranks for finding in torchglass.load(tmp_path).findings] == [[0, 1]] * len(troubled.findings)


def test_ranks_in_one_file_are_told_apart(troubled, healthy, log, tmp_path):
    other = (healthy.path.parent / "trace.log").read_bytes()
    lines = [each_line(log, b"[rank0]:").splitlines(True), each_line(other, b"[rank1]:").splitlines(True)]
    turns = [0] * len(lines[0]) + [1] * len(lines[1])
    random.Random(0).shuffle(turns)
    by_launcher = b"".join(lines[turn].pop(0) for turn in turns)
    by_field = b"".join(
        re.sub(rb"(?m)^(V\S+ \S+) \d+", rb"\1 %d" % rank, text).replace(b'"frame_id"', b'"rank": %d, "frame_id"' % rank)
        for rank, text in enumerate([log, other])
    )
    for data in (by_launcher, by_field):
        divergences = torchglass.load(saved(tmp_path, data)).findings
        assert [each.ranks for each in divergences if each.kind != "rank_divergence"] == [[0]] * len(troubled.findings)


@pytest.mark.parametrize("name", ["why", "check"])
def test_what_is_no_run_is_refused_with_the_cause(troubled, log, tmp_path, name):
    (tmp_path / "empty").mkdir()
    (tmp_path / "newer").mkdir()
    saved(tmp_path / "newer", b'{"format": 2}\n', "events.jsonl")
    causes = {
        tmp_path / "absent": "does not exist",
        tmp_path / "empty": "is empty",
        tmp_path / "newer": "has format 2",
        saved(tmp_path, b"loss: 0.5\n", "train.log"): "not a TORCH_TRACE log",
        saved(tmp_path, b"", "nothing.log"): "it is empty",
        saved(tmp_path, log.decode().encode("utf-16"), "wide.log"): "UTF-16",
        troubled.path / "index.md": "part of a dump",
    }
    for path, cause in causes.items():
        result = command(name, path)
        assert (result.exit_code, cause in result.output, result.output.count("\n")) == (2, True, 1)


def mutated(data, rng):
    """Damage that keeps most lines parsing, so that it reaches the code behind the parser."""
    values = [b"null", b"-1", b"1e999", b'""', b'"\\u001b[0m"', b"[]", b"{}", b"[[1]]", b"true", b"9" * 30]
    values += [b"1" + b"0" * 400, b"-" + b"9" * 308, b"1e308", b"NaN"]
    for _ in range(rng.randint(1, 60)):
        at = rng.randrange(len(data))
        if rng.random() < 0.7 and (value := re.compile(rb'(?<=": )("[^"\\]*"|[\w.]+)').search(data, at)):
            data = data[: value.start()] + rng.choice(values) + data[value.end() :]
        else:
            data = data[:at] + rng.choice([b"", b"\n", b"(", b"'", b"]"]) + data[at + rng.choice([0, 1, 9, 900]) :]
    return data


@pytest.mark.parametrize("source", ["trace.log", "dump/events.jsonl"])
@pytest.mark.slow
def test_no_damage_makes_a_command_crash(troubled, tmp_path, source):
    shutil.copytree(troubled.path.parent, tmp_path, dirs_exist_ok=True)
    file = tmp_path / source
    data = file.read_bytes()
    statuses = set()
    for seed in range(int(os.environ.get("FUZZ_ROUNDS", 15))):
        file.write_bytes(mutated(data, random.Random(seed)))
        for arguments in (["why", file], ["diff", troubled.path, file], ["report", file, "-o", tmp_path / "a.html"]):
            result = command(*arguments)
            assert "\x1b" not in result.output, seed
            statuses.add(result.exit_code)
    assert {0, 1} <= statuses


@pytest.mark.skipif(not PUBLISHED.exists(), reason="tlparse's sample logs are not here")
def test_logs_of_other_releases_and_devices():
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*does not match its checksum")
        warnings.filterwarnings("error", ".*damaged")
        found = {path.name: torchglass.load(path).findings for path in PUBLISHED.iterdir() if path.name != "LICENSE"}
    assert "broken backend" in found["compile_failure.log"][0].summary
    assert "flex_attention" in found["cache_hit_miss.log"][0].summary
    assert [(each.kind, each.ranks) for each in found["three_ranks"]] == [("rank_divergence", [1])]
