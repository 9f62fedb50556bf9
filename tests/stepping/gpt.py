"""A GPT of four blocks. With an argument it is compiled."""

import sys

import torch
from torch import nn


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.qkv, self.proj, self.heads = nn.Linear(8, 24), nn.Linear(8, 8), 2

    def forward(self, x):
        size = x.shape
        q, k, v = self.qkv(x).split(8, -1)
        att = q @ k.transpose(-1, -2)
        att = att.softmax(-1)
        x = (att @ v).view(size)
        return self.proj(x)


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.attn, self.calls = nn.LayerNorm(8), Attention(), 0
        self.register_buffer("mean", torch.zeros(()))

    def forward(self, x, seen):
        self.calls += 1
        self.mean = x.mean()
        seen.append(x.max())
        h = self.attn(self.norm(x))
        for step in range(2):
            x = x + h * (step + 1)
        return x.tanh()


class GPT(nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks = nn.ModuleList(Block() for _ in range(4))

    def forward(self, x, seen):
        for number, block in enumerate(self.blocks):
            x = block(x, seen) * (number + 1)
        total = x.sum()
        print("total", total.item())
        return x + total


torch.manual_seed(0)
model = torch.compile(GPT()) if sys.argv[1:] else GPT()
with torch.no_grad():
    model(torch.randn(1, 3, 8), [])
