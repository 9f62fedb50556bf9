"""Lists the rewrites. Each yields edits for a finding, narrowest first, or raises `NotApplicable` to say why not."""

from collections.abc import Callable, Iterator

from torchglass.fixing.edits import Edit
from torchglass.fixing.rewrites import branches, checks, counters, crashes, experts, items, logs, rates, settings
from torchglass.fixing.target import Target

Rewrite = Callable[[Target], Iterator[Edit]]

_FOR_A_TEST: tuple[Rewrite, ...] = (
    checks.to_assert,
    logs.skip_when_compiled,
    experts.always_work,
    branches.to_selection,
)

BY_RULE: dict[str, tuple[Rewrite, ...]] = {
    "tensor-branch": _FOR_A_TEST,
    "tensor-assert": (checks.to_assert, settings.capture),
    "tensor-item": (items.drop_item, *_FOR_A_TEST, settings.capture),
    "tensor-tolist": (experts.visit_all, settings.capture),
    "data-dependent-shape": (experts.visit_all, settings.capture),
    "data-dependent-condition": (experts.visit_all, *_FOR_A_TEST),
    "empty-skip": (experts.always_work,),
    "print-call": (logs.print_afterwards,),
    "logging-call": (logs.skip_when_compiled, settings.advised),
    "value-changes": (counters.to_tensor, settings.advised, counters.to_symbol),
    "optimizer-setting": (rates.to_tensor,),
    "backend-error": (crashes.workarounds,),
}
OTHERWISE: tuple[Rewrite, ...] = (settings.advised,)
