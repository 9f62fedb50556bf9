"""Knows PyTorch's operations by name: which only compute, which work element by element, and which give views."""

from __future__ import annotations

import ast

from torchglass.analysis.names import fact_of, function_name, is_receiver, qualified
from torchglass.analysis.syntax import names_in

REDUCTIONS = ("sum", "mean", "max", "min", "amax", "amin", "any", "all", "norm", "std", "var", "count_nonzero", "prod")
NEED_AN_ELEMENT = ("max", "min", "amax", "amin", "argmax", "argmin", "mean", "std", "var", "median")
PREDICATES = (
    *("isnan", "isinf", "isfinite", "isclose", "isin", "eq", "ne", "lt", "le", "gt", "ge"),
    *("logical_not", "logical_and", "logical_or", "logical_xor"),
)
UNARY = (
    *("abs", "neg", "sign", "sin", "cos", "tanh", "exp", "expm1", "log", "log1p", "sqrt", "rsqrt", "square", "pow"),
    *("relu", "gelu", "silu", "sigmoid", "softplus", "clamp", "clamp_min", "clamp_max", "clip", "floor", "round"),
    *("isnan", "isinf", "isfinite", "nan_to_num", "clone", "detach", "float", "double", "zeros_like", "ones_like"),
    *("tan", "acos", "asin", "atan", "sinh", "cosh", "log2", "log10", "erf", "ceil", "reciprocal", "logical_not"),
    *("long", "bool", "half"),
)
"""Each element of the result depends on one element of the first operand. Any further operands are numbers."""
VIEWS = (
    *("view", "reshape", "flatten", "transpose", "permute", "squeeze", "unsqueeze", "detach", "to", "type", "float"),
    *("double", "int", "long", "bool", "half", "contiguous", "expand", "expand_as", "view_as", "reshape_as", "t"),
    *("type_as", "narrow", "split", "chunk", "unbind", "diagonal", "movedim", "unflatten", "as_tensor", "cpu", "cuda"),
)
"""These may give their operand itself, or a view of it."""
READING_NUMBERS = ("item", "tolist", "equal", "allclose")
OF_PYTHON = ("size", "dim", "numel", "ndimension", "is_floating_point", "is_complex", "is_tensor", "finfo", "iinfo")
"""These give Python values that do not depend on a tensor's elements."""
_OF_THE_MODE = ("is_scripting", "is_tracing", "is_compiling", "is_grad_enabled", "is_autocast_enabled")
PROPERTIES = ("shape", "dtype", "device", "ndim", "requires_grad", "is_cuda")
FACTORIES = (
    *("zeros", "ones", "full", "arange", "linspace", "eye", "tensor", "new_zeros", "new_ones", "new_full"),
    *("full_like", "zeros_like", "ones_like", "new_tensor"),
)
IN_PLACE = ("copy_", "fill_", "zero_", "masked_fill_", "add_", "sub_", "mul_", "div_", "clamp_")
REJECTING_SOME_VALUES = (
    *("gather", "index_select", "scatter", "one_hot", "bincount", "topk", "narrow", "repeat_interleave", "inverse"),
    *("cross_entropy", "masked_select", "nonzero", "unique", "range", *NEED_AN_ELEMENT, *READING_NUMBERS),
)
"""These raise for some elements or sizes, or give a size that depends on elements."""
RANDOM = ("rand", "randn", "randint", "randperm", "rand_like", "randn_like", "bernoulli", "multinomial", "dropout")
_TAKING_VALUES = (
    *("pow", "clamp", "clamp_min", "clamp_max", "clip", "matmul", "where", "masked_fill", "maximum", "minimum"),
    *("reshape", "view", "to", "type", "format", "type_as", "expand", "expand_as", "view_as", "reshape_as", "repeat"),
    *("gather", "index_select", "masked_select", "scatter", "unsqueeze", "squeeze", "size", "permute", "transpose"),
    *("mul", "div", "sub", "mm", "bmm", "dot", "lerp", "topk", "narrow", "repeat_interleave", "isclose", "allclose"),
    *(*PREDICATES, *FACTORIES),
)
_PURE = {
    *(*REDUCTIONS, *NEED_AN_ELEMENT, *UNARY, *VIEWS, *READING_NUMBERS, *OF_PYTHON, *_TAKING_VALUES),
    *("softmax", "log_softmax", "cumsum", "cumprod", "flip", "roll", "cat", "stack", "nonzero", "unique", "bincount"),
    *("argsort", "einsum", "outer", "cross", "diag", "tril", "triu", "atan2", "logsumexp", "nansum", "nanmean"),
    *("pad", "normalize", "linear", "trapz", "cdist", "inverse", "det", "vector_norm", "diff", "meshgrid", "one_hot"),
    *("cross_entropy", "mse_loss", "l1_loss", "smooth_l1_loss", "binary_cross_entropy_with_logits", "logsigmoid"),
}
_PURE_AS_FUNCTIONS = ("add", "sort")
"""A set or a list has a method of this name, which changes it."""
_BUILTINS = (
    *("abs", "round", "float", "int", "bool", "pow"),
    *("len", "str", "repr", "format", "type", "isinstance", "range"),
)
_ACTIVATIONS = ("relu", "silu")
"""Their second argument is `inplace`."""
MUTATORS = ("append", "extend", "insert", "pop", "remove", "clear", "add", "update", "setdefault")


