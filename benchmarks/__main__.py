"""Runs the benchmarks in this folder. docs/performance.md has their methods.

    python -m benchmarks [NAME ...]

The exit status is 1 if any of them fails, or is clearly worse than that page says. A missed goal is only shown.
"""

import subprocess
import sys
from pathlib import Path


def main(names):
    scripts = {script.stem: script for script in sorted(Path(__file__).parent.glob("[!_]*.py"))}
    if unknown := [name for name in names if name not in scripts]:
        print(f"error: no benchmark {unknown[0]!r}. Choose from {', '.join(scripts)}.", file=sys.stderr)
        return 2
    failed = []
    for name in names or scripts:
        print(f"\n== {name}", flush=True)
        if subprocess.run([sys.executable, scripts[name]], check=False).returncode:
            failed.append(name)
    print(f"\nFailed, or got worse: {', '.join(failed)}." if failed else "\nNothing got worse.")
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
