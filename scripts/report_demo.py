"""The program in the report's screenshots: a small model with one graph break and one cause of recompiles."""

import torch
import torch.nn.functional as F
from torch import nn


class Block(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.gate = nn.Linear(width, 4 * width)
        self.up = nn.Linear(width, 4 * width)
        self.down = nn.Linear(4 * width, width)

    def forward(self, x):
        h = self.norm(x)
        gate, up = self.gate(h), self.up(h)
        h = F.silu(gate) * up
        return x + self.down(h)


class Net(nn.Module):
    def __init__(self, width=64):
        super().__init__()
        self.blocks = nn.Sequential(*(Block(width) for _ in range(3)))
        self.phase = "warm-up"

    def forward(self, x):
        x = self.blocks(x)
        if x.isnan().any():
            x = x.nan_to_num()
        if self.phase == "train":
            x = x / x.abs().amax()
        return x.square().mean()


net = Net()
step = torch.compile(net)
for phase in ("warm-up", "train", "cool-down"):
    net.phase = phase
    for _ in range(50):
        step(torch.randn(256, 64)).backward()
