"""A mask of -Inf is harmless until it covers a whole row of a softmax, or meets a sum or a product.

A row that is all padding has nothing to attend to, and its softmax is 0 divided by 0.
"""

from torchglass.rules.advice import Advice
from torchglass.rules.context import Context
from torchglass.rules.nonfinite import TracedValue

COMMAND = "torchglass record --numerics nan example.py"
EXAMPLE = """
 import torch

 @torch.compile(backend="aot_eager")
 def attend(scores, padding):
-    scores = scores.masked_fill(padding, -torch.inf)  # reported
+    scores = scores.masked_fill(padding, torch.finfo(scores.dtype).min)
     return scores.softmax(-1)

 print(attend(torch.ones(2, 2), torch.tensor([[False, True], [True, True]])))
"""
LOOKALIKES = ({"-torch.inf": "-1.0", "scores.softmax(-1)": "scores.log()"},)


def advise(found: TracedValue, context: Context) -> Advice | None:
    chain = found.event.chain
    if not any(link.is_mask for link in chain):
        return None
    if any(word in (chain[-1].operation.aten or "") for word in ("softmax", "attention", "logsumexp")):
        return Advice(
            "leave at least one element of each row unmasked, or fill with `torch.finfo(x.dtype).min` in place of -inf"
        )
    return Advice("keep the masked elements out of sums and products, or mask with a finite number")
