"""An operation made a NaN or an Inf from finite inputs: they are outside its domain, or it overflowed.

The check replays the graph one operation at a time, and names the first whose result is not finite. In a backward, it
names the forward's line: `sqrt` is finite at 0, and its slope is not.
"""

from torchglass.dump.checks import Operation
from torchglass.rules.advice import Advice
from torchglass.rules.context import Context
from torchglass.rules.nonfinite import TracedValue

COMMAND = "torchglass record --numerics nan example.py"
EXAMPLE = """
 import torch

 @torch.compile(backend="aot_eager")
 def entropy(p):
-    return -(p * p.log()).sum()  # reported
+    return -(p * p.clamp_min(1e-12).log()).sum()

 print(entropy(torch.tensor([0.0, 0.5, 0.5])))
"""
LOOKALIKES = ({"[0.0, 0.5, 0.5]": "[torch.nan, 0.5, 0.5]"},)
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


def advise(found: TracedValue, context: Context) -> Advice:
    operation, value = found.origin.operation, found.origin.value
    is_hidden = not operation.backward and value != "Inf" and found.event.result.startswith("the gradient")
    return Advice(_for_operation(operation, value) + (_UNSELECTED if is_hidden else ""), name=operation.name)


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
        return _HALF + (_LOSS_SCALE if operation.backward else "")
    return "the result is too large for its type: normalise or clamp the inputs, or lower the learning rate"
