"""For `torchglass debug`: one graph break gives a resume function, two graphs and their backwards."""

import os

import torch


@torch.compile(backend=os.environ.get("BACKEND", "inductor"))
def model(x, w):
    h = torch.tanh(x @ w)
    if h.sum() > -100:
        h = h * h
    return h.sum()


def main():
    torch.manual_seed(0)
    w = torch.randn(8, 8, requires_grad=True)
    model(torch.randn(4, 8), w).backward()
    print("done", round(w.grad.sum().item(), 4))


if __name__ == "__main__":
    main()
