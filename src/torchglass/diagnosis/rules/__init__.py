"""The rules. A new one is a file here and its id in the list below. An id is in the JSON, so it never changes.

A rule's file has all there is to know about it:

- Its docstring is its documentation, for `explain` and docs/rules.md: one line, and then paragraphs.
- `EXAMPLE` is a whole program as a diff, and the rule's test. With its `-` lines it has the finding, at the line
  marked `# reported`. With its `+` lines it has none, and prints the same.
- `COMMAND` says how to run example.py, if a plain `torchglass record example.py` would not show the finding.
- `advise(evidence, context)` returns `Advice`, or None if the rule does not apply. The evidence is what the
  detector of its kind found, in `detectors/`.
"""

import importlib
from types import ModuleType

RULES = {
    "nonfinite": (
        "backward-autocast",
        "nonfinite-only-compiled",
        "nonfinite-untraced",
        "nonfinite-input",
        "nonfinite-mask",
        "nonfinite-result",
    ),
    "mismatch": ("late-hook", "run-differs", "eager-mismatch"),
    "compile_error": (
        "missing-fake",
        "no-derivative",
        "saved-value-changed",
        "double-backward",
        "data-dependent-condition",
        "constraint-violated",
        "forbidden-recompile",
        "fullgraph-break",
        "invalid-operation",
        "no-cxx-compiler",
        "dead-worker",
        "backend-error",
        "compiler-error",
    ),
    "rank_divergence": ("ranks-differ",),
    "slower_than_eager": ("slow-line", "call-overhead", "slow-graphs"),
    "not_compiled": ("eager-stance", "dispatch-mode", "result-dropped", "method-bypasses-compile", "never-called"),
    "recompile": (
        # First, what the situation explains, whichever value shows it.
        "shared-wrapper",
        "generation-cache",
        "generation-prompt",
        "train-and-eval",
        "optimizer-setting",
        "set-by-first-call",
        "inner-frame",
        "shared-module-code",
        # Then by what changed, each special case before its general one.
        "duck-sizes",
        "size-changes",
        "view-offset",
        "memory-layout",
        "inference-tensor",
        "numpy-scalar",
        "parameter-or-tensor",
        "dtensor-placements",
        "tensor-changes",
        "value-per-instance",
        "value-changes",
        "hooks-change",
        "keyword-arguments",
        "container-changes",
        "object-changes",
        "backend-changes",
        "global-state-changes",
        "guard-fails",
    ),
    "graph_break": (
        # First, PyTorch's own doing.
        "ddp-bookkeeping",
        "fsdp-hooks",
        "optimizer-step",
        # Then what the line is for, whichever part of it broke the graph.
        "checkpoint-side-effect",
        "print-call",
        "logging-call",
        "python-random",
        "tensor-address",
        "tensor-assert",
        "empty-skip",
        "tensor-loop",
        # Then by PyTorch's reason.
        "tensor-branch",
        "tensor-tolist",
        "tensor-item",
        "data-dependent-shape",
        "data-dependent-value",
        "explicit-break",
        "disabled-function",
        "numpy-call",
        "random-generator",
        "parameter-made-inside",
        "autograd-call",
        "backward-call",
        "gradient-hook",
        "custom-jvp",
        "sparse-tensor",
        "script-module",
        "context-manager",
        "raises-exception",
        "deepcopy-call",
        "rnn-module",
        "builtin-call",
        "untraceable-code",
    ),
    "cudagraph_skip": (
        "cudagraph-sizes",
        "cudagraphs-skipped",
    ),
    "large_graph": ("unrolled-layers", "unrolled-loop"),
    "cache_miss": ("cold-cache", "cache-bypass"),
}
"""For each kind of finding, its rules in the order in which they are tried. The last applies where no other does."""

IDS = tuple(id for ids in RULES.values() for id in ids)


def kind_of(id: str) -> str:
    return next(kind for kind, ids in RULES.items() if id in ids)


def module_of(id: str) -> ModuleType:
    return importlib.import_module(f"{__name__}.{id.replace('-', '_')}")
