"""Names the stage of the compiler that fails, for `why` and for `reduce`."""

from __future__ import annotations


def stage_name(
    stage: str,
    backend: str | None = None,
    operator: str | None = None,
    group: str | None = None,
    pass_name: str | None = None,
) -> str:
    names = {
        "backend": f"the backend `{backend}`" if backend else "the program's own backend",
        "fake": f"the fake implementation of `{operator}`",
        "schema": f"the schema of `{operator}`",
        "dynamo": "Dynamo",
        "aot": "AOTAutograd",
        "decomposition": "a decomposition that AOTAutograd applies",
        "partition": "the decompositions or the partitioner",
        "pass": f"Inductor's {group} pass `{pass_name}`" if pass_name else f"one of Inductor's {group} passes",
        "kernel": "Inductor's generated code",
        "inductor": "Inductor",
    }
    return names.get(stage, "the compiled code")
