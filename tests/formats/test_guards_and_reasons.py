"""Every program that the tests of findings record must be understood too: see `record_program`."""

from pathlib import Path

import pytest
from formats.understood import not_understood

from torchglass.formats import files, resumes, sources
from torchglass.formats.breaks import parse_break_reason
from torchglass.formats.compile_ids import label_of_record, parse_compile_id
from torchglass.formats.errors import failed_operator, parse_error
from torchglass.formats.guard_failures import Message, parse_guard_failure
from torchglass.formats.guard_trees import NOT_UNDERSTOOD, parse_guards
from torchglass.formats.guarded_values import change_in
from torchglass.formats.guards import TensorGuard, parse_guard

TRACES = Path(__file__).parents[3] / "shared" / "traces"


@pytest.mark.skipif(not TRACES.is_dir(), reason="tlparse's sample logs are not here")
def test_the_logs_of_other_releases_are_understood():
    assert [text for path in TRACES.iterdir() if path.name != "LICENSE" for text in not_understood(path)] == []


def test_an_old_dump_is_understood():
    assert list(not_understood(Path(__file__).parents[1] / "dump" / "format_1")) == []


def test_text_of_an_unknown_form_is_marked_and_kept():
    assert not parse_guard("x has changed, somehow").is_understood
    failure = parse_guard_failure("0/1: x has changed, somehow")
    assert (failure.variant, failure.is_understood) == ("0/1", False)
    assert change_in(failure).value[:2] == ("x has changed, somehow", "condition")
    (guard,), _ = parse_guards("+- RootGuardManager\n| +- NO_TENSOR_ALIASING\n| +- new guard => x", {}, [])
    assert (guard.kind, guard.text) == (NOT_UNDERSTOOD, "new guard => x")
    assert parse_break_reason("no reason in the usual form")[:2] == ("no reason in the usual form", None)


def test_a_tensors_guard_and_its_failure_are_typed():
    guard = (
        "check_tensor(L['x'], Parameter, DispatchKeySet(CUDA, AutogradCUDA), torch.float16, device=1, "
        "requires_grad=True, size=[None, 8], stride=[8, 1])"
    )
    assert parse_guard(guard) == TensorGuard(
        "L['x']", "Parameter", "float16", "cuda:1", "True", ["None", "8"], ["8", "1"]
    )
    failure = parse_guard_failure("!2/0/1: tensor 'L['x']' size mismatch at index 1. expected 8, actual 9")
    assert (failure.variant, failure.message, failure.dimension) == ("!2/0/1", Message.TENSOR, 1)
    change = change_in(failure)
    assert (str(change.value), change.old, change.new) == ("x.size(1)", "8", "9")


@pytest.mark.parametrize(
    "source",
    ["L['self']._modules['layers']._modules['0']._parameters['weight']", "L['self'].layers.0.weight"],
)
def test_a_parameter_has_one_spelling(source):
    assert sources.plain_path(source) == "self.layers[0].weight"
    assert sources.names_in(source) == ["self", "layers", "0", "weight"]


@pytest.mark.parametrize(
    ("name", "original"),
    [
        ("torch_dynamo_resume_in_forward_at_12", "forward"),
        ("torch_dynamo_resume_in_torch_dynamo_resume_in_f_at_3_at_5", "f"),
        ("resume_in_f_at_3", "f"),
        ("resume_in_background", "resume_in_background"),
    ],
)
def test_resume_names(name, original):
    assert (resumes.original_name(name), resumes.is_resume(name)) == (original, name != original)


def test_compile_ids():
    label = label_of_record({"frame_id": 3, "frame_compile_id": 1, "compiled_autograd_id": 0, "attempt": 2})
    assert (label, parse_compile_id(label), label_of_record({})) == ("!0/3/1", ("!0/3", "1"), "")


@pytest.mark.parametrize(
    ("file", "owners"),
    [
        ("/env/lib/python3.11/site-packages/torch/nn/modules/linear.py", (True, True, True)),
        ("/env/lib/python3.11/site-packages/transformers/trainer.py", (False, True, False)),
        ("/usr/lib/python3.11/json/encoder.py", (False, True, True)),
        ("/home/a/torch/train.py", (False, False, False)),
    ],
)
def test_whose_file_it_is(file, owners):
    assert (files.is_torch(file), files.is_library(file), files.is_standard(file)) == owners


def test_a_failed_lowering_is_told_by_its_operator_without_its_operands():
    message = "LoweringException: KeyError: 3\n  target: aten.asinh.default\n  args[0]: TensorBox(StorageBox(\n  ))"
    assert parse_error("InductorError", message).brief == "LoweringException: KeyError: 3 (in aten.asinh.default)"
    assert failed_operator(message) == "aten.asinh.default"
    assert failed_operator("CppCompileError: C++ compile error") is None
