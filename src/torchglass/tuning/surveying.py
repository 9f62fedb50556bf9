"""Makes the survey of an eager run: its step, its units, their regions, and which settings could apply."""

from __future__ import annotations

import ast
from typing import TYPE_CHECKING, Any

import torch

from torchglass.analysis.syntax import last_name
from torchglass.dynamo import backends, wrappers
from torchglass.profiling.spans import BACKWARD, COMPILED, FUNCTION, MODULE, OPTIMIZER, STATEMENTS, Part, Span
from torchglass.rules.edits import Anchor
from torchglass.trials.saved_call import Candidate
from torchglass.trials.state import Unrepeatable
from torchglass.tuning import exploring, frameworks, naming, settings, source
from torchglass.tuning.protocol import Autocast, Survey, Unit
from torchglass.tuning.regions import Install, Regions
from torchglass.tuning.steps import FEWEST_CALLS, Steps
from torchglass.tuning.units import SavedUnit

if TYPE_CHECKING:
    from torchglass.tuning.watching import Watcher

_CHANGES_WEIGHTS = ("backward", "fit", "set_adapter", "merge_adapter", "load_adapter")


class Surveyor:
    def __init__(self, watcher: Watcher, marker: Part, has_ended: bool) -> None:
        self._watcher, self._marker, self._steps = watcher, marker, Steps(watcher.spans, marker)
        self.survey = Survey(marker.calls, _words_for(marker), has_ended, self._steps.split())
        self.units: dict[str, SavedUnit] = {}
        self.installs: dict[str, Install] = {}
        self._repeatable: dict[Part, SavedUnit] = {}
        self._obstacles: dict[Part, str] = {}

    def spans_by_unit(self) -> dict[Part, list[Span]]:
        """Find the units, and give each a name of its own."""
        found = self._steps.units(self._can_repeat)
        for part in (each for each in self._watcher.parts.values() if each in found):
            unit, names = self._repeatable[part], (f"{part.name} ({n})" for n in range(2, len(found) + 2))
            unit.name = next(each for each in (part.name, *names) if each not in self.units)
            unit.choose_timed(found[part])
            self.units[unit.name] = unit
        return found

    def _can_repeat(self, part: Part) -> bool:
        try:
            if part in self._watcher.calls:
                self._repeatable[part] = SavedUnit(part, self._watcher.calls[part])
        except Unrepeatable as reason:
            self._obstacles[part] = f"{part.name} cannot be tried: {reason}"
        return part in self._repeatable

    def complete(self) -> None:
        survey, found = self.survey, self.spans_by_unit()
        if not found:
            nothing = "the program repeats a step, but no call in it that works on tensors can be run again"
            survey.refusal = next(iter(self._obstacles.values()), nothing)
            return
        survey.notes += [words for part, words in self._obstacles.items() if part.kind not in (FUNCTION, STATEMENTS)]
        self._add_units(found)
        shares = [
            (self.units[name], x.calls_per_step, x.calls_per_step * x.seconds) for name, x in survey.units.items()
        ]
        step = survey.other_seconds + sum(seconds for _, _, seconds in shares)
        callees = exploring.explore(self._watcher, shares)
        regions = Regions(callees, self._watcher.switches, step, self._is_repeated)
        survey.regions, self.installs = regions.described(), regions.installs
        survey.notes += [
            f"{name} was not tried, since no variable in your files refers to it" for name in regions.unnamed
        ]
        survey.has_other_compiles = len(self._watcher.switches) > sum(len(each.switches) for each in regions.sites)
        survey.backend = next(filter(None, (each.backend for each in regions.sites)), None)
        main = max(shares, key=lambda each: each[2])[0]
        scopes = [each for each in main.calls.scopes if self._calls_of(each) < 2 and naming.start_of(each)]
        if scopes and (start := naming.start_of(scopes[-1])):
            survey.start = scopes[-1].file, Anchor.of(start)
        if not any(main.name in each.units for each in callees if each.kind in (BACKWARD, OPTIMIZER)):
            survey.autocast = _autocast_for(main)
        survey.has_backward = BACKWARD in {each.kind for each in self._watcher.parts.values()} | {
            x.kind for x in callees
        }
        self._add_settings()

    def _add_units(self, found: dict[Part, list[Span]]) -> None:
        survey, backward, held = self.survey, 0.0, set[int]()
        for name, unit in self.units.items():
            calls, (seconds, of_backward) = len(found[unit.part]) / self._steps.count, unit.eager_seconds()
            backward += calls * of_backward
            new = {key: size for key, size in unit.storages().items() if key not in held}
            held.update(new)
            peak = unit.peak_bytes(Candidate(unit.function))
            survey.units[name] = Unit(calls, seconds, unit.draws, of_backward > 0, sum(new.values()), peak)
        survey.other_seconds = self._steps.other_seconds(found, backward)
        most = max(self.units.values(), key=lambda each: len(each.calls.signatures))
        survey.shapes = len({signature for signature, _ in most.kept}), len(most.calls.signatures)

    def _add_settings(self) -> None:
        survey = self.survey
        keywords: dict[str, Any] = {"backend": survey.backend} if survey.backend else {}
        backend = backends.innermost(wrappers.context_of(torch.compile(lambda: None, **keywords)).callback)
        survey.is_inductor = isinstance(backend, torch._TorchCompileInductorWrapper)
        survey.has_cuda = any(each.device == "cuda" for each in self.units.values())
        survey.modes = {each: dict(torch._inductor.list_mode_options(each)) for each in settings.MODES}
        trains = self._watcher.optimizers or survey.has_backward
        has_modules = any(each.kind in (MODULE, COMPILED) for each in self._watcher.parts.values())
        survey.can_freeze = has_modules and not trains and not _may_change_weights()

    def _calls_of(self, scope: naming.Scope) -> int:
        part = self._watcher.parts.get((FUNCTION, id(scope.code)))
        return part.calls if part else 1

    def _is_repeated(self, scope: naming.Scope) -> bool:
        return self._calls_of(scope) >= max(FEWEST_CALLS, self._marker.calls / 2)


