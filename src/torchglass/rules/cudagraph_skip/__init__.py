"""The rules for a graph that did not become a CUDA graph. Their evidence is a `Skip`."""

RULES = (
    "cudagraph-sizes",
    "cudagraphs-skipped",
)
