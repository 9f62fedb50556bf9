"""Turns what was recorded into findings. It needs no PyTorch."""
