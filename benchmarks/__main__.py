"""Runs the benchmarks in this folder. docs/performance.md has their methods.

    python -m benchmarks [NAME ...]

The exit status is 1 if any of them fails or misses its target.
"""

import subprocess
import sys
from pathlib import Path


def main(names):
    scripts = {script.stem: script for script in sorted(Path(__file__).parent.glob("[!_]*.py"))}
    if unknown := [name for name in names if name not in scripts]:
        print(f"error: no benchmark {unknown[0]!r}. Choose from {', '.join(scripts)}.", file=sys.stderr)
        return 2
    missed = []
    for name in names or scripts:
        print(f"\n== {name}", flush=True)
        if subprocess.run([sys.executable, scripts[name]], check=False).returncode:
            missed.append(name)
    print(f"\nFailed, or missed a target: {', '.join(missed)}." if missed else "\nEvery target holds.")
    return int(bool(missed))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
