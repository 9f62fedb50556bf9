"""Takes the graphs of one call through the compiler a step at a time, as a backend of `torch.compile`."""


def torch_version() -> str:
    """For refusing an old release before the other modules here fail to import on it."""
    import torch

    return str(torch.__version__)
