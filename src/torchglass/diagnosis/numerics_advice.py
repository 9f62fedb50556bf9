"""What to do about a non-finite value, or about a mismatch with eager."""

from __future__ import annotations

from torchglass.dump.checks import Link, Mismatch, NonFinite, Operation

_OUT_OF_DOMAIN = {
    ("log", "log2", "log10", "xlogy"): "keep the argument above 0, as in `x.clamp_min(1e-12)`. For the log of a "
    "softmax or a sigmoid, use `log_softmax` or `logsigmoid`",
    ("log1p",): "keep the argument above -1, as in `x.clamp_min(-1 + 1e-6)`",
    ("sqrt", "rsqrt"): "keep the argument above 0, as in `x.clamp_min(1e-12)`: at 0, the slope is infinite",
    ("acos", "asin", "atanh", "arccos", "arcsin", "arctanh", "erfinv"): "keep the argument strictly between -1 and 1, "
    "as in `x.clamp(-1 + 1e-6, 1 - 1e-6)`",
    ("logit",): "keep the argument strictly between 0 and 1, as in `logit(x, eps=1e-6)`",
    ("acosh", "arccosh"): "keep the argument above 1, as in `x.clamp_min(1 + 1e-6)`",
    ("exp", "exp2", "expm1", "cosh", "sinh"): "clamp the argument or subtract its maximum, or use `softmax`, "
    "`logsumexp`, `sigmoid` or `softplus`, which cannot overflow",
    ("atan2", "angle", "hypot"): "keep the point away from the origin, where the slope is not defined",
    ("var", "std", "var_mean", "std_mean"): "make sure that there is more than one element, and take the root "
    "yourself, as in `(x.var() + 1e-6).sqrt()`",
    ("cross_entropy", "nll_loss"): "skip a batch in which every target is ignored, or use `reduction='sum'` and divide "
    "by a count of at least 1",
    ("empty", "empty_like", "new_empty"): "this memory is read before it is written: use `zeros`, or fill all of it",
}
_BY_NAME = {name: fix for names, fix in _OUT_OF_DOMAIN.items() for name in names}
_DIVISIONS = ("div", "reciprocal", "remainder", "fmod", "addcdiv", "foreach_addcdiv", "foreach_div")
_DIVISION = "keep the divisor away from 0, as in `x / (y + 1e-6)` or `x / y.clamp_min(1e-6)`"
_POWER = "keep the base above 0, as in `x.clamp_min(1e-12) ** p`: a fractional or negative power needs that"
_HALF = (
    "the type is too narrow (float16 ends at 65504): do this step in float32, scale its inputs down, or use bfloat16"
)
_LOSS_SCALE = ". Under a `GradScaler`, an overflow now and then is expected, and it skips that step"
_UNSELECTED = ". If `where` or a mask drops these elements, do so before this operation too: 0 times NaN is NaN"
_MASK = "leave at least one element of each row unmasked, or fill with `torch.finfo(x.dtype).min` in place of -inf"
_REPORT = "report it to PyTorch with the reproducer"


def for_birth(event: NonFinite, birth: Link) -> str:
    operation = birth.operation
    if event.untraced:
        return "record again with `--stage captured`, which runs the graph one operation at a time"
    if birth.came_in:
        if operation.backward:
            return "the cause is in code that runs after this graph: compile the loss too, or use `detect_anomaly`"
        if birth.is_state:
            return (
                f"{birth.came_in} was spoilt before this call: check how it is initialised or loaded, and its last "
                "update, such as the optimizer's step"
            )
        return f"the cause is outside the compiled code: check what makes {birth.came_in}, or compile that too"
    if any(link.is_mask for link in event.chain):
        uses_rows = any(
            word in (event.chain[-1].operation.aten or "") for word in ("softmax", "attention", "logsumexp")
        )
        return _MASK if uses_rows else "keep the masked elements out of sums and products, or mask with a finite number"
    hidden = not operation.backward and birth.value != "Inf" and event.result.startswith("the gradient")
    return _for_operation(operation, birth.value) + _UNSELECTED * hidden


def _for_operation(operation: Operation, value: str) -> str:
    names, operands = (operation.name.rstrip("_"), operation.aten), operation.operands
    if fix := _BY_NAME.get(names[0]):
        return fix
    if operation.aten in _DIVISIONS:
        return _DIVISION
    if operation.aten == "mul" and value == "NaN":  # Its tensors are finite, so the infinity is a Python number.
        return "0 times Inf is NaN: make the mask with `masked_fill` or `torch.where`, and not by multiplying"
    if "pow" in names and operands and (operands[0].low or 0) <= 0 and (value == "NaN" or operands[0].low == 0):
        return _POWER
    if fix := _BY_NAME.get(names[1] or ""):
        return fix
    if any(0 in operand.shape for operand in operands):
        return "its input is empty: skip this step when nothing is selected"
    is_half = any(operand.dtype == "float16" for operand in operands)
    largest = max((abs(bound or 0) for operand in operands for bound in (operand.low, operand.high)), default=0)
    if value == "NaN" and largest < (1e2 if is_half else 1e18):  # Their products cannot overflow.
        return "keep its inputs within the range for which it is defined"
    if is_half or (operation.aten == "to_copy" and largest < 1e38):
        return _HALF + _LOSS_SCALE * operation.backward
    return "the result is too large for its type: normalise or clamp the inputs, or lower the learning rate"


def for_mismatch(event: Mismatch) -> str:
    # A backend sees the program's own calls, and the later stages see ATen's.
    aten = None if event.stage == "backend" or event.group == "pre-grad" else event.operation.aten
    name = f"`{aten or event.operation.name}`" if event.located else "this graph"
    meanwhile = "Until then, move this line into a function under `torch.compiler.disable`"
    match event.stage:
        case "backend":
            return f"correct what the backend `{event.backend}` does with {name}, or compile with another backend"
        case "fake":
            return f"make the function given to `register_fake` return the shape and dtype that {name} returns"
        case "schema":
            return f"declare what {name} writes to, with `mutates_args` or `Tensor(a!)`, or make it work on a copy"
        case "pass" if event.pass_function:
            return f"correct what `{event.pass_function}` does with {name}, or remove it from `{event.pass_name}`"
        case "pass":
            return f"if you registered a pattern for {name}, correct it. Otherwise {_REPORT}. {meanwhile}"
        case "decomposition" | "kernel":
            own = "decomposition" if event.stage == "decomposition" else "lowering"
            return f"if you registered a {own} for {name}, correct it. Otherwise {_REPORT}. {meanwhile}"
        case "inductor":
            return (
                "a fresh compile without CUDA graphs is right, so suspect a stale cache or those: "
                "run with `TORCHINDUCTOR_FORCE_DISABLE_CACHES=1`, and with the default `mode`"
            )
    return f"if {name} writes to an input or returns a view without declaring it, declare that. Otherwise {_REPORT}"
