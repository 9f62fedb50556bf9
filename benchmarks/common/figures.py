"""Prints figures beside their targets."""


class Figures:
    def __init__(self):
        self.status = 0
        """For the process to exit with: 1 once a target is missed."""

    def show(self, what, ratio, detail, at_most=None):
        missed = at_most is not None and ratio > at_most
        verdict = "" if at_most is None else f"{'MISSES' if missed else 'within'} {at_most:g}"
        print(f"{what:52}{ratio:7.3f}  {verdict:12} {detail}", flush=True)
        self.status |= missed

    def against(self, what, ours, other, unit, at_most=None):
        self.show(what, ours / other, f"{ours:.2f} against {other:.2f} {unit}", at_most)
