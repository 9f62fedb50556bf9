"""The HTML report and the graph viewer. They need no PyTorch."""
