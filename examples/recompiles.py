"""A model that recompiles at every step, until Dynamo gives up on it. `torchglass why` finds the cause."""

import torch


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(8, 8)

    def forward(self, x):
        y = self.linear(x).relu()
        if self.phase.startswith("train"):
            y = y * 0.5
        return y


net = Net()
compiled = torch.compile(net, backend="eager")
for step in range(12):
    net.phase = f"train-{step}"
    compiled(torch.ones(4, 8))
