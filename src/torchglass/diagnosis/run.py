"""Diagnoses a run, one process after another."""

from __future__ import annotations

from collections.abc import Sequence

from torchglass.diagnosis.findings import Diagnosis
from torchglass.dump.processes import Process


def diagnose(processes: Sequence[Process]) -> Diagnosis:
    notes = []
    for process in processes:
        process.history()
        notes += process.damage
    return Diagnosis([], notes, [], "")
