"""What to do about each cause of recompiles. A test applies each fix, and sees the finding go."""

from __future__ import annotations

import re
from typing import NamedTuple

from torchglass.diagnosis import scene
from torchglass.diagnosis.changes import ZERO_OR_ONE, Change
from torchglass.diagnosis.facts import Subject
from torchglass.dump.history import History


class Advice(NamedTuple):
    fix: str
    meaning: str = ""
    """What the change is in the program's terms, where we can tell."""


_BY_ASPECT = {
    "dtype": "convert {name} to one dtype before the call, with .to(dtype), or .astype(dtype) for an array",
    "device": "move {name} to one device before the call, with .to(device)",
    "rank": "reshape {name} to one number of dimensions before the call, as with .unsqueeze(0) or .flatten(0, -2)",
    "stride": "make {name} contiguous before the call, with .contiguous()",
    "requires_grad": "keep {name}.requires_grad the same in every call, with .detach() or .requires_grad_()",
    "length": "keep {name} at one length, or stack its tensors into one with torch.stack before the call",
    "keys": "give {name} the same keys, in the same order, in every call",
    "presence": "set {name} before the first call, and do not remove it",
    "identity": "create {name} once and reuse it, or choose between its values outside the compiled function",
    "type": "pass {name} as one class in every call, and define that class once, outside any function or loop",
    "aliasing": "pass a .clone() where one tensor would be passed twice",
    "backend": "call torch.compile once for this function, with one backend and one set of options, and reuse it",
    "state": "keep {name} the same in every call: set it once before the first, or inside the compiled function. "
    "One variant each for training and evaluation is normal",
    "condition": "keep what this guard reads the same in every call. torchglass.debug_guard_failures() prints it",
}
_NUMBER = re.compile(r"-?\d[\d.e+-]*")


def advise(history: History, subject: Subject, changes: list[Change]) -> Advice:
    if advice := _for_generation(subject, changes):
        return advice
    if subject.aspect == "size":
        return Advice(_for_size(subject, changes))
    if subject.aspect == "value":
        return Advice(_for_value(history, subject, changes))
    if subject[:2] == ("self", "type"):
        fix = "compile one module that contains them all, or a function of your own for each"
        return Advice(fix, "modules that are compiled one by one share this code, and its recompile limit")
    if "_hooks" in subject.name:
        return Advice("register every hook before the first call, and leave it in place")
    return Advice(_BY_ASPECT[subject.aspect].format(name=subject.name))


def _for_generation(subject: Subject, changes: list[Change]) -> Advice | None:
    """Decoding token by token, where the sizes change in a library and the remedy is an option of the user's call."""
    if not any(call.function == "generate" for call in scene.callers(changes[0].compile)):
        return None
    if re.search(r"cache|past_key|attention_mask", subject.name) and "position" not in subject.name:
        fix = 'pass cache_implementation="static" to generate(), which allocates the whole cache at once'
        return Advice(fix, "the key/value cache is growing with each token")
    if subject.aspect == "size" and subject.position == 1 and "1" in (changes[0].failure.old, changes[0].failure.new):
        fix = (
            "one variant for the prompt and one for later tokens is normal. To compile only the second, "
            "call the uncompiled forward when there is more than one token"
        )
        return Advice(fix, "the first call has the prompt's length, and each later one a single token")
    return None


def _for_size(subject: Subject, changes: list[Change]) -> str:
    name, index = subject.name, subject.position
    if any(change.fixed and not change.failure.bound for change in changes):
        return (
            f"use tensor operations over dimension {index} here, in place of a Python loop or number made from its "
            f"size, or pad {name} to one size before the call"
        )
    if any(change.fixed for change in changes):
        return f"take this branch outside the compiled function, or pad {name} to one size before the call"
    if any("on a parameter" in change.failure.condition for change in changes):
        return (
            "in torch._dynamo.config set force_parameter_static_shapes = False and "
            "force_nn_module_property_static_shapes = False, and compile with dynamic=True"
        )
    sizes = {size for change in changes for size in (change.failure.old, change.failure.new)}
    if sizes & {"0", "1"} or any(ZERO_OR_ONE in change.failure.remark for change in changes):
        return f"sizes 0 and 1 always get a variant of their own: pad {name} to at least 2, or drop such batches"
    if any(change.failure.bound for change in changes):
        return f"pad {name} to one size before the call"
    if not any(change.is_dynamic for change in changes):
        return f"leave dynamic=False out of torch.compile and pass dynamic=True, or pad {name} to one size"
    is_alone = not any(other.aspect == "size" for change in changes for other in change.others)
    if is_alone and re.fullmatch(r"[\w.\[\]']+", name) and not name.startswith("args["):
        return f"call torch._dynamo.mark_dynamic({name}, {index}) before the first call, or compile with dynamic=True"
    return "pass dynamic=True to torch.compile, so that the first variant serves every size"


def _for_value(history: History, subject: Subject, changes: list[Change]) -> str:
    name = subject.name
    values = {value for change in changes for value in (change.failure.old, change.failure.new) if value}
    if name.endswith(".training"):
        return "one variant each for train() and eval() is normal. To have one, set the mode before the first call"
    if "param_groups" in name:
        return "give the optimizer this number as a tensor, as in lr=torch.tensor(0.01). Schedulers update it in place"
    if name.startswith("(the result"):
        return "keep the value a tensor: without .item() or the like there is no graph break, and no number to guard"
    if "None" in values:
        return f"pass a neutral value for {name} in place of None, such as a mask of ones"
    if values <= {"True", "False"}:
        return f"one variant for each value of {name} is normal. To have one, pass it as a tensor and use torch.where"
    if not all(map(_NUMBER.fullmatch, values)):
        function = scene.name_of(history, changes[0].compile)
        return f"keep the changing part of {name} out of {function}, or pass what depends on it as a tensor"
    if any(change.fixed for change in changes) and any("." in value for value in values):
        return (
            f"an operator takes {name} only as a constant: keep it in a tensor, and write this with tensor arithmetic"
        )
    if any(change.fixed for change in changes):
        return f"do what needs {name} as a Python number, such as a loop over it, outside the compiled function"
    if any(change.is_dynamic for change in changes) and len(changes) == 1:
        return f"pass {name} as a tensor, or pass dynamic=True to torch.compile"
    return f"keep {name} in a tensor, such as torch.tensor({min(values)}), and update that in place"
