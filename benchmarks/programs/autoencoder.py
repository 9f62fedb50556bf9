"""Trains a small denoising autoencoder. With --wrong-relu, Inductor computes relu wrongly."""

import sys

import torch
from torch import nn

if "--wrong-relu" in sys.argv:
    torch._inductor.config.cpp.inject_relu_bug_TESTING_ONLY = "accuracy"


class Autoencoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.encode, self.decode = nn.Linear(256, 64), nn.Linear(64, 256)

    def forward(self, x):
        x = x / x.abs().max().item()
        return self.decode(self.encode(x).relu()).tanh()


torch.manual_seed(0)
model = torch.compile(Autoencoder())
optimizer = torch.optim.Adam(model.parameters())
for _ in range(300):
    clean = torch.randn(64, 256).cumsum(1).sin()
    loss = nn.functional.mse_loss(model(clean + 0.1 * torch.randn_like(clean)), clean)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
print(f"loss {loss.item():.3f}")