def is_of_a_module(call: ast.Call) -> bool:
    """Say whether it is a function of PyTorch's or of `math`, as opposed to a method."""
    return qualified(call.func).partition(".")[0] in ("torch", "math") and not qualified(call.func).startswith(_METHODS)


_METHODS = ("torch.Tensor.", "torch.nn.modules.", "torch.optim.")


def operands(call: ast.Call) -> list[ast.expr]:
    """List a call's positional operands, so that `x.sum(0)` and `torch.sum(x, 0)` give the same."""
    is_method = isinstance(call.func, ast.Attribute) and not is_of_a_module(call)
    return [call.func.value, *call.args] if is_method and isinstance(call.func, ast.Attribute) else list(call.args)


def operation(node: ast.AST) -> str:
    """Return the name of the operation, if a node is a call that only computes. Otherwise return nothing."""
    return function_name(node) if isinstance(node, ast.Call) and is_known(node) else ""


def is_known(call: ast.Call) -> bool:
    """Say whether a call is one of a tensor's, PyTorch's or Python's own that only computes."""
    name, origin = function_name(call), qualified(call.func)
    if writes(call):
        return False
    if is_of_a_module(call):
        return name in _PURE or name in (*_PURE_AS_FUNCTIONS, *_OF_THE_MODE) or origin.startswith("math.")
    if not isinstance(call.func, ast.Attribute):
        return origin.startswith("builtins.") and name in _BUILTINS
    is_logging = name == "log" and bool(call.args)
    return name in _PURE and not is_logging and not origin and not _may_be_a_layer(call, call.func)


def _may_be_a_layer(call: ast.Call, method: ast.Attribute) -> bool:
    """Tell `block.norm(x)` from `x.norm(2)`: by what the owner was seen to be, or since a tensor's takes no tensor."""
    if seen := fact_of(method.value):
        return not seen.is_tensor and not seen.is_a("builtins.str")
    values = (
        node for each in call.args for node in ast.walk(each) if isinstance(node, ast.Name) and not qualified(node)
    )
    takes_a_value = any(not ((seen := fact_of(each)) and seen.is_number) for each in values)
    return is_receiver(method.value) or (takes_a_value and method.attr not in _TAKING_VALUES)


def writes(node: ast.AST) -> bool:
    """Say whether a node visibly changes a tensor or a container in place."""
    match node:
        case ast.AugAssign() | ast.Subscript(ctx=ast.Store() | ast.Del()):
            return True
        case ast.Call(_, arguments, keywords):
            name = function_name(node)
            is_in_place = name.endswith("_") and not name.endswith("__")
            is_in_place |= name in _ACTIVATIONS and len(arguments) > 1
            is_in_place |= name in MUTATORS and not is_of_a_module(node)
            return is_in_place or any(each.arg in ("out", "inplace") for each in keywords)
    return False


def is_whole_reduction(node: ast.AST) -> bool:
    """Say whether it is a call such as `x.sum()` or `torch.any(x)`, whose result has no dimension."""
    return (
        isinstance(node, ast.Call) and operation(node) in REDUCTIONS and len(operands(node)) == 1 and not node.keywords
    )


def may_alias(node: ast.expr) -> bool:
    """Say whether an expression may give a tensor that exists already, or a view of one."""
    match node:
        case ast.IfExp() | ast.BoolOp() | ast.UnaryOp(ast.UAdd()) | ast.Name() | ast.Attribute() | ast.Subscript():
            return True
        case ast.Call(_, arguments) if function_name(node) in ("einsum", "meshgrid"):
            return function_name(node) == "meshgrid" or len(arguments) == 2
        case ast.Call() if function_name(node) in VIEWS:
            return not operands(node) or may_alias(operands(node)[0])
    return False


def is_constant(node: ast.expr) -> bool:
    """Say whether an expression reads no variable."""
    return not names_in(node) - {each.id for each in ast.walk(node) if isinstance(each, ast.Name) and qualified(each)}
