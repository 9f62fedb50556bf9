"""The dump: its events, how they are written and read, and its index. Nothing here imports PyTorch."""
