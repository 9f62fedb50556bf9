"""Decompiles random functions, and runs each beside its decompiled form.

    PYTHONPATH=tests python -m decompiler.fuzz KIND FIRST_SEED COUNT

The modules of `syntax` come from pysource-codegen. They are verified, not run.
"""

import argparse
import sys
import warnings

from decompiler.distortions import rewired, shuffled
from decompiler.random_functions import compile_function, random_skeleton, random_source
from decompiler.spies import observe
from pysource_codegen import generate

from torchglass.decompiler.pipeline import decompile_code

WORLDS = 12


def fault(code):
    """What is wrong with the source of `code`, or None."""
    source = decompile_code(code)
    if source.unverified:
        return source.unverified
    rebuilt = compile_function(source.text)
    for world in range(WORLDS):
        if observe(code, world) != observe(rebuilt, world, source.constants):
            return f"verified, but it runs differently in world {world}"
    return None


def syntax_fault(seed):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            code = compile(generate(seed, node_limit=120), "<fuzz>", "exec", dont_inherit=True)
        except SyntaxError:  # The generator does not know every rule of the newest Python.
            return syntax_fault(seed + 1_000_000)
    return decompile_code(code).unverified


FUZZERS = {
    "statements": lambda seed: fault(compile_function(random_source(seed))),
    "coroutines": lambda seed: fault(compile_function(random_source(seed, is_async=True))),
    "shuffled": lambda seed: fault(shuffled(compile_function(random_source(seed)), seed)),
    "rewired": lambda seed: fault(rewired(compile_function(random_skeleton(seed)), seed)),
    "syntax": syntax_fault,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=FUZZERS)
    parser.add_argument("first_seed", type=int)
    parser.add_argument("count", type=int)
    arguments = parser.parse_args()
    failed = 0
    for seed in range(arguments.first_seed, arguments.first_seed + arguments.count):
        if found := FUZZERS[arguments.kind](seed):
            failed += 1
            print(f"seed {seed}: {found}", flush=True)
    print(f"{arguments.count} seeds, {failed} failed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
