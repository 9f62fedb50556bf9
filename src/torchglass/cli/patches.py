"""Writes the patch that a command has found, or says how to."""

from __future__ import annotations

import os
import sys
from typing import TYPE_CHECKING

from torchglass.analysis import NotApplicable
from torchglass.cli import process
from torchglass.cli.errors import BadInput
from torchglass.dump.text import count
from torchglass.messages import say

if TYPE_CHECKING:
    from torchglass.fixing.files import Files, Texts


def apply_or_offer(files: Files, texts: Texts, apply: bool) -> None:
    """Exits with status 1 if there is a patch and it is not applied."""
    if not texts:
        return
    if not apply:
        _, root = files.patch(texts)
        folder = "" if root == os.path.realpath(".") else f" in {root}"
        say(f"nothing was written. Use --apply, or give the patch to `git apply`{folder}.")
        sys.exit(1)
    try:
        with process.uninterrupted():
            files.write(texts)
    except OSError as error:
        raise BadInput(f"the patch was not applied: cannot write {error.filename or 'it'}: {error.strerror}.") from None
    except NotApplicable as reason:
        raise BadInput(f"the patch was not applied: {reason}.") from None
    say(f"wrote {count(len(texts), 'file')}.")
