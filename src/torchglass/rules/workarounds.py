"""Lists the settings that may avoid a fault of the compiler's, narrowest first."""

from __future__ import annotations

_OPTIONS: tuple[dict[str, object], ...] = (
    {"pattern_matcher": False},
    {"inplace_buffers": False},
    {"max_fusion_size": 1},
)
LOWERING = "torch._inductor.lowering"
"""The module that the statements of `falling_back` need imported."""
STAGES = ("eager", "aot_eager", "aot_eager_decomp_partition")
"""The backends that stop before Inductor, each a stage later than the one before."""


def options_for(backend: str | None) -> tuple[dict[str, object], ...]:
    return _OPTIONS if backend == "inductor" else ()


def falling_back(operator: str) -> tuple[str, ...]:
    """Return statements with which Inductor calls PyTorch's own kernel for an operator, such as `aten.cos.default`."""
    op = f"torch.ops.{operator}"
    return (
        f"torch._inductor.decomposition.decompositions.pop({op}, None)",
        # With `warn`, it raises wherever the variable CI is set.
        f"{LOWERING}.make_fallback({op}, {LOWERING}.constrain_to_fx_strides, warn=False)",
        # Neither of those is in the keys of the caches.
        f'torch.compiler.config.cache_key_tag += "{operator}"',
    )


def backends_before(backend: str | None) -> tuple[str, ...]:
    return tuple(name for name in ("aot_eager", "eager") if name != backend and backend != "eager")
