"""Makes docs/images/pipeline.svg: `python scripts/pipeline_picture.py`."""

from pathlib import Path

from torchglass.cli import main

ROOT = Path(__file__).parent.parent
OPTIONS = ["-t", "f32[4,3]", "-p", "parse,opt", "-O", "inline,cse,fold,dce", "--diff"]

if __name__ == "__main__":
    main(["show", f"{ROOT}/examples/gate.py:gate", *OPTIONS, "-o", f"{ROOT}/docs/images/pipeline.svg"])
