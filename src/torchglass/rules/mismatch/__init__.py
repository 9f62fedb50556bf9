"""The rules for a result that differs from eager's: a `Mismatch`, a `ResultsDiffer` or a `NamesTaken`."""

RULES = ("prefixed-names", "late-hook", "run-differs", "eager-mismatch")
