"""A training loop whose loss turns to NaN. `torchglass record --numerics nan` finds the line where that begins."""

import torch
from torch import nn


class Loss(nn.Module):
    def forward(self, logits, targets):
        log_probabilities = logits.softmax(-1).log()
        return -(targets * log_probabilities).sum(-1).mean()


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear, self.loss = nn.Linear(8, 4), Loss()

    def forward(self, x, targets):
        return self.loss(self.linear(x), targets)


torch.manual_seed(0)
net = Net()
compiled = torch.compile(net, backend="eager")
optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
for step in range(1, 41):
    x = torch.randn(4, 8) * (1000 if step == 37 else 1)  # One batch is not normalised.
    optimizer.zero_grad()
    compiled(x, torch.eye(4)).backward()
    optimizer.step()
