"""A deep model's layers are all in one graph, so equal code is compiled once for each layer.

Blocks of one class with equal shapes can share one compiled graph, since their parameters are its inputs. The compile
then takes about as long as one block does. Operations in different blocks are no longer fused, which seldom matters.
"""

from torchglass.rules.advice import Advice
from torchglass.rules.context import Context
from torchglass.rules.large_graph import Loop

EXAMPLE = """
 import torch

 class Block(torch.nn.Linear):
     def forward(self, x):
         return (x @ self.weight).sin().cos()  # reported

 torch.manual_seed(0)
 model = torch.nn.Sequential(*(Block(2, 2, bias=False) for _ in range(34)))
-model = torch.compile(model, backend="eager")
+for block in model:
+    block.compile(backend="eager")
 print(model(torch.ones(2, requires_grad=True)))
"""
LOOKALIKES = ({"*(Block(2, 2, bias=False) for _ in range(34))": "*[Block(2, 2, bias=False)] * 34"},)


def advise(loop: Loop, context: Context) -> Advice | None:
    fix = "Call .compile() on each repeated block, not on the model: equal blocks share one graph"
    return Advice(f"Dynamo unrolls the layers. {fix}") if loop.is_over_layers else None
