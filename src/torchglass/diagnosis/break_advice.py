"""What each kind of graph break is, and what to do about it. A test applies each fix, and sees the finding go."""

from __future__ import annotations

import re
from typing import NamedTuple

from torchglass.dump.text import one_line
from torchglass.dump.trace import headline


class Explanation(NamedTuple):
    cause: str
    fix: str
    is_specific: bool = True


_OUTSIDE = "move it out of the compiled function"
_HINT = re.compile(
    r"^\s*Hint: (?!.*(?:report an issue|file an issue|is fundamental|is likely to be|may be caused))(.*)", re.M
)
_CHATTER = re.compile(r"^\s*(?:Hint:|For more details|File \"|# File).*", re.MULTILINE)

# The first pattern that is found in PyTorch's explanation, or in the line's code after it, counts.
# `\1` is what it captured.
_KINDS = (
    (
        r"builtin operator `print`|builtin:? print|BuiltinVariable\(print\)",
        "print() cannot be traced",
        "move the print out of the compiled function, or have it run after the graph: "
        "torch._dynamo.config.reorderable_logging_functions.add(print)",
    ),
    (
        r"set_runtime_stats_and_log|class `Reducer`",
        "the bookkeeping of DistributedDataParallel cannot be traced",
        "this costs little. To be rid of it, compile the module first and wrap that in DistributedDataParallel",
    ),
    (
        r"logging\.Logger|LoggingLoggerVariable|Logger not supported|(?:module: _|function.*`_?)warnings",
        "logging cannot be traced",
        f"{_OUTSIDE}, or put it under `if not torch.compiler.is_compiling():`",
    ),
    (
        r"graph_break[\s\S]*\nAt: .*\.step\(",
        "an optimizer's step() asks for one",
        "this costs little. To be rid of it, call step() outside the compiled function",
    ),
    (
        r"torch\._dynamo\.graph_break\(\)|'skip function graph_break",
        "torch._dynamo.graph_break() asks for one",
        "remove the call, unless the break is meant",
    ),
    (
        r"`torch\.compiler\.disable\(\)`d|call torch\._dynamo\.disable\(\) wrapped",
        "it calls a function under torch.compiler.disable",
        "remove that decorator, or call the function before or after the compiled one",
    ),
    (
        r"(?:Data-dependent|generic_jump)[\s\S]*\nAt: assert\b",
        "it asserts on the value of a tensor",
        "write torch._assert_async(condition, message) with a constant message, which stays in the graph",
    ),
    (
        r"Data-dependent (?:branching|jump)|generic_jump TensorVariable|Dynamic control flow",
        "it branches on the value of a tensor",
        "compute both sides and choose with torch.where, or use torch.cond or torch.while_loop",
    ),
    (
        r"Tensor\.item",
        "it reads a tensor's value as a Python number",
        "keep the value a tensor, or set torch._dynamo.config.capture_scalar_outputs = True",
    ),
    (
        r"Tensor\.tolist",
        "tolist() reads a tensor's values as Python numbers",
        "keep the values in a tensor, and call tolist() on the compiled function's result",
    ),
    (
        r"[Dd]ynamic shape operator[\s\S]*?aten\.(\w+)",
        r"the shape of the result of \1 depends on the data",
        "keep the shape and mask with torch.where, or set torch._dynamo.config.capture_dynamic_output_shape_ops = True",
    ),
    (
        r"Dynamic slicing|[Dd]ata.dependent operator|Could not guard on data-dependent",
        "a size, an index or a condition depends on the value of a tensor",
        "use an operation whose result is a tensor of a fixed shape, such as torch.where or (a == b).all()",
    ),
    (r"copy\.deepcopy", "copy.deepcopy cannot be traced", "copy a tensor with .detach().clone(), or " + _OUTSIDE),
    (
        r"Tensor\.backward",
        "backward() cannot be traced",
        "return the loss, and call backward() outside the compiled function. The backward is compiled all the same",
    ),
    (
        r"RNN, GRU, or LSTM",
        "Dynamo does not trace RNN, GRU or LSTM modules by default",
        "set torch._dynamo.config.allow_rnn = True, or call the module outside the compiled function",
    ),
    (
        r"does not know how to trace (?:the builtin|builtin operator) `([\w.]*\w)\.?`",
        r"\1 cannot be traced",
        "call it outside the compiled function and pass in the result. If it computes on tensors, wrap it with "
        "torch.library.custom_op",
    ),
)


def explain(reason: str, code: str = "") -> Explanation:
    evidence = _CHATTER.sub("", reason.partition("*** While handling")[0][:10_000]) + f"\nAt: {code}"
    for pattern, cause, fix in _KINDS:
        if match := re.search(pattern, evidence):
            return Explanation(match.expand(cause), fix)
    cause = headline(reason).partition("; then ")[0] or "PyTorch gave no reason"
    if said := re.search(r"Explanation: (.*?)(?:\. |\.?$)", evidence, re.MULTILINE):
        cause += f" ({re.sub(r' at 0x[0-9a-f]+', '', said[1])})"
    hint = _HINT.search(reason)
    fix = "move this call out of the compiled function, and pass in its result"
    return Explanation(one_line(cause), f"{fix}. PyTorch adds: {one_line(hint[1])}" if hint else fix, is_specific=False)
