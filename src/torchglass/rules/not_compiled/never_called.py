"""What `torch.compile` returned was never called.

For a decorated function that this run simply did not need, that is normal.
"""

from __future__ import annotations

import ast

from torchglass.rules.advice import Advice
from torchglass.rules.context import Context
from torchglass.rules.not_compiled import Uncompiled


def advise(found: Uncompiled, context: Context) -> Advice:
    meaning = "what torch.compile returned was not called while recording"
    is_decorator = isinstance(found.site.statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef)
    if is_decorator:
        return Advice("nothing needs to change, if this run does not need it", meaning, is_normal=True)
    fix = "call the result itself. A method of a compiled module, or another reference to the original, runs uncompiled"
    return Advice(fix, meaning)