def _words_for(marker: Part) -> str:
    if marker.kind in (OPTIMIZER, BACKWARD):
        return f"ends with {marker.name}"
    return f"is one run of {marker.name}" if marker.kind == STATEMENTS else f"is one call of {marker.name}"


def _autocast_for(unit: SavedUnit) -> Autocast | None:
    """Find where a patch would turn autocast on, unless the program has."""
    call, device = unit.timed[-1].call, unit.device
    with call.modes.entered():
        if torch.is_autocast_enabled(device):
            return None
    if unit.part.kind == STATEMENTS:
        body = unit.part.subject
        return Autocast(unit.name, device, statements=(body.file, body.anchor, body.text))
    if (site := unit.calls.call_site) and (around := site.statements()) and isinstance(around[-1], ast.Assign):
        text = source.text_of(site.file, around[-1])
        return Autocast(unit.name, device, statements=(site.file, Anchor.of(around[-1]), text))
    use = frameworks.use()
    return Autocast(unit.name, device, use.passing(use.framework.bfloat16)) if use and not site else None


def _may_change_weights() -> bool:
    """Say whether the program's text could change weights after its first step, which frozen code would not see."""
    for file in source.users_scopes():
        tree = source.tree_of(file)
        repeated = (each for each in ast.walk(tree) if isinstance(each, source.LOOPS))
        in_loops = {node for loop in repeated for node in ast.walk(loop)}
        loads = []
        for node in ast.walk(tree):
            name = str(last_name(node.func)) if isinstance(node, ast.Call) else ""
            is_in_place = name.endswith("_") and not name.endswith("__")
            if is_in_place or name in _CHANGES_WEIGHTS or _writes_into_an_attribute(node):
                return True
            loads += [node] if name == "load_state_dict" else []
        if loads and (len(loads) > 1 or loads[0] in in_loops or _is_in_a_function(tree, loads[0])):
            return True
    return False


def _is_in_a_function(tree: ast.Module, node: ast.AST) -> bool:
    functions = (each for each in ast.walk(tree) if isinstance(each, source.FUNCTIONS) and each.name != "main")
    return any(node in ast.walk(each) for each in functions)


def _writes_into_an_attribute(node: ast.AST) -> bool:
    match node:
        case ast.AugAssign(target) | (ast.Subscript(ctx=ast.Store()) as target):
            return any(isinstance(each, ast.Attribute) for each in ast.walk(target))
        case ast.Attribute(attr="weight" | "bias" | "data", ctx=ast.Store()):
            return True
    return False
