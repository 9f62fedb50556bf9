"""The checks leave the program's signals, warnings and random numbers alone."""

import contextlib
import ctypes
import signal
import sys
import threading
import warnings

import pytest
import torch
import torch.nn.functional as F
from numerics.checked import checking, marked, place
from numerics.test_eager import editing, fast_activations, inputs, replace, squash
from support import events_of, python, write
from torch import nn
from torch._inductor import config
from torch.utils.checkpoint import checkpoint

import torchglass
from torchglass import numerics
from torchglass.dump import checks
from torchglass.numerics.replay import calls

BOTH = ("nan", "eager")


@contextlib.contextmanager
def tracing(on_call):
    """Calls `on_call(frame)` as each Python function begins."""
    sys.setprofile(torch.compiler.disable(lambda frame, event, _: on_call(frame) if event == "call" else None))
    try:
        yield
    finally:
        sys.setprofile(None)


@contextlib.contextmanager
def handling(handler):
    before = signal.signal(signal.SIGUSR1, torch.compiler.disable(handler))
    try:
        yield
    finally:
        signal.signal(signal.SIGUSR1, before)


def modes():
    return torch.is_grad_enabled(), torch._C._len_torch_dispatch_stack(), torch.is_autocast_cache_enabled()


def signal_in(name):
    """Sends one signal, as the first function of this name begins inside a check."""
    sent = []

    def on_call(frame):
        if not sent and frame.f_code.co_name == name and "numerics" in frame.f_code.co_filename:
            sent.append(name)
            signal.raise_signal(signal.SIGUSR1)

    return tracing(on_call)


@pytest.mark.parametrize("kind", [RuntimeError, TimeoutError, SystemExit])
@pytest.mark.parametrize("where", ["calling", "_install", "__torch_dispatch__", "_keep", "left", "of_mismatch"])
def test_the_exception_of_a_signal_handler_reaches_the_program(dump, where, kind):
    error, seen = kind("the program's own"), []

    def handler(*_):
        seen.append(torch._C._len_torch_dispatch_stack())
        raise error

    def wrong_gradient(graph, node):
        node.target = lambda x: x + (x.tanh() - x).detach()

    compiled, before = torch.compile(squash, backend=editing(wrong_gradient)), modes()
    with checking(dump, BOTH) as outcome, handling(handler):
        installed = signal.getsignal(signal.SIGUSR1)
        compiled(*inputs(requires_grad=True))
        with pytest.raises(kind) as raised, signal_in(where):
            compiled(*inputs(requires_grad=True)).sum().backward()
        assert raised.value is error
        assert (seen, modes(), signal.getsignal(signal.SIGUSR1)) == ([0], before, installed)
        compiled(*inputs(requires_grad=True)).sum().backward()
    assert "the gradient of `w`" in outcome.only.summary
    assert all("a signal handler of the program raised" in note for note in outcome.notes)


def test_a_handler_that_returns_runs_once_and_the_check_goes_on(dump):
    seen = []
    with checking(dump, "eager") as outcome, handling(lambda number, _: seen.append(number)), signal_in("_keep"):
        torch.compile(squash, backend=editing(replace))(*inputs())
    assert (seen, place(outcome.only), outcome.notes) == ([signal.SIGUSR1], marked(squash), [])


def test_what_the_system_knows_of_a_handler_stays(dump):
    def flags():
        action = (ctypes.c_int * 64)()
        ctypes.CDLL(None).sigaction(signal.SIGUSR1, None, action)
        return action[34]  # `sa_flags` on Linux.

    with checking(dump, "nan"), handling(lambda *_: None):
        plain = flags()
        signal.siginterrupt(signal.SIGUSR1, False)
        restarting = flags()
        torch.compile(squash, backend="eager")(*inputs())
        assert flags() == restarting != plain


def warns_each_time(x, w):
    return squash(x, w) + x[:1].std(0).nan_to_num() + F.softmax(x).log().log()


