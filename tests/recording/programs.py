"""Small programs of the kinds that break decompilers and dumpers. Each returns its results and side effects."""

import enum

import torch

PROGRAMS = []
KEY = torch.zeros(1)


def program(function):
    PROGRAMS.append(function)
    return function


def eager(function):
    return torch.compile(function, backend="eager")


def branch(a, b):
    x = a.tanh() * 2
    if b.mean() < 0:
        b = -b
    return x + b


@program
def both_arms_of_a_tensor_branch():
    return [eager(branch)(torch.ones(2), torch.full((2,), value)) for value in (1.0, -1.0)]


@program
def attributes_that_trade_places():
    class Pair:
        left, right = torch.zeros(1), torch.ones(1)

    def rotate(pair, x):
        old = pair.left
        pair.left, pair.right = pair.right + x, pair.left
        return old

    pair = Pair()
    return [eager(rotate)(pair, torch.ones(1)) for _ in range(3)], pair.left, pair.right


@program
def a_dictionary_changed_in_place():
    def rename(table, x):
        table["new"] = table.pop("old") + x
        return x - 1

    table = {"old": torch.ones(1), "other": [1]}
    return eager(rename)(table, torch.ones(1)), table


@program
def a_break_with_values_on_the_stack():
    seen = []

    @torch.compiler.disable
    def note(t, *, tag):
        seen.append(tag)
        return t * 2

    def gather(x):
        return torch.cat([x + 1, *(x, -x), note(x.cos(), tag="first")]).sum() + note(x, tag="second")

    return eager(gather)(torch.ones(2)), seen


@program
def an_exception_at_a_break_inside_a_context():
    modes = []

    @torch.compiler.disable
    def refuse_large(t):
        modes.append(torch.is_grad_enabled())
        if t.sum() > 10:
            raise OverflowError("too large")
        return t

    def frozen(x):
        with torch.no_grad():
            y = refuse_large(x + x)
        return x * y

    results = []
    for value in (1.0, 50.0):
        try:
            results.append(eager(frozen)(torch.full((1,), value)))
        except OverflowError as error:
            results.append(str(error))
        modes.append(torch.is_grad_enabled())
    return results, modes


class Colour(enum.Enum):
    RED = 1


@program
def constants_with_no_literal():
    def facts(x):
        return x + 1, (x.dtype, x.device, x.shape), {"colour": Colour.RED, "cut": slice(2)}, [-0.0, float("nan")]

    return eager(facts)(torch.ones(2))


@program
def a_closure_rebuilt_after_a_break():
    def outer(x):
        total = x * 2

        def add(y):
            nonlocal total
            total = total + y

        torch._dynamo.graph_break()
        add(x)
        return total

    return eager(outer)(torch.ones(2))


@program
def a_global_that_dynamo_names_by_address():
    def key_by_tensor(table, x):
        return {key: value + x for key, value in table.items()}, torch.Tensor.sin

    result, function = eager(key_by_tensor)({KEY: torch.ones(1)}, torch.ones(1))
    return list(result.values()), next(iter(result)) is KEY, function is torch.Tensor.sin


@program
def a_loop_after_tensor_operations():
    seen = []

    def looping(x):
        x = x.sin()
        seen.append(x.sum().item())

        class Step:  # Dynamo stops here, and keeps the rest of the function in the transformed code.
            size = 2

        for step in range(Step.size):
            try:
                x = x + 1 // step
            except ZeroDivisionError:
                seen.append(step)
        return x

    return eager(looping)(torch.ones(2)), seen


@program
def backward_inside_the_compiled_function():
    torch.manual_seed(0)
    net = torch.nn.Linear(2, 1)
    optimizer = torch.optim.SGD(net.parameters(), lr=0.1)

    @torch.compile(backend="aot_eager")
    def step(x):
        optimizer.zero_grad()
        loss = net(x).square().sum()
        loss.backward()
        optimizer.step()
        return loss.detach()

    return [step(torch.ones(2)) for _ in range(2)], net.weight


@program
def recompiles_for_size_type_and_grad_mode():
    def double(x):
        return x * 2

    results = [eager(double)(x) for x in (torch.ones(2), torch.ones(3), torch.ones(4), torch.ones(4).double())]
    with torch.no_grad():
        return results, eager(double)(torch.ones(5))


@program
def a_break_in_an_inlined_call():
    def callee(x):
        x = x + 1
        torch._dynamo.graph_break()
        return x + 2

    settings = {"nested_graph_breaks": True} if hasattr(torch._dynamo.config, "nested_graph_breaks") else {}
    with torch._dynamo.config.patch(settings):
        return eager(lambda x: callee(x * 2) * 3)(torch.ones(2))


@program
def export_and_then_compile():
    class Net(torch.nn.Module):
        def forward(self, x):
            return x.relu() + 1

    x = torch.ones(2)
    return [torch.export.export(Net(), (x,), strict=strict).module()(x) for strict in (True, False)], eager(Net())(x)
