"""On seeded programs and inputs, a safe edit changes nothing, and an unsafe one only what its caveat names.

Set TORCHGLASS_EDIT_SEEDS to run more seeds than the default.
"""

import copy
import os
import random
from typing import NamedTuple

import numpy
import pytest
import torch
import torch._dynamo  # It notes which function is which on import, so that must come before the stand-ins.
from fixing import programs
from fixing.proposals import rewritten

from torchglass.analysis import NotApplicable
from torchglass.rules.graph_break import (
    branch_functions,
    empty_skip,
    logging_call,
    tensor_assert,
    tensor_branch,
    tensor_item,
)
from torchglass.rules.recompile import optimizer_setting, value_changes

SEEDS = int(os.environ.get("TORCHGLASS_EDIT_SEEDS", "60"))
KINDS = {
    "branch": (programs.branch, [tensor_branch.to_selection], programs.arguments, 40),
    "functions": (programs.branch, [branch_functions.to_functions], programs.arguments, 40),
    "both sides": (programs.branch, [branch_functions.to_both_sides], programs.arguments, 20),
    "check": (programs.check, [tensor_assert.to_assert], programs.arguments, 40),
    "item": (programs.item, [tensor_item.drop_item], programs.arguments, 60),
    "logger": (programs.logger, [logging_call.skip_when_compiled], programs.arguments, 5),
    "experts": (programs.experts, [empty_skip.always_work, empty_skip.visit_all], programs.routed_arguments, 10),
    "counter": (programs.counter, [value_changes.count_in_a_tensor], programs.arguments, 3),
    "rate": (programs.rate, [optimizer_setting.to_tensor], programs.arguments, 1),
}


class Behaviour(NamedTuple):
    error: type | None
    result: object
    effects: object
    gradients: object


def one_side(predicate, then, otherwise):
    """Stands in for `torch.cond`, which would compile on each call."""
    if not isinstance(predicate, bool) and not (isinstance(predicate, torch.Tensor) and predicate.dtype == torch.bool):
        raise TypeError("not a predicate")
    return then() if predicate else otherwise()


def behaviour(code, arguments):
    arguments, module = copy.deepcopy(arguments), {}
    exec(code, module)
    torch.default_generator.manual_seed(0)
    try:
        result = module["f"](*arguments)
    except Exception as error:
        return Behaviour(type(error), None, None, None)
    tracked = [each for each in arguments if getattr(each, "requires_grad", False)]
    gradients = [None] * len(tracked)
    if getattr(result, "requires_grad", False):
        try:
            gradients = torch.autograd.grad(result, tracked, torch.ones_like(result), allow_unused=True)
        except RuntimeError:
            gradients = "raises"
    read = [_read(reader) for reader in module.get("readers", ())]
    return Behaviour(None, result, [module.get("z"), module["seen"], read, arguments, torch.rand(1)], gradients)


def _read(reader):
    try:
        return reader()
    except NameError:
        return "unbound"


def assert_same(actual, expected, caveat=""):
    if isinstance(expected, list | tuple):
        assert len(actual) == len(expected)
        for pair in zip(actual, expected, strict=True):
            assert_same(*pair, caveat)
    elif isinstance(actual, torch.Tensor):
        if isinstance(expected, int | float) and "Python number" in caveat:  # numpy.float64 is a float.
            expected = torch.tensor(expected, dtype=actual.dtype)
        if isinstance(expected, numpy.ndarray | numpy.generic) and "NumPy array" in caveat:
            expected = torch.tensor(expected)
        assert isinstance(expected, torch.Tensor)
        if "widest dtype" in caveat and not (expected.is_floating_point() or expected.is_complex()):
            assert torch.promote_types(actual.dtype, expected.dtype) == actual.dtype
            expected = expected.to(actual.dtype)
        exact = {"rtol": 1e-12, "atol": 0} if actual.dtype == torch.float64 else {}
        torch.testing.assert_close(actual, expected, equal_nan=True, **exact)
    else:
        assert isinstance(actual, type(expected))
        numpy.testing.assert_equal(actual, expected)


def assert_allowed(after, before, caveat):
    """Encode the table of edits: each difference needs the words of a caveat that names it."""
    if after.error or before.error:
        may_raise = after.error and "raise" in caveat
        is_not_logged = before.error and "no longer log" in caveat
        assert after.error is before.error or may_raise or is_not_logged
        return
    assert_same(after.result, before.result, caveat)
    assert_same(after.effects, before.effects, caveat)
    if before.gradients == "raises" or (after.gradients == "raises" and "raise" in caveat):
        return
    for ours, theirs in zip(after.gradients, before.gradients, strict=True):
        if not (theirs is None and ours is not None and "zero gradient" in caveat and not ours.any()):
            assert_same(ours, theirs)


def require_allowed(after, before, edit, *context):
    try:
        assert_allowed(after, before, edit.caveat)
    except AssertionError as error:
        shown = (str(each).replace(programs.HEAD, "") for each in (*context, before, after, edit.caveat, error))
        pytest.fail("\n".join(shown), pytrace=False)


def edits_of(kind, seed, folder):
    generate, rewrites, _, _ = KINDS[kind]
    source = generate(random.Random(seed))
    (file := folder / f"{kind}_{seed}.py").write_text(source)
    for rewrite in rewrites:
        try:
            release = "2.13.0" if seed % 4 else "2.8.0"
            edit, text = rewritten(file, rewrite, torch_version=release, tensors="xyt" if kind == "both sides" else ())
        except NotApplicable:
            continue
        if edit:
            yield source, edit, text.decode()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", KINDS)
def test_an_edit_changes_only_what_its_caveat_names(kind, tmp_path, monkeypatch):
    monkeypatch.setattr(torch, "cond", one_side)
    monkeypatch.setattr(torch.compiler, "is_compiling", lambda: kind == "logger")
    _, _, make_arguments, calls = KINDS[kind]
    edited = compared = 0
    for seed in range(SEEDS):
        for source, edit, text in edits_of(kind, seed, tmp_path):
            draw, edited = random.Random(seed), edited + 1
            is_optimised = draw.random() < 0.2
            codes = [compile(each, "generated", "exec", optimize=is_optimised) for each in (text, source)]
            for arguments in (make_arguments(draw) for _ in range(calls)):
                with torch._dynamo.config.patch(capture_scalar_outputs=False):  # An edit may set it.
                    after, before = (behaviour(code, arguments) for code in codes)
                compared += not after.error
                require_allowed(after, before, edit, f"seed {seed}", source, text, arguments)
    print(f"{kind}: {edited} edits, {compared} calls that returned")
    assert edited >= SEEDS // 15 and compared >= edited


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", ["branch", "check", "item"])
def test_the_same_holds_when_the_edited_function_is_compiled(kind, tmp_path):
    """The referee is the original, compiled too, so that no fault of the compiler's counts against the edit."""
    compared = 0
    for seed in range(SEEDS // 2):
        for source, edit, text in edits_of(kind, seed, tmp_path):
            draw = random.Random(seed)
            compiled = "\nf = __import__('torch').compile(f, backend='aot_eager')"
            for arguments in (programs.arguments(draw) for _ in range(3)):
                torch.compiler.reset()
                before = behaviour(source + compiled, arguments)
                with torch._dynamo.config.patch(capture_scalar_outputs=False):  # An edit may set it.
                    after = behaviour(text + compiled, arguments)
                compared += not after.error
                require_allowed(after, before, edit, f"seed {seed}", source, text, arguments)
    print(f"{kind}: {compared} compiled calls that returned")
    assert compared