def shown(action, backend, **options):
    torch.compiler.reset()
    compiled = torch.compile(warns_each_time, backend=backend, options=options or None)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter(action, UserWarning)
        compiled(torch.zeros(4, 8), torch.zeros(8, 8))
        filters = list(warnings.filters)
        caught.clear()
        for _ in range(3):
            warnings.warn("the program's own", stacklevel=1)
            compiled(*inputs())
        assert warnings.filters == filters
    return [str(each.message) for each in caught]


@pytest.mark.parametrize("action", ["always", "default"])
def test_the_program_shows_the_same_warnings(dump, action):
    alone = shown(action, "eager")
    with checking(dump, BOTH) as outcome:
        assert shown(action, "eager") == alone
    assert outcome.findings and len(alone) == (9 if action == "always" else 1)


def test_compiling_again_does_not_make_python_forget_what_it_has_shown(dump, inductor):
    compiled = torch.compile(squash, options={"post_grad_custom_pre_pass": fast_activations})
    with checking(dump, "eager") as outcome, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("default", UserWarning)
        compiled(torch.zeros(4, 8) + torch.nan, torch.zeros(8, 8))  # The pass makes no difference to this.
        for _ in range(2):
            warnings.warn("the program's own", stacklevel=1)
            compiled(*inputs())
    assert "in call 2," in outcome.only.summary
    assert [str(each.message) for each in caught].count("the program's own") == 1


def on_another_thread(action):
    thread = threading.Thread(target=action)
    thread.start()
    thread.join(60)


def test_another_thread_still_warns_during_a_replay(dump):
    def on_call(frame):
        if frame.f_code is calls.Call.replay.__code__:
            on_another_thread(lambda: warnings.warn("from a thread", stacklevel=1))

    with checking(dump, "eager"), pytest.warns(UserWarning, match="from a thread"), tracing(on_call):
        torch.compile(squash, backend="eager")(*inputs())


def test_no_deprecated_setting_is_read(dump, inductor, monkeypatch):
    entry = config._config["unroll_reductions_threshold"]
    if not hasattr(entry, "deprecated"):
        pytest.skip("this PyTorch has no deprecated settings")
    monkeypatch.setattr(entry, "deprecated", True)
    monkeypatch.setattr(entry, "_deprecation_warned", False)
    with checking(dump, BOTH) as outcome:
        torch.compile(lambda x: x.T)(torch.ones(2, 2))
    assert not entry._deprecation_warned and not outcome.notes


def test_the_checks_work_where_warnings_are_errors(tmp_path, kernel_cache):
    source = """
        import warnings, torch, torchglass
        torch.compile(lambda x: x.T)(torch.ones(2, 2))
        torch.compiler.reset()
        warnings.simplefilter("error", FutureWarning)
        with torchglass.prepare_debug("dump", numerics=("nan", "eager")) as dump:
            torch.compile(lambda x, w: x @ w)(torch.full((2, 2), 1e30), torch.full((2, 2), 1e30))
        print([finding.kind for finding in dump.findings if finding.kind in ("nonfinite", "mismatch")])
        """
    done = python(write(tmp_path / "program.py", source), cwd=tmp_path, TORCHINDUCTOR_CACHE_DIR=kernel_cache)
    assert (done.stdout, "Warning" in done.stderr) == ("['nonfinite']\n", False)


def in_a_loop(x):
    return torch._higher_order_ops.while_loop(
        lambda n, x: n < 2, lambda n, x: (n + 1, x + torch.rand(4, 8)), (torch.tensor(0), x)
    )[1]


RANDOM = {
    "dropout": lambda x: F.dropout(x, 0.5) + torch.native_dropout(x.T, 0.3, True)[0].T + F.dropout1d(x),
    "factories": lambda x: x + torch.rand(8) + torch.randn(4, 1) + torch.randint(9, (8,)) + torch.randperm(8),
    "likes": lambda x: torch.rand_like(x) + torch.randn_like(x.T).T + torch.randint_like(x, 5) + x,
    "others": lambda x: (
        x.sigmoid().bernoulli() + torch.poisson(x.abs()) + x.abs().multinomial(8) + F.rrelu(x, training=True)
    ),
    "attention": lambda x: F.scaled_dot_product_attention(*[x[None, None]] * 3, dropout_p=0.5),
    "checkpoint": lambda x: checkpoint(lambda x: F.dropout(x.sin()).cos(), x, use_reentrant=False),
    "loop": in_a_loop,
}


