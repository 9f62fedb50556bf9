"""How stepping speaks to the user."""

import contextlib
import sys


def say(message: str) -> None:
    with contextlib.suppress(OSError, ValueError):  # A closed stream must not end the program.
        print(f"torchglass: {message}", file=sys.stderr, flush=True)
