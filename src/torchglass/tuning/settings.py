"""The ways to compile that are tried. A trial and a patch both take their keywords and statements from here."""

from __future__ import annotations

from typing import Any

from torchglass.tuning.protocol import Choice, Region, Survey

DYNAMIC, STATIC = "dynamic=True", "dynamic=False"
REDUCE_OVERHEAD, MAX_AUTOTUNE = MODES = "reduce-overhead", "max-autotune"
FREEZING = "freezing"
BUDGETS = {f"activation budget {budget}": budget for budget in (0.7, 0.4, 0.1)}
OWN_RANDOM = "Inductor's random numbers"
TF32, BFLOAT16 = LOWER_PRECISIONS = "TF32", "bfloat16"
OF_AUTOGRAD = "_functorch.config"
TF32_STATEMENT = 'torch.set_float32_matmul_precision("high")'


def configuration(choice: Choice) -> dict[tuple[str, str], object]:
    """Return what is set for the whole process, by the module within `torch` and the name."""
    found: dict[tuple[str, str], object] = {}
    for setting in choice.settings:
        if setting == FREEZING:  # Dynamo reads it too, so an option of Inductor's would come too late.
            found["_inductor.config", "freezing"] = True
        elif setting in BUDGETS:
            found[OF_AUTOGRAD, "activation_memory_budget"] = BUDGETS[setting]
    return found


def keywords(region: Region, choice: Choice, survey: Survey) -> dict[str, Any]:
    """Return the keywords of `torch.compile` for a region. For one of the program's own, these are the changes."""
    own, found = region.own, dict[str, Any]()
    if own and not (own.call and choice.settings):
        return found
    if survey.backend and not own:
        found["backend"] = survey.backend
    if DYNAMIC in choice.settings or STATIC in choice.settings:
        found["dynamic"] = DYNAMIC in choice.settings
    mode = next((each for each in choice.settings if each in MODES), None)
    options = {"fallback_random": True} if draws_like_eager(region, choice, survey) else {}
    if options or (mode and own and own.options):  # PyTorch takes either a mode or options.
        found["options"] = {**(own.options if own else {}), **survey.modes.get(mode or "", {}), **options}
        found |= {"mode": None} if own and "mode" in own.keywords else {}
    elif mode:
        found["mode"] = mode
    return found


def draws_like_eager(region: Region, choice: Choice, survey: Survey) -> bool:
    """Say whether Inductor is told to use PyTorch's generator, so that a seeded run stays as it is."""
    draws = any(survey.units[name].draws for name in region.units)
    return draws and survey.is_inductor and OWN_RANDOM not in choice.settings


def is_lower_precision(choice: Choice) -> bool:
    return any(each in LOWER_PRECISIONS for each in choice.settings)


def is_unsafe(choice: Choice) -> bool:
    return is_lower_precision(choice) or OWN_RANDOM in choice.settings