@contextlib.contextmanager
def watching_the_generator():
    """Gives the states that another thread would find the global generator in, while a check runs."""
    states, done = set(), threading.Event()
    thread = threading.Thread(target=done.wait)
    thread.start()

    def on_call(frame):
        if (
            frame.f_code.co_name in ("__torch_dispatch__", "_results", "_install")
            and "numerics" in frame.f_code.co_filename
        ):
            states.add(bytes(torch.default_generator.get_state().numpy()))

    try:
        with tracing(on_call):
            yield states
    finally:
        done.set()
        thread.join(60)


@pytest.mark.parametrize("name", RANDOM)
def test_a_replay_draws_the_calls_numbers_from_a_generator_of_its_own(dump, name):
    compiled, x = (
        torch.compile(RANDOM[name], backend="aot_eager"),
        torch.randn(4, 8, requires_grad=name == "checkpoint"),
    )
    with checking(dump, "eager") as outcome:
        compiled(x)
        with watching_the_generator() as states:
            result = compiled(x)
        if result.requires_grad:
            result.sum().backward()
    assert states == {bytes(torch.get_rng_state().numpy())}
    assert (outcome.findings, outcome.notes) == ([], [])


def test_what_another_thread_draws_during_a_search_is_not_drawn_again(dump, inductor):
    drawn, stop = [], threading.Event()
    idle = threading.Thread(target=stop.wait)

    def drawing_pass(graph):
        on_another_thread(lambda: drawn.append(torch.rand((), dtype=torch.float64).item()))
        fast_activations(graph)

    compiled = torch.compile(squash, options={"post_grad_custom_pre_pass": drawing_pass})
    with checking(dump, "eager") as outcome:
        compiled(torch.zeros(4, 8) + torch.nan, torch.zeros(8, 8))
        arguments = inputs()
        drawn.clear()
        idle.start()
        try:
            compiled(*arguments)
        finally:
            stop.set()
            idle.join(60)
    drawn.append(torch.rand((), dtype=torch.float64).item())
    assert place(outcome.only) == marked(squash)
    assert len(set(drawn)) == len(drawn) > 1


@pytest.mark.parametrize("backend", ["eager", "aot_eager"])
@pytest.mark.parametrize("reentrant", [False, True])
@pytest.mark.parametrize("inside", [False, True])
def test_a_checkpoint_around_batch_norm(dump, backend, reentrant, inside):
    def train():
        torch.manual_seed(0)
        torch.compiler.reset()
        block = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Tanh())
        inner = block if inside else torch.compile(block, backend=backend)

        def model(x):
            return checkpoint(inner, x, use_reentrant=reentrant).square().sum()

        for _ in range(2):
            (torch.compile(model, backend=backend) if inside else model)(
                torch.randn(5, 4, requires_grad=True)
            ).backward()
        return [*block.state_dict().values(), block[0].weight.grad]

    try:
        alone = train()
    except RuntimeError as error:
        pytest.skip(f"PyTorch cannot run it: {error}")
    torch.compiler.reset()
    with checking(dump, BOTH) as outcome:
        torch.testing.assert_close(train(), alone, rtol=0, atol=0)
    assert (outcome.findings, outcome.notes) == ([], [])


def test_checks_that_cannot_start_say_so_for_each_graph(dump, monkeypatch):
    monkeypatch.setattr(numerics, "SINCE", "99.0")
    with pytest.warns(RuntimeWarning, match="need torch 99"), torchglass.prepare_debug(dump, numerics="nan"):
        torch.compile(squash, backend="eager")(*inputs())
    (event,) = events_of(dump, checks.NotChecked)
    assert event.graph.startswith("__compiled_fn_") and event.reason.startswith("the checks need torch 99.0")
